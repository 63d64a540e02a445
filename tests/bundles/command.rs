//! `wavefit bundle`, `inspect` and `export`, beside clang's tools. tests/install runs what `bindgen` writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{VERSION_1, path};

/// A folder with a few kernels and the fixture, in which programs run.
struct Desk(TempDir);

fn llvm_tool(name: &str) -> PathBuf {
    let version = include_str!("../../LLVM_VERSION").trim();
    let prefix = std::env::var(format!("LLVM_SYS_{version}1_PREFIX")).unwrap_or(format!("/usr/lib/llvm-{version}"));
    Path::new(&prefix).join("bin").join(name)
}

impl Desk {
    fn new() -> Desk {
        let desk = Desk(TempDir::new().unwrap());
        for file in [
            "examples/kernels/saxpy.wf",
            "examples/kernels/jacobi.wf",
            "emulator/tests/hip/saxpy.hip",
            "emulator/tests/hip/device.h",
        ] {
            fs::copy(path(file), desk.file(file.rsplit('/').next().unwrap())).unwrap();
        }
        fs::write(desk.file("tour.wfb"), VERSION_1).unwrap();
        desk
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The exit status, and what it wrote to standard output and then to standard error.
    fn run(&self, line: &str) -> (i32, String) {
        let (name, arguments) = line.split_once(' ').unwrap();
        let program = match name {
            "wavefit" => env!("CARGO_BIN_EXE_wavefit").into(),
            "spirv-val" | "ptxas" => {
                Some(path(".tools/venv/bin").join(name)).filter(|own| own.exists()).unwrap_or(name.into())
            }
            _ => llvm_tool(name),
        };
        let ran = Command::new(&program).args(arguments.split_whitespace()).current_dir(&self.0).output();
        let ran = ran.unwrap_or_else(|error| panic!("{}: {error}; run scripts/setup --tests", program.display()));
        (ran.status.code().unwrap(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
    }

    #[track_caller]
    fn says(&self, line: &str) -> String {
        let (status, text) = self.run(line);
        assert_eq!(status, 0, "{line}: {text}");
        text
    }

    fn images(&self, arguments: &str) -> Vec<Value> {
        let mut object: Value =
            serde_json::from_str(&self.says(&format!("wavefit inspect --json {arguments}"))).unwrap();
        serde_json::from_value(object["images"].take()).unwrap()
    }
}

#[test]
fn two_processes_write_the_same_file() {
    let desk = Desk::new();
    desk.says("wavefit bundle saxpy.wf jacobi.wf n=1000 --target gfx942,gfx1100 -o one.wfb");
    let elsewhere = path("examples/kernels/jacobi.wf");
    fs::create_dir(desk.file("sub")).unwrap();
    fs::copy(elsewhere, desk.file("sub/jacobi.wf")).unwrap();
    desk.says(
        "wavefit bundle sub/jacobi.wf ./saxpy.wf --sizes n=1000 --target gfx1100 --target gfx942 --no-cache -o two.wfb",
    );
    assert!(fs::read(desk.file("one.wfb")).unwrap() == fs::read(desk.file("two.wfb")).unwrap());
}

#[test]
fn sizes_and_pins_go_to_the_kernels_that_have_them() {
    let desk = Desk::new();
    let variants = |options: &str| {
        desk.says(&format!("wavefit bundle saxpy.wf jacobi.wf --target gfx942 -o k.wfb {options}"));
        desk.images("k.wfb").iter().map(|image| image["entries"].as_array().unwrap().len()).collect::<Vec<_>>()
    };
    let [jacobi, saxpy] = variants("")[..] else { panic!() };
    assert_eq!(variants("n=1000"), [jacobi, saxpy + 1]);
    assert_eq!(variants("n=1000 --sizes h=100,w=5 --sizes n=512"), [jacobi + 1, saxpy + 2]);
    assert_eq!(variants("--kernel saxpy"), [saxpy]);
    let partial = desk.says("wavefit bundle jacobi.wf h=9 --target gfx942 -o k.wfb");
    assert!(partial.ends_with("warning: `jacobi` gets no variants for the given sizes, which lack `w`\n"), "{partial}");
    variants("n=1000 --pin n");
    let text = desk.says("wavefit inspect k.wfb");
    assert!(
        text.contains("kernel saxpy(a: f32, x: [f32; 1000], y: mut [f32; 1000])") && text.contains("[f32; h, w]"),
        "{text}"
    );
}

#[test]
fn a_split_bundle_is_a_folder_and_leftovers_are_pointed_out() {
    let desk = Desk::new();
    assert!(!desk.says("wavefit bundle saxpy.wf --target gfx90a:xnack-,gfx1100 --split -o parts").contains("warning"));
    let again = desk.says("wavefit bundle saxpy.wf --target gfx90a:xnack-,gfx11-generic --split -o parts");
    assert!(again.ends_with("warning: parts also has earlier code for gfx1100\n"), "{again}");
    assert_eq!(desk.images("parts").len(), 3);
    assert_eq!(desk.images("parts/gfx90a.xnack-.wfb")[0]["target"], "gfx90a:xnack-");
}

#[test]
fn run_takes_a_bundle() {
    let desk = Desk::new();
    fs::write(
        desk.file("two.wf"),
        "kernel twice(a: i32) -> i32 { return 2 * a; } kernel last(x: [f32; n]) -> f32 { return x[n - 1]; }",
    )
    .unwrap();
    desk.says("wavefit bundle two.wf --target gfx11-generic -o two.wfb");
    let said = desk.says("wavefit run two.wfb --kernel last --device emu:gfx1100 x=ones:5");
    assert!(said.starts_with("last was taken from the bundle") && said.ends_with("result: 1.0\n"), "{said}");
    for (call, status, cause) in [
        ("--device emu:gfx1100", 2, "choose one of `last`, `twice`"),
        ("--device emu:gfx1100 --kernel twice a=1 --checked", 2, "compiled already"),
        ("--device emu:gfx942 --kernel twice a=1", 1, "gfx11-generic"),
    ] {
        let refusal = desk.run(&format!("wavefit run two.wfb {call}"));
        assert!(refusal.0 == status && refusal.1.contains(cause), "{refusal:?}");
    }
}

#[test]
fn inspect_shows_a_bundle() {
    let desk = Desk::new();
    insta::assert_snapshot!(desk.says("wavefit inspect tour.wfb --target gfx942:xnack-"));
    let assembly = |target: &str| desk.images(&format!("tour.wfb --asm --target {target}")).remove(0)["asm"].take();
    assert!(assembly("gfx1102").as_str().unwrap().contains("s_endpgm"));
    assert!(assembly("sm_90").as_str().unwrap().contains(".entry tour_0"));
    assert_eq!(assembly("gfx1201"), Value::Null);
}

#[test]
fn clang_lists_and_unpacks_an_export() {
    let desk = Desk::new();
    desk.says("wavefit export tour.wfb -o tour.hipfb");
    let listed = desk.says("clang-offload-bundler --list --type=o --input=tour.hipfb");
    let mut ids: Vec<_> = listed.lines().filter(|id| !id.starts_with("host-")).collect();
    ids.sort_unstable();
    assert_eq!(
        ids,
        [
            "hip-spirv64-amd-amdhsa--amdgcnspirv",
            "hipv4-amdgcn-amd-amdhsa--gfx11-generic",
            "hipv4-amdgcn-amd-amdhsa--gfx942"
        ]
    );

    let bundle = wavefit::Bundle::from_bytes(VERSION_1).unwrap();
    for id in ids {
        desk.says(&format!("clang-offload-bundler --unbundle --type=o --input=tour.hipfb --targets={id} --output=out"));
        let code = bundle.code(id.split_once("--").unwrap().1.parse().unwrap(), "tour").unwrap();
        assert!(fs::read(desk.file("out")).unwrap() == code[0].code_object(), "{id}");
    }
    // HIP 6 takes the first that fits.
    let order: Vec<_> = desk.images("tour.hipfb").iter().map(|image| image["target"].clone()).collect();
    assert_eq!(order, ["gfx942", "gfx11-generic", "amdgcnspirv"]);
}

#[test]
fn images_that_cannot_run_here_pass_their_makers_checks() {
    let desk = Desk::new();
    fs::copy(path("tests/bundles/fixtures/version_1.wf"), desk.file("tour.wf")).unwrap();
    desk.says("wavefit bundle tour.wf jacobi.wf --target amdgcnspirv,sm_75 -o new.wfb");
    let bundle = wavefit::Bundle::open(desk.file("new.wfb")).unwrap();
    for (id, check) in [("amdgcnspirv", "spirv-val image"), ("sm_75", "ptxas -arch sm_90 image")] {
        for kernel in ["tour", "jacobi"] {
            fs::write(desk.file("image"), bundle.code(id.parse().unwrap(), kernel).unwrap()[0].code_object()).unwrap();
            desk.says(check);
        }
    }
}

#[test]
fn inspect_reads_what_clang_makes() {
    let desk = Desk::new();
    let clang =
        "clang -x hip saxpy.hip -O2 -DWAVE=64 -nogpulib -nogpuinc --no-offload-new-driver --offload-arch=gfx90a:xnack-";
    desk.says(&format!("{clang} --offload-device-only --no-gpu-bundle-output -S -o saxpy.s"));
    desk.says("clang -target amdgcn-amd-amdhsa -mcpu=gfx90a:xnack- -c saxpy.s -o unlinked.o");
    desk.says("ld.lld -shared unlinked.o -o saxpy.hsaco");
    desk.says(&format!("{clang} --offload-arch=gfx1100 --offload-device-only -o saxpy.hipfb"));
    // The host's side of a kernel calls this, which HIP's headers would declare.
    let launch = "struct dim3 { unsigned x, y, z; }; extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);";
    fs::write(desk.file("launch.h"), launch).unwrap();
    desk.says(&format!("{clang} --offload-arch=gfx1100 -include launch.h -c -o host.o"));

    let assembly = fs::read_to_string(desk.file("saxpy.s")).unwrap();
    let stated = |key: &str| {
        json!(assembly.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<u32>().unwrap())
    };
    for file in ["unlinked.o", "saxpy.hsaco", "saxpy.hipfb", "host.o"] {
        let [image] = &desk.images(&format!("{file} --asm --kernel saxpy --target gfx90a"))[..] else {
            panic!("{file}")
        };
        let entry = &image["entries"][0];
        assert_eq!([&image["target"], &entry["symbol"]], ["gfx90a:xnack-", "saxpy"], "{file}");
        assert_eq!([&entry["sgprs"], &entry["vgprs"]], [&stated(".sgpr_count:"), &stated(".vgpr_count:")], "{file}");
        assert!(image["asm"].as_str().unwrap().contains("global_store_dword"));
    }
    assert_eq!(desk.images("host.o").len(), 2);
}

#[test]
fn wrong_calls_are_explained_and_write_nothing() {
    let desk = Desk::new();
    fs::write(desk.file("cut.wfb"), &VERSION_1[..5000]).unwrap();
    fs::write(desk.file("cut.o"), b"\x7fELF").unwrap();
    fs::write(desk.file("packed.hipfb"), b"CCOB....").unwrap();
    desk.says("wavefit bundle saxpy.wf jacobi.wf --target sm_80 -o two.wfb");
    for (line, status, expected) in [
        ("bundle saxpy.wf --target gfx999 -o out", 2, "unknown target `gfx999`"),
        ("bundle n=3 --target gfx942 -o out", 2, "name a file"),
        ("bundle saxpy.wf m=3 --target gfx942 -o out", 1, "no kernel has a parameter or size `m`"),
        ("bundle saxpy.wf --kernel dot --target gfx942 -o out", 1, "there is no kernel `dot`; there are `saxpy`"),
        ("bundle saxpy.wf saxpy.wf --target gfx942 -o out", 1, "two kernels are called `saxpy`"),
        ("bundle saxpy.wf --target gfx942 -o ./saxpy.wf", 1, "is an input"),
        ("inspect cut.wfb", 1, "cut.wfb: the bundle is truncated"),
        ("inspect saxpy.wf", 1, "it is no bundle, no code object and no clang offload bundle"),
        ("inspect cut.o", 1, "not a valid 64-bit ELF file"),
        ("inspect packed.hipfb", 1, "is compressed"),
        ("inspect tour.wfb --kernel dot", 1, "the bundle has no kernel `dot`; it has `tour`"),
        ("inspect two.wfb --target gfx942", 1, "the bundle has no code for gfx942; it has sm_80"),
        ("export two.wfb -o out", 2, "choose one of `jacobi`, `saxpy`"),
        ("export two.wfb --kernel saxpy -o out", 1, "there is no code for AMD GPUs"),
        ("bindgen cut.wfb --language go -o out", 1, "the bundle is truncated"),
        ("bindgen two.wfb --language c --name 2d -o out", 2, "`2d` is no name"),
        ("bindgen two.wfb --language c -o two.wfb", 1, "is an input"),
    ] {
        let (found, text) = desk.run(&format!("wavefit {line}"));
        assert!(found == status && text.contains(expected), "{line}: {found} {text}");
        assert!(!desk.file("out").exists(), "{line}");
    }
}
