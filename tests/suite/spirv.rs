//! `amdgcnspirv` images. No ROCm here can finish one, so they are validated, and held against clang's.

use std::collections::BTreeSet;

use wavefit::{Known, Options, Target};

use crate::support::{LANGUAGE_FILES, compile, example, examples, language_file, llvm_tool, options, root, run_tool};

const TARGET: &str = "amdgcnspirv";

#[track_caller]
fn validate(code: wavefit::Result<wavefit::Code>, what: &str) {
    let code = code.unwrap_or_else(|error| panic!("{what}: {error}"));
    run_tool("spirv-val", &[], code.code_object()).unwrap_or_else(|errors| panic!("{what}: {errors}"));
}

#[test]
fn the_examples_are_valid() {
    for (name, module, known) in examples() {
        validate(compile(&module, TARGET, &options(|options| options.fast_math = true), &known), &name);
        validate(compile(&module, TARGET, &options(|options| options.checked = true), &Known::new()), &name);
    }
}

#[test]
fn every_operation_is_valid() {
    for (ty, module, known) in crate::ops::kernels() {
        validate(compile(&module, TARGET, &Options::default(), &known), ty.name());
    }
}

#[test]
fn the_language_is_valid() {
    for (_, module) in LANGUAGE_FILES.iter().map(language_file) {
        for name in module.kernels() {
            validate(wavefit::compile(&module, name, Target::SPIRV, &Options::default(), &Known::new()), name);
        }
    }
}

#[test]
fn an_image_does_not_depend_on_those_before_it() {
    let images = || {
        examples().into_iter().map(|(_, module, known)| {
            compile(&module, TARGET, &Options::default(), &known).unwrap().code_object().to_vec()
        })
    };
    assert!(images().eq(images()));
}

#[test]
fn the_wave_size_is_asked_of_the_gpu() {
    for kernel in ["dot", "group_offsets"] {
        let known = examples().into_iter().find(|example| example.0 == kernel).unwrap().2;
        let code = compile(&example(kernel), TARGET, &Options::default(), &known).unwrap();
        let text = run_tool("spirv-dis", &[], code.code_object()).unwrap();
        assert!(text.contains("llvm_amdgcn_wavefrontsize") && !text.contains("dpp"), "{text}");
    }
}

/// The lines that say how a module is to be loaded and called, without the names and numbers that are its own.
fn conventions(image: &[u8]) -> BTreeSet<String> {
    let text = run_tool("spirv-dis", &[], image).unwrap();
    let convention = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        match words[..] {
            ["OpMemoryModel" | "OpCapability" | "OpExtension", ..] | [";", "Version:", ..] => Some(words.join(" ")),
            ["OpEntryPoint", model, ..] => Some(model.into()),
            ["OpExecutionMode", _, ref mode @ ..] => Some(mode.join(" ")),
            ["OpDecorate", _, "LinkageAttributes", name, "Import"] if name.contains("amdgcn") => Some(name.into()),
            [_, "=", "OpFunctionParameter", ty] => ty.strip_prefix("%_ptr_")?.split('_').next().map(String::from),
            _ => None,
        }
    };
    text.lines().filter_map(convention).collect()
}

#[test]
fn conventions_are_those_of_clang() {
    let headers = root().join("emulator/tests/hip");
    let clang = llvm_tool("clang");
    let flags = "-x hip --offload-arch=amdgcnspirv --offload-device-only -nogpulib -nogpuinc -use-spirv-backend \
                 --no-gpu-bundle-output -fvisibility=default -DWAVE=64 -c -I";
    for (name, module, known) in examples() {
        if !["saxpy", "jacobi", "matmul", "particles_to_grid", "spmv"].contains(&name.as_str()) {
            continue;
        }
        let output = tempfile::NamedTempFile::new().unwrap();
        let arguments =
            Vec::from_iter(flags.split(' ').chain([headers.to_str().unwrap(), "-o", output.path().to_str().unwrap()]));
        run_tool(clang.to_str().unwrap(), &arguments, &std::fs::read(headers.join(format!("{name}.hip"))).unwrap())
            .unwrap();
        let theirs = conventions(&std::fs::read(output.path()).unwrap());
        // A mapping may use wave operations that the peer does not.
        let unmapped = crate::support::options(|options| options.without.push(wavefit::Pass::Map));
        let ours = conventions(compile(&module, TARGET, &unmapped, &known).unwrap().code_object());
        let own = Vec::from_iter(ours.difference(&theirs));
        assert!(own.is_empty() && ours.contains("CrossWorkgroup") && ours.len() > 10, "{name}: {own:?} of {ours:?}");
    }
}
