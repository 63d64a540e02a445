//! The cache of compiled code, from one process to the next.

use std::fs;
use std::path::{Path, PathBuf};

use crate::folder::Folder;

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn a_hit_gives_the_same_bytes_and_runs_no_llvm() {
    let folder = Folder::new();
    let compile = |name: &str| folder.json(&format!("compile select_and_scale.wf --target gfx942 n=5000 -o {name}"));
    let (first, second) = (compile("first"), compile("second"));
    assert_eq!((first["cache"].as_str(), second["cache"].as_str()), (Some("miss"), Some("hit")));
    assert_eq!(folder.read("first"), folder.read("second"));
    for stage in ["lower", "optimize", "generate"] {
        assert!(first["stages_ms"][stage].as_f64() > Some(0.0) && second["stages_ms"][stage] == 0.0, "{stage}");
    }
}

#[test]
fn the_key_covers_the_code_the_facts_the_target_and_the_options() {
    let folder = Folder::new();
    let saxpy = String::from_utf8(folder.read("saxpy.wf")).unwrap();
    folder.write("minus.wf", saxpy.replace("+ y", "- y"));
    folder.write("moved.wf", format!("// A comment.\n\n{saxpy}"));
    for (call, expected) in [
        ("saxpy.wf --target gfx942 n=4096", "miss"),
        ("saxpy.wf --target gfx942 n=8192", "hit"),
        ("moved.wf --target gfx942 n=4096", "hit"),
        ("minus.wf --target gfx942 n=4096", "miss"),
        ("saxpy.wf --target gfx942 n=4097", "miss"),
        ("saxpy.wf --target gfx942 n=2147483648", "miss"),
        ("saxpy.wf --target gfx942:xnack- n=4096", "miss"),
        ("saxpy.wf --target gfx1100 n=4096", "miss"),
        ("saxpy.wf --target gfx1100 n=4096 --wave-size 64", "miss"),
        ("saxpy.wf --target gfx942 n=4096 --fast-math", "miss"),
        ("saxpy.wf --target gfx942 n=4096 --no-fuse", "miss"),
        ("saxpy.wf --target gfx942 n=4096 --checked", "miss"),
        ("saxpy.wf --target gfx942 n=4096 --preload", "miss"),
        ("saxpy.wf --target gfx942 n=4096 a=2 --pin a", "miss"),
        ("saxpy.wf --target gfx942 n=4096 a=3 --pin a", "miss"),
        ("saxpy.wf --target gfx942 n=4096 --no-cache", "off"),
    ] {
        assert_eq!(folder.json(&format!("compile {call}"))["cache"], expected, "{call}");
    }
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let folder = Folder::new();
    let compile = || folder.json("compile saxpy.wf --target gfx942 -o out")["cache"].clone();
    assert_eq!(compile(), "miss");
    let whole = folder.read("out");
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[900] ^= 1];
    for damage in damages {
        let files = files_under(&folder.0.path().join("cache"));
        let entry = files.iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
        let mut bytes = fs::read(entry).unwrap();
        damage(&mut bytes);
        fs::write(entry, bytes).unwrap();
        assert_eq!([compile(), compile()], ["miss", "hit"]);
        assert_eq!(folder.read("out"), whole);
    }
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let folder = Folder::new();
    folder.write("cache", "a file, where the folder would be");
    for _ in 0..2 {
        assert_eq!(folder.json("compile saxpy.wf --target gfx942")["cache"], "miss");
    }
}
