//! Kernels compiled by clang, so that these tests depend on nothing that Wavefit's compiler does.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The most threads in a block of these kernels, which is OpenCL's default.
pub const MAX_BLOCK: u32 = 256;

fn clang() -> PathBuf {
    if let Some(prefix) = env::var_os("LLVM_SYS_221_PREFIX") {
        return Path::new(&prefix).join("bin/clang");
    }
    let output = Command::new("llvm-config-22").arg("--bindir").output();
    let output = output.expect("these tests need LLVM 22's tools; `scripts/setup --tests` installs them");
    Path::new(String::from_utf8(output.stdout).unwrap().trim()).join("clang")
}

/// The relocatable object of `kernels.cl`. OpenCL 1.2 marks every kernel as uniform.
pub fn compile(target: &str) -> Vec<u8> {
    compile_as(&["-cl-std=CL1.2"], target)
}

/// Its code object version is the one that Wavefit emits, unless a flag gives another.
pub fn compile_as(flags: &[&str], target: &str) -> Vec<u8> {
    let version = if target.contains("generic") { 6 } else { 5 };
    let output = Command::new(clang())
        .args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}"), "-nogpulib", "-O2", "-c", "-o", "-"])
        .arg(format!("-mcode-object-version={version}"))
        .args(flags)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/kernels.cl"))
        .output()
        .expect("these tests need clang; `scripts/setup --tests` installs it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn code_object(target: &str) -> Vec<u8> {
    wavefit_amdgpu::link(&[&compile(target)]).unwrap()
}

/// The kernels without the mark, so that they may have short blocks.
pub fn unmarked_code_object(target: &str) -> Vec<u8> {
    wavefit_amdgpu::link(&[&compile_as(&["-cl-std=CL2.0"], target)]).unwrap()
}

/// The arguments of `scale`, as they lie in the kernarg segment.
pub fn scale_arguments(a: f32, y: u64, n: u32) -> Vec<u8> {
    [&a.to_le_bytes()[..], &[0; 4], &y.to_le_bytes(), &n.to_le_bytes()].concat()
}
