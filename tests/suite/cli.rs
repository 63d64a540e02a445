//! The command, as scripts call it.

use std::fs;

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::support::example_path;

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn run_and_compile_report_the_same_code() {
    let folder = Folder::new();
    for (kernel, arrays, sizes) in [
        ("saxpy", "a=2 x=random:4096 y=ones:4096", "n=4096"),
        ("jacobi", "src=random:37x301 dst=zeros:37x301", "h=37 w=301"),
        ("select_and_scale", "threshold=0.5 x=random:999 count=zeros:1 kept=zeros:999", "n=999"),
    ] {
        let mut ran = folder.json(&format!("run {kernel}.wf --device emu:gfx1100 --no-cache {arrays}"));
        for task in ran["tasks"].as_array_mut().unwrap() {
            let counts = task.as_object_mut().unwrap().shift_remove("executed").unwrap();
            let count = |name: &str| counts[name].as_u64().unwrap();
            assert!(
                count("instructions") > 0
                    && count("instructions") == count("scalar") + count("vector") + count("memory")
            );
            assert_eq!(task.as_object_mut().unwrap().shift_remove("launches").unwrap(), 1);
            // Only the device knows this range, and its grid follows from the device's size.
            if task["shape"] == "loop" {
                task["grid"] = Value::Null;
            }
        }
        assert_eq!((&ran["kernel"], &ran["target"], &ran["cache"]), (&json!(kernel), &json!("gfx1100"), &json!("off")));
        assert_eq!(ran["tasks"], folder.json(&format!("compile {kernel}.wf --target gfx1100 {sizes}"))["tasks"]);
        assert_eq!(ran["tasks"], folder.json(&format!("compile {kernel}.wf {arrays} --target gfx1100"))["tasks"]);
    }
    assert_eq!(folder.json("compile saxpy.wf --target gfx942")["tasks"][0]["grid"], Value::Null);
}

#[test]
fn each_kind_is_emitted_with_no_tools_and_no_temporary_file() {
    let folder = Folder::new();
    let emit = |kind: &str| folder.output(&format!("compile select_and_scale.wf --target gfx942 --emit {kind}"));
    assert!(emit("llvm").contains("define amdgpu_kernel void @select_and_scale_1("));
    assert!(emit("asm").contains("select_and_scale_1:\n    s_load"));
    folder.write("again.wf", emit("ir"));
    assert_eq!(folder.output("compile again.wf --target gfx942 --emit ir"), emit("ir"));
    folder.write("tasks.wf", emit("tasks"));
    folder.output("compile tasks.wf --kernel select_and_scale_1 --target gfx942");

    let ran = folder.run_with(
        &[("PATH", "".as_ref()), ("TMPDIR", "missing".as_ref())],
        "compile select_and_scale.wf --target gfx942 -o all.hsaco",
    );
    assert_eq!(ran.status, Some(0), "{}", ran.errors);
    let tasks = folder.json("compile select_and_scale.wf --target gfx942")["tasks"].as_array().unwrap().len();
    assert_eq!(wavefit_amdgpu::CodeObject::parse(&folder.read("all.hsaco")).unwrap().kernels.len(), tasks);
}

#[test]
fn the_main_job_runs_checks_and_compares() {
    let ran = Folder::new()
        .run_with(&[("HIP_VISIBLE_DEVICES", "-1".as_ref())], "compare saxpy.wf a=2 x=random:4096 y=random:4096");
    assert_eq!(ran.status, Some(0), "{}", ran.errors);
    insta::assert_snapshot!(ran.out);
}

#[test]
fn compare_fails_where_a_run_differs_from_the_interpreter() {
    let folder = Folder::new();
    folder.write("race.wf", "kernel race(x: mut [i64; n]) { parallel for i in 1..n { x[i] = x[i - 1] + 1; } }");
    let ran = folder.run("compare race.wf --device emu x=zeros:100");
    assert!(ran.status == Some(1) && ran.errors.contains("but the interpreter gives"), "{}", ran.errors);
}

#[test]
fn compare_checks_the_code_that_run_executes_on_any_device() {
    let folder = Folder::new();
    let row = |report: String| report.lines().find(|line| line.starts_with("saxpy_0")).unwrap().to_owned();
    for call in ["--device cpu", "--device emu:gfx1100 --fast-math --pin a", "--device emu --width 2 --without narrow"]
    {
        let [ran, compared] = ["run --verify", "compare"]
            .map(|command| row(folder.output(&format!("{command} saxpy.wf {call} a=0.3 x=random:5000 y=random:5000"))));
        assert_eq!(ran, compared);
    }
    folder.write(
        "k.wf",
        "kernel k(c: mut [i32; 1], x: mut [i32; n]) { parallel for i in 0..n { x[i] = atomic_add(c[0], 1); } }",
    );
    let report = folder.output("compare k.wf --device emu --shuffle 1 c=zeros:1 x=zeros:999");
    assert!(report.contains("999 of 1000 values could not be checked"), "{report}");
}

#[test]
fn auto_takes_a_gpu_and_says_which() {
    let library = wavefit_hip_stand_in::library_path();
    let ran =
        Folder::new().run_with(&[("WAVEFIT_HIP_LIBRARY", library.as_os_str())], "run saxpy.wf a=1 x=ones:4 y=ones:4");
    assert!(
        ran.out.contains("(hip:0, gfx942:sramecc+:xnack-)") && !ran.out.contains("executed"),
        "{}{}",
        ran.out,
        ran.errors
    );
}

#[test]
fn auto_takes_the_cpu_where_there_is_no_gpu() {
    let hidden = [("HIP_VISIBLE_DEVICES", "-1".as_ref()), ("CUDA_VISIBLE_DEVICES", "-1".as_ref())];
    let ran = Folder::new().run_with(&hidden, "run saxpy.wf a=1 x=ones:4 y=ones:4");
    assert!(
        ran.out.contains("ran on the CPU (") && ran.out.contains("as no GPU was found"),
        "{}{}",
        ran.out,
        ran.errors
    );
}

#[test]
fn prints_and_results_keep_out_of_the_json() {
    let folder = Folder::new();
    folder.write(
        "k.wf",
        r#"kernel k(a: u64, b: bool, c: f16) -> (u64, f32) { print("{} {}", b, c); return (a, -inf); }"#,
    );
    let ran = folder.run("run k.wf --device emu --json a=0xffffffffffffffff b=true c=-1.5e1");
    assert_eq!(ran.errors, "true -15.0\n");
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["results"], json!([u64::MAX, "-inf"]));
    let plain = folder.output("run k.wf --device emu a=7 b=0 c=2");
    assert!(plain.starts_with("false 2.0\n") && plain.ends_with("result: 7, -inf\n"), "{plain}");
}

#[test]
fn npy_files_are_read_in_either_order() {
    let folder = Folder::new();
    folder.write("k.wf", "kernel k(x: [u16; 2, 3], y: mut [bf16; 2, 3]) { parallel for (i, j) in (0..2, 0..3) { y[i, j] += bf16_from_bits(x[i, j]); } }");
    let values = |order: [u16; 6], bytes: fn(u16) -> [u8; 2]| order.map(|value| bytes(0x4000 + value)).concat();
    folder.write("zeros.npy", npy("'<u2'", "True", "(2, 3)", &[0; 12]));
    for (descr, fortran, data) in [
        ("'<u2'", "False", values([1, 2, 3, 4, 5, 6], u16::to_le_bytes)),
        ("'>u2'", "True", values([1, 4, 2, 5, 3, 6], u16::to_be_bytes)),
    ] {
        folder.write("x.npy", npy(descr, fortran, "(2, 3)", &data));
        folder.output("run k.wf --device emu x=x.npy y=zeros.npy --out new/out");
        let written = folder.read("new/out/y.npy");
        assert!(written.ends_with(&values([1, 2, 3, 4, 5, 6], u16::to_le_bytes)));
        assert!(String::from_utf8_lossy(&written).contains("'descr': '<u2', 'fortran_order': False, 'shape': (2, 3"));
    }
}

#[test]
fn a_source_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let clean = fs::read_to_string(example_path("saxpy")).unwrap();
    let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = folder.output("compile saxpy.wf --target gfx942 --emit ir");
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace("    ", "\t").trim_end().into(),
        format!("/* größer ≥ 零 🌊 */{clean}// fin é").into_bytes(),
        [b"// Latin-1: \xe9\n", clean.as_bytes()].concat(),
        utf16,
    ] {
        folder.write("saved.wf", saved);
        assert_eq!(folder.output("compile saved.wf --target gfx942 --emit ir"), expected);
    }
}

#[test]
fn wrong_calls_name_their_cause() {
    let folder = Folder::new();
    let good = npy("'<f4'", "False", "(2,)", &[0; 8]);
    folder.write("y.npy", &good);
    folder.write("f64.npy", npy("'<f8'", "False", "(2,)", &[0; 16]));
    folder.write("short.npy", &good[..good.len() - 1]);
    folder.write("long.npy", [&good[..], b"more"].concat());
    folder.write("vast.npy", npy("'<f4'", "False", "(4294967296, 4294967296, 4)", &[]));
    folder.write("records.npy", npy("[('a', '<f4')]", "False", "(2,)", &[0; 8]));
    folder.write("two.wf", "kernel a() {} kernel b() {}");
    folder.write("empty.wf", "");
    folder.write("typo.wf", "kernel k(x: mut [f32; n]) {\n\tx[0] = 1.0f64; // é\n}");
    let mut transcript = String::new();
    for line in [
        "run missing.wf",
        "run empty.wf",
        "run typo.wf",
        "run two.wf",
        "run two.wf --kernel c",
        "run y.npy",
        "run saxpy.wf a=2",
        "run saxpy.wf a",
        "run saxpy.wf a=2 a=3",
        "run saxpy.wf b=2",
        "run saxpy.wf a=two x=ones:2 y=ones:2",
        "run saxpy.wf a=1e40 x=ones:2 y=ones:2",
        "run saxpy.wf a=2 x=3 y=ones:2",
        "run saxpy.wf a=2 x=ones:3 y=ones:2",
        "run saxpy.wf a=2 x=ones:2 y=ones:2 n=3",
        "run saxpy.wf a=2 x=ones:2x2 y=ones:2",
        "run saxpy.wf a=2 x=ones:-1 y=ones:2",
        "run saxpy.wf a=2 x=zeros:9000000000000000000 y=ones:2",
        "run saxpy.wf a=2 y=y.npy x=f64.npy",
        "run saxpy.wf a=2 y=y.npy x=short.npy",
        "run saxpy.wf a=2 y=y.npy x=long.npy",
        "run saxpy.wf a=2 y=y.npy x=vast.npy",
        "run saxpy.wf a=2 y=y.npy x=records.npy",
        "run saxpy.wf a=2 y=y.npy x=two.wf",
        "run saxpy.wf a=2 x=ones:2 y=y.npy --out .",
        "run saxpy.wf a=2 x=ones:2 y=y.npy --out two.wf",
        "run saxpy.wf --device tpu",
        "run saxpy.wf a=2 x=ones:2 y=ones:2 --pin m",
        "run saxpy.wf --device emu:gfx941",
        "run saxpy.wf --width 0",
        "compile saxpy.wf --target gfx943",
        "compile saxpy.wf --target gfx1100:xnack+",
        "compile saxpy.wf --target sm_90a",
        "compile saxpy.wf --target sm_90 --emit hsaco",
        "compile saxpy.wf --target gfx942 --emit ptx",
        "compile saxpy.wf --target amdgcnspirv --emit asm",
        "compile saxpy.wf --target amdgcnspirv --wave-size 64",
        "compile saxpy.wf --target gfx942 n=-1",
        "compile saxpy.wf --target gfx942 -o saxpy.wf",
        "compile saxpy.wf --target gfx942 --wave-size 32",
    ] {
        let ran = folder.run(&if line.starts_with("run") {
            line.replacen("run", "run --device emu", 1)
        } else {
            line.into()
        });
        assert_eq!(ran.out, "", "{line}");
        transcript += &format!(
            "$ {line}\n{}\n[{}]\n\n",
            ran.errors.split("\n\nFor more").next().unwrap().trim_end(),
            ran.status.unwrap()
        );
    }
    assert_eq!(folder.read("y.npy"), good);
    insta::assert_snapshot!(transcript);
}
