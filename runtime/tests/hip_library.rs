//! Opening HIP: AMD's real library, and libraries that are absent, foreign or old.
//!
//! Running kernels through the loader is tested in `tests/hip-stand-in`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use wavefit_runtime::driver::{DeviceError, Driver};
use wavefit_runtime::hip::Hip;

const VARIABLES: [&str; 6] =
    ["WAVEFIT_HIP_LIBRARY", "ROCM_PATH", "HIP_PATH", "ROCM_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"];

/// Builds `opening.c` at a path under the build directory, as a library whose one GPU has this name and target.
fn build_hip_5(path: &str, name: &str, target: &str) -> PathBuf {
    build_version(50_731_921, path, name, target)
}

fn build_version(version: u32, path: &str, name: &str, target: &str) -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hip_library").join(path);
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    let status = Command::new("cc")
        .arg(format!("-DVERSION={version}"))
        .args(["-shared", "-fPIC", &format!("-DNAME={name:?}"), &format!("-DTARGET={target:?}"), "-o"])
        .args([&library, &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/opening.c")])
        .status();
    assert!(status.expect("this test needs a C compiler, `cc`").success());
    library
}

/// Where there is a GPU it opens. Elsewhere `NoGpu` shows that every entry point was found, which comes first.
#[test]
fn the_real_library_opens_or_says_that_there_is_no_gpu() {
    match Hip::open(0).map_err(DeviceError::split_notes) {
        Ok(hip) => assert_eq!(hip.info().id, "hip:0"),
        Err((error @ DeviceError::NoGpu { .. }, notes)) => {
            let message = error.to_string();
            assert!(message.starts_with("no AMD GPU was found by ") && message.contains("libamdhip64"), "{message}");
            assert!(notes.contains("likely cause: "), "{notes}");
        }
        Err((error, notes)) => {
            panic!("{error}{notes}\nThis test needs AMD's HIP library; `scripts/setup --tests` installs it.")
        }
    }
    if let Some(expected) = env::var_os("EXPECTED_GPU") {
        assert_eq!(Hip::open(0).unwrap().info().name, expected.to_string_lossy());
    }
    if let Ok(expected) = env::var("EXPECTED_SIMDS") {
        assert_eq!(Hip::open(0).unwrap().info().simds.to_string(), expected);
    }
}

/// The environment is the process's, so each setting gets a process of its own, which runs the test above.
fn open_with(settings: &[(&str, &Path)], expected_gpu: &str) -> Result<(), String> {
    let mut test = Command::new(env::current_exe().unwrap());
    for variable in VARIABLES {
        test.env_remove(variable);
    }
    test.args(["--exact", "the_real_library_opens_or_says_that_there_is_no_gpu"]);
    let output = test.envs(settings.iter().copied()).env("EXPECTED_GPU", expected_gpu).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    if text.contains("1 passed") { Ok(()) } else { Err(text) }
}

#[test]
fn the_search_takes_the_override_then_each_root_and_there_the_newest_library() {
    let chosen = build_hip_5("chosen.so", "chosen", "gfx906");
    build_hip_5("first/lib/libamdhip64.so.5", "older", "gfx906");
    let first = build_hip_5("first/lib/libamdhip64.so.6", "first", "gfx906");
    let second = build_hip_5("second/lib/libamdhip64.so.7", "second", "gfx906");
    fs::write(first.with_file_name("libamdhip64.so.7"), "not a library").unwrap();
    let [first, second] = [&first, &second].map(|library| library.ancestors().nth(2).unwrap());
    let nowhere = first.join("nowhere");

    open_with(&[("WAVEFIT_HIP_LIBRARY", &chosen), ("ROCM_PATH", first)], "chosen").unwrap();
    open_with(&[("WAVEFIT_HIP_LIBRARY", Path::new("")), ("ROCM_PATH", first), ("HIP_PATH", second)], "first").unwrap();
    open_with(&[("ROCM_PATH", &nowhere), ("ROCM_HOME", second)], "second").unwrap();
    let error = open_with(&[("WAVEFIT_HIP_LIBRARY", &nowhere), ("ROCM_PATH", first)], "first").unwrap_err();
    assert!(error.contains("nowhere: cannot open") && error.contains("(from WAVEFIT_HIP_LIBRARY)"), "{error}");
}

#[test]
fn a_library_that_will_not_do_names_those_that_did_not_load() {
    let old = build_version(50_221_153, "old/lib/libamdhip64.so.5", "old", "gfx906");
    fs::write(old.with_file_name("libamdhip64.so.6"), "not a library").unwrap();
    let error = open_with(&[("ROCM_PATH", old.ancestors().nth(2).unwrap())], "old").unwrap_err();
    let passed_over = format!("passed over: {}: ", old.with_file_name("libamdhip64.so.6").display());
    assert!(error.contains("needs HIP 5.6 or later, and this is HIP 5.2") && error.contains(&passed_over), "{error}");
}

#[test]
fn a_copy_in_the_process_comes_before_any_other() {
    let loaded = build_hip_5("torch/libamdhip64-1a2b3c.so", "loaded", "gfx906");
    let other = build_hip_5("other/lib/libamdhip64.so.7", "other", "gfx906");
    open_with(&[("LD_PRELOAD", &loaded), ("ROCM_PATH", other.ancestors().nth(2).unwrap())], "loaded").unwrap();
}

#[test]
fn one_build_opens_each_version_in_its_own_layout() {
    for (variable, path, version) in [
        ("HIP_PATH", "v5/lib/libamdhip64.so.5", 50_731_921),
        ("ROCM_HOME", "v6/lib64/libamdhip64.so.6", 60_241_134),
        ("CONDA_PREFIX", "conda/lib/libamdhip64.so.6", 60_342_134),
        ("VIRTUAL_ENV", "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7", 70_125_424),
    ] {
        let library = build_version(version, path, variable, "gfx90a");
        let root = library.ancestors().nth(path.matches('/').count()).unwrap();
        open_with(&[(variable, root), ("EXPECTED_SIMDS", "168".as_ref())], variable).unwrap();
    }
}

#[test]
fn the_properties_of_hip_5_are_read_by_the_old_layout() {
    let hip = Hip::open_library(&build_hip_5("mi210.so", "AMD Instinct MI210", "gfx90a:sramecc+:xnack-"), 0).unwrap();
    let info = hip.info();
    assert_eq!((&*info.name, &*info.target.to_string()), ("AMD Instinct MI210", "gfx90a:sramecc+:xnack-"));
    assert_eq!((info.memory_bytes, info.emulated), (64 << 30, false));
}

#[test]
fn short_blocks_start_with_hip_5_7() {
    for (version, expected) in [(50_631_062, false), (50_731_921, true)] {
        let library = build_version(version, &format!("{version}.so"), "", "gfx90a");
        assert_eq!(Hip::open_library(&library, 0).unwrap().info().short_blocks, expected);
    }
}

#[test]
fn a_multiprocessor_has_four_simds_unless_it_is_half_a_wgp() {
    for (target, wgp_mode, simds) in [("gfx1100", "1", "168"), ("gfx1100", "0", "84"), ("gfx90a", "0", "168")] {
        let library = build_hip_5("counted.so", "counted", target);
        let settings = [
            ("WAVEFIT_HIP_LIBRARY", &*library),
            ("GPU_ENABLE_WGP_MODE", wgp_mode.as_ref()),
            ("EXPECTED_SIMDS", simds.as_ref()),
        ];
        open_with(&settings, "counted").unwrap();
    }
}

#[test]
fn a_gpu_without_a_name_is_named_after_its_processor() {
    assert_eq!(Hip::open_library(&build_hip_5("nameless.so", "", "gfx1030"), 0).unwrap().info().name, "AMD gfx1030");
}

#[test]
fn a_gpu_that_cannot_be_compiled_for_says_why() {
    let error = Hip::open_library(&build_hip_5("early.so", "MI300", "gfx941:sramecc+:xnack-"), 0).unwrap_err();
    assert!(error.to_string().starts_with("`gfx941` is not supported"), "{error}");
}

#[test]
fn an_absent_library_is_named_with_the_reason() {
    let error = Hip::open_library(Path::new("./absent/libamdhip64.so.6"), 0).unwrap_err().to_string();
    assert!(error.contains("tried ./absent/libamdhip64.so.6: cannot open shared object file"), "{error}");
}

#[test]
fn a_foreign_library_is_named_with_what_it_lacks() {
    let error = Hip::open_library(Path::new("libm.so.6"), 0).unwrap_err();
    assert_eq!(error, DeviceError::MissingSymbol { api: "HIP", library: "libm.so.6".into(), symbol: "hipInit" });
}
