//! Links the parts of LLVM that Wavefit uses into the module itself.
//!
//! A `cdylib` exports only its own entry point, so this LLVM never meets another library's in the process.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const PREFIX: &str = "LLVM_SYS_221_PREFIX";
const COMPONENTS: &str =
    "amdgpu nvptx spirv native orcjit mcjit passes coroutines linker irreader bitwriter mcdisassembler";

fn main() -> ExitCode {
    println!("cargo:rerun-if-env-changed={PREFIX}");
    match link() {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("{problem}\nThe wheel needs LLVM 22's static libraries. Run `scripts/setup`, or set {PREFIX}.");
            ExitCode::FAILURE
        }
    }
}

fn link() -> Result<(), String> {
    let folder = PathBuf::from(llvm_config("--libdir")?);
    println!("cargo:rustc-link-search=native={}", folder.display());
    // Debian's llvm-config names Polly, whose libraries are in another package, and which nothing here calls.
    for file in llvm_config(&format!("--link-static --libnames {COMPONENTS}"))?.split_whitespace() {
        if !file.contains("Polly") {
            println!("cargo:rustc-link-lib=static:+verbatim={file}");
        }
    }
    let wanted = llvm_config("--link-static --system-libs")?;
    for name in ["z", "zstd"].into_iter().filter(|name| wanted.split_whitespace().any(|flag| flag[2..] == **name)) {
        link_compressor(name, &folder)?;
    }
    println!("cargo:rustc-link-lib=dylib=stdc++");
    Ok(())
}

/// Takes the archive where there is one, so that the wheel needs only the C and C++ libraries.
fn link_compressor(name: &str, llvm: &Path) -> Result<(), String> {
    for (kind, suffix) in [("static", "a"), ("dylib", "so"), ("dylib", "so.1")] {
        let file = format!("lib{name}.{suffix}");
        let system = output(Command::new("cc").arg(format!("-print-file-name={file}")))?;
        let found = [llvm.join(&file), system.into()].into_iter().find(|path| path.is_absolute() && path.exists());
        if let Some(folder) = found.as_deref().and_then(Path::parent) {
            println!("cargo:rustc-link-search=native={}", folder.display());
            println!("cargo:rustc-link-lib={kind}:+verbatim={file}");
            return Ok(());
        }
    }
    Err(format!("lib{name}, which LLVM uses, was not found."))
}

fn llvm_config(arguments: &str) -> Result<String, String> {
    let program =
        env::var_os(PREFIX).map_or("llvm-config-22".into(), |prefix| Path::new(&prefix).join("bin/llvm-config"));
    output(Command::new(program).args(arguments.split(' ')))
}

fn output(command: &mut Command) -> Result<String, String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        Ok(output) => Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("{command:?} cannot be run: {error}.")),
    }
}
