//! LLVM's own tools, as the reference for this crate's tests.

#![allow(dead_code, reason = "each test program uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use wavefit_amdgpu::{CodeObject, Target, link};

/// One target of each instruction encoding, and a generic one, which has code object version 6.
pub const SOME_TARGETS: [&str; 8] =
    ["gfx803", "gfx90a:xnack-", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250", "gfx11-generic"];

pub const EMPTY_KERNEL: &str = "define amdgpu_kernel void @nothing() { ret void }\n";
pub const CALLS: &str = include_str!("../programs/calls.ll");
pub const DATA: &str = include_str!("../programs/data.ll");
pub const LOOPS: &str = include_str!("../programs/loops.ll");

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("LLVM_SYS_221_PREFIX") {
    Some(prefix) => Path::new(&prefix).join("bin"),
    None => {
        let output = Command::new("llvm-config-22").arg("--bindir").output();
        let output = output.expect("these tests need LLVM 22's tools; `scripts/setup --tests` installs them");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
});

/// What a tool that succeeded wrote.
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// What `ld.lld -shared` makes of these objects, at a level such as `-O0`.
pub fn lld(level: &str, objects: &[&[u8]]) -> Vec<u8> {
    let (last, others) = objects.split_last().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..others.len()).map(|index| folder.path().join(index.to_string())).collect();
    let mut arguments = vec!["-shared", level, "-o", "-"];
    for (path, object) in paths.iter().zip(others) {
        fs::write(path, object).unwrap();
        arguments.push(path.to_str().unwrap());
    }
    tool("ld.lld", &arguments, last)
}

/// Runs one of LLVM's tools on a file with these contents. The error is what it printed.
pub fn try_tool(name: &str, arguments: &[&str], input: &[u8]) -> Result<Output, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let tool = TOOLS.join(name);
    let output = Command::new(&tool).args(arguments).arg(file.path()).output().unwrap_or_else(|error| {
        panic!("{} cannot be run: {error}; `scripts/setup --tests` installs it", tool.display())
    });
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() { Ok(Output { stdout: output.stdout, stderr }) } else { Err(stderr) }
}

pub fn tool(name: &str, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    try_tool(name, arguments, input).unwrap_or_else(|error| panic!("{name} {arguments:?} failed: {error}")).stdout
}

pub fn target(id: &str) -> Target {
    id.parse().unwrap()
}

/// Runs `llc`, at the target's code object version. `features` are LLVM's, such as `+wavefrontsize64`.
pub fn try_llc(target: Target, features: &str, file_type: &str, module: &str) -> Result<Output, String> {
    let stated = target.features().map(|(name, on)| format!("{}{name}", if on { '+' } else { '-' }));
    let features: Vec<_> = stated.chain((!features.is_empty()).then(|| features.to_owned())).collect();
    let version = target.processor().code_object_version();
    let module = format!(
        "{module}\n!llvm.module.flags = !{{!999}}\n!999 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}00}}\n"
    );
    let arguments = [
        "-mtriple=amdgcn-amd-amdhsa",
        &format!("-mcpu={}", target.name()),
        &format!("-mattr={}", features.join(",")),
        &format!("-filetype={file_type}"),
        "-o=-",
    ];
    try_tool("llc", &arguments, module.as_bytes())
}

pub fn llc(target: Target, features: &str, file_type: &str, module: &str) -> Vec<u8> {
    try_llc(target, features, file_type, module)
        .unwrap_or_else(|error| panic!("llc failed for {target}: {error}"))
        .stdout
}

/// A module's relocatable object.
pub fn compile(id: &str, module: &str) -> Vec<u8> {
    llc(target(id), "", "obj", module)
}

/// The relocatable object of gfx942 assembly, at the code object version that `compile` gives.
pub fn assemble(source: &str) -> Vec<u8> {
    let source = format!(".amdhsa_code_object_version 5\n{source}");
    tool("llvm-mc", &["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-o=-"], source.as_bytes())
}

pub fn load(relocatable: &[u8]) -> CodeObject {
    CodeObject::parse(&link(&[relocatable]).unwrap()).unwrap()
}
