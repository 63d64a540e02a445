//! `wavefit devices`, `bench` and `profile`.

use std::process::{Command, Output};

use serde_json::{Value, json};
use wavefit_hip_stand_in::library_path;

/// Runs the command with the stand-in as the library of each of these variables, and these as its devices.
fn wavefit(arguments: &str, variables: &[&str], targets: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavefit"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments.split(' ')).env("WAVEFIT_STAND_IN_TARGETS", targets);
    command.envs(variables.iter().map(|api| (format!("WAVEFIT_{api}_LIBRARY"), library_path()))).output().unwrap()
}

fn text(output: &Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn object(output: &Output) -> Value {
    serde_json::from_str(&text(output)).unwrap()
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn devices_lists_what_opens_and_why_the_rest_does_not() {
    let found = object(&wavefit("devices --json", &["HIP", "CUDA"], "gfx941=gfx942,gfx1100"));
    assert_eq!(column(&found["devices"], "id"), json!(["hip:1", "cpu", "emu:gfx942"]));
    assert_eq!(found["devices"][0]["library"], format!("HIP 6.4 ({})", library_path().display()));
    assert!(found["absent"][0]["reason"].as_str().unwrap().starts_with("`gfx941` is not supported"));

    for (targets, auto) in [("gfx90a,sm_90=gfx942", "hip:0"), ("sm_90=gfx942", "cuda:0"), ("", "cpu")] {
        assert!(text(&wavefit("devices", &["HIP", "CUDA"], targets)).contains(&format!("`auto` is {auto}.")));
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavefit"));
    let listing = text(&command.arg("devices").env("WAVEFIT_HIP_LIBRARY", "./absent.so").output().unwrap());
    assert!(listing.contains("hip: the HIP library was not found; tried\n  ./absent.so: cannot open"), "{listing}");
}

#[test]
fn auto_moves_on_from_a_hip_that_is_too_old_and_says_so() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavefit"));
    command
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args("run examples/kernels/saxpy.wf a=2 x=ones:4 y=ones:4".split(' '));
    command.env("WAVEFIT_HIP_LIBRARY", library_path()).env("WAVEFIT_STAND_IN_VERSION", "50221153");
    let output = command.output().unwrap();
    text(&output);
    let note = String::from_utf8_lossy(&output.stderr);
    assert!(
        note.contains("no AMD GPU can be used: Wavefit's code needs HIP 5.6 or later, and this is HIP 5.2"),
        "{note}"
    );
}

#[test]
fn bench_times_a_kernel_on_each_kind_of_device() {
    let call = "bench examples/kernels/saxpy.wf a=2 x=ones:1000 y=ones:1000 --updated y --repeats 3 --json --device";
    for (device, variables, targets) in
        [("hip", &["HIP"][..], "gfx942"), ("cuda", &["CUDA"], "sm_90=gfx942"), ("cpu", &[], "")]
    {
        let row = &object(&wavefit(&format!("{call} {device}"), variables, targets))["kernels"][0];
        assert_eq!(
            [&row["kernel"], &row["sizes"]["n"], &row["bytes"], &row["samples"]],
            [&json!("saxpy"), &json!(1000), &json!(12_000), &json!(3)]
        );
        let [least, median, most, rate] =
            ["min_us", "median_us", "max_us", "gb_per_s"].map(|key| row[key].as_f64().unwrap());
        assert!(0.0 < least && least <= median && median <= most && (rate * median - 12.0).abs() < 1e-6, "{row}");
    }
    let table = text(&wavefit("bench --kernel dot,jacobi --shrink 65536 --repeats 2 --device cpu", &[], ""));
    assert!(table.contains("\ndot     n=2048 ") && table.contains("\njacobi  h=32 w=64 "), "{table}");
}

#[test]
fn bench_refuses_what_it_cannot_time() {
    for (arguments, status, message) in [
        ("bench --device emu", 1, "the emulator has no clock"),
        (
            "bench --device cpu --kernel saxpi",
            2,
            "`saxpi` is none of the kernels that are built in: fill_exact, saxpy,",
        ),
        (
            "bench examples/kernels/dot.wf x=ones:1 y=ones:1 total=ones:1 --updated x --device cpu",
            1,
            "no `mut` array `x`",
        ),
        ("bench --repeats 0", 2, "--repeats"),
    ] {
        let output = wavefit(arguments, &[], "");
        assert!(
            output.status.code() == Some(status) && String::from_utf8_lossy(&output.stderr).contains(message),
            "{output:?}"
        );
    }
}

/// The emulator stops at any access out of bounds, so this also shows that the benchmark's arguments are valid.
#[test]
fn profile_runs_the_sixteen_kernels_and_writes_a_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let table = text(&wavefit(&format!("profile --device emu --repeats 2 --trace {}", path.display()), &[], ""));
    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let sizes: Value = serde_json::from_str(include_str!("../../examples/kernels/sizes.json")).unwrap();
    for name in sizes.as_object().unwrap().keys() {
        let row = table.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("no {name} in {table}"));
        assert_eq!(row.split_whitespace().nth(1), Some("2"));
        assert!(column(&trace["traceEvents"], "name").as_array().unwrap().contains(&json!(name)));
    }
}
