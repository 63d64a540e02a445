//! Finds the math libraries, ROCm's and NVIDIA's, for the compiler to embed, and tells this build from others for the cache.
//!
//! `/opt/rocm` is left out on purpose: a ROCm newer than our LLVM ships bitcode that our LLVM may not read.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

#[path = "src/llvm/nvptx/places.rs"]
mod places;

const OVERRIDE: &str = "WAVEFIT_OCML";
const PREFIX_VARIABLES: [&str; 2] = ["LLVM_SYS_221_PREFIX", "CONDA_PREFIX"];
const OCML: &str = "amdgcn/bitcode/ocml.bc";

fn main() -> ExitCode {
    println!("cargo:rerun-if-env-changed={OVERRIDE}");
    match find_ocml().and_then(check_bitcode) {
        Ok(path) => {
            println!("cargo:rerun-if-changed={}", path.display());
            println!("cargo:rustc-env=WAVEFIT_OCML_PATH={}", path.display());
            println!("cargo:rustc-env=WAVEFIT_BUILD_DIGEST={}", digest(&[path, stage_libdevice()]));
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!(
                "{problem}\n\
                 Wavefit embeds ROCm's math library, ocml.bc, when it is built. Do one of these:\n  \
                 - run `scripts/setup`\n  \
                 - `apt-get install rocm-device-libs` (`rocm-device-libs-17` where that is its name)\n  \
                 - `conda install -c conda-forge rocm-device-libs`, and build in that environment\n  \
                 - set {OVERRIDE} to the absolute path of an ocml.bc that LLVM 22 can read"
            );
            ExitCode::FAILURE
        }
    }
}

/// Copies NVIDIA's library to where the compiler embeds it from. An empty file stands for one that was not found.
fn stage_libdevice() -> PathBuf {
    let mut bitcode = Vec::new();
    if env::var_os("CARGO_FEATURE_NVPTX").is_some() {
        places::VARIABLES.iter().for_each(|variable| println!("cargo:rerun-if-env-changed={variable}"));
        let from_setup = Path::new("../.tools/nvidia/nvidia/cuda_nvcc").join(places::IN_TOOLKIT);
        let mut paths = places::libdevice().into_iter().chain([from_setup]);
        bitcode = paths.find_map(|path| fs::read(check_bitcode(path).ok()?).ok()).unwrap_or_default();
    }
    let staged = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("libdevice.bc");
    fs::write(&staged, bitcode).expect("cargo's own folder takes a file");
    staged
}

/// A version number would let a changed checkout take its predecessor's code from the cache.
fn digest(libraries: &[PathBuf]) -> wavefit_cache::Key {
    let mut key = wavefit_cache::KeyBuilder::new();
    key.field(&env!("CARGO_PKG_VERSION"));
    // A published package has no neighbours, but then its version says all.
    let mut pending: Vec<_> =
        ["src", "../ir/src", "../amdgpu/src"].into_iter().map(PathBuf::from).filter(|folder| folder.is_dir()).collect();
    pending.iter().for_each(|folder| println!("cargo:rerun-if-changed={}", folder.display()));
    pending.extend_from_slice(libraries);
    while let Some(path) = pending.pop() {
        let mut entries: Vec<_> =
            fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        entries.sort();
        pending.extend(entries);
        key.field(&fs::read(&path).ok());
    }
    key.build()
}

fn find_ocml() -> Result<PathBuf, String> {
    if let Some(path) = env::var_os(OVERRIDE).filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let mut tried = Vec::new();
    for path in debian_paths().into_iter().chain(prefix_paths()) {
        if path.is_file() {
            return Ok(path);
        }
        tried.push(path.display().to_string());
    }
    Err(format!("ocml.bc was not found; tried {}.", tried.join(", ")))
}

/// Debian 12 keeps the file in the multiarch directory; later releases, beside the clang that built it.
fn debian_paths() -> Vec<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu/{OCML}", env::consts::ARCH);
    let beside_clang = (17..=22).rev().map(|major| format!("/usr/lib/llvm-{major}/lib/clang/{major}/{OCML}"));
    [multiarch].into_iter().chain(beside_clang).map(PathBuf::from).collect()
}

/// Lazy, so that activating a conda environment rebuilds the compiler only if the search gets this far.
fn prefix_paths() -> impl Iterator<Item = PathBuf> {
    let prefixes = PREFIX_VARIABLES.into_iter().filter_map(|variable| {
        println!("cargo:rerun-if-env-changed={variable}");
        env::var_os(variable)
    });
    prefixes.flat_map(|prefix| [Path::new(&prefix).join("lib").join(OCML), Path::new(&prefix).join(OCML)])
}

fn check_bitcode(path: PathBuf) -> Result<PathBuf, String> {
    let unreadable = |error| format!("{} cannot be read: {error}.", path.display());
    if !fs::read(&path).map_err(unreadable)?.starts_with(b"BC\xc0\xde") {
        return Err(format!("{} is not LLVM bitcode.", path.display()));
    }
    path.canonicalize().map_err(unreadable)
}
