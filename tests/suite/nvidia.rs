//! PTX, with no GPU: NVIDIA's own assembler takes it, and snapshots hold it.

use wavefit::{Known, Options, Target};

use crate::support::{
    LANGUAGE_FILES, compile, example, examples, language_file, options, parse, require_snapshot_llvm, run_tool,
};

#[track_caller]
fn assemble(code: &wavefit::Code, target: &str, what: &str) {
    let arguments = ["--gpu-name", target, "--opt-level", "0", "--warning-as-error"];
    run_tool("ptxas", &arguments, code.code_object()).unwrap_or_else(|errors| panic!("{what} for {target}: {errors}"));
}

#[test]
fn the_examples_assemble_and_keep_their_ptx() {
    require_snapshot_llvm();
    for (name, module, known) in examples() {
        let code = compile(&module, "sm_90", &options(|options| options.fast_math = true), &known).unwrap();
        assemble(&code, "sm_90", &name);
        assemble(
            &compile(&module, "sm_90", &options(|options| options.checked = true), &Known::new()).unwrap(),
            "sm_90",
            &name,
        );
        if ["saxpy", "dot", "jacobi", "select_and_scale"].contains(&name.as_str()) {
            insta::assert_snapshot!(name, String::from_iter(code.tasks().map(|(task, _)| task.assembly().unwrap())));
        }
    }
}

#[test]
fn every_operation_assembles() {
    for (ty, module, known) in crate::ops::kernels() {
        for (target, fast_math) in [("sm_70", false), ("sm_90", true), ("sm_120", false)] {
            assemble(
                &compile(&module, target, &options(|options| options.fast_math = fast_math), &known).unwrap(),
                target,
                ty.name(),
            );
        }
    }
}

#[test]
fn the_language_assembles() {
    for (_, module) in LANGUAGE_FILES.iter().map(language_file) {
        for name in module.kernels() {
            let code = wavefit::compile(&module, name, "sm_80".parse().unwrap(), &Options::default(), &Known::new());
            assemble(&code.unwrap(), "sm_80", name);
        }
    }
}

#[test]
fn wide_additions_assemble() {
    for length in [2, 3, 9, 16] {
        let module = parse(&format!(
            "kernel k(at: [i64; n], y: mut [f32; m]) {{
                parallel for i in 0..n {{ for k in 0..{length} {{ atomic_add(y[at[i] + k], 1.0); }} }} }}"
        ));
        let options = options(|options| options.without.push(wavefit::Pass::Map));
        let code = compile(&module, "sm_90", &options, &Known::new().size("n", 1 << 20).size("m", 1 << 20)).unwrap();
        assert!(String::from_utf8_lossy(code.code_object()).contains("red.global.add.v2.f32"), "{length}");
        assemble(&code, "sm_90", "wide additions");
    }
}

#[test]
fn names_outside_ascii_assemble() {
    let module = parse(
        "kernel größe(ä: mut [f32; n]) { parallel for i in 0..n block(64) { shared ü: [f32; 64];
            ü[thread_id(0)] = ä[i]; barrier(); ä[i] = ü[63 - thread_id(0)];
        } }",
    );
    assemble(&compile(&module, "sm_90", &Options::default(), &Known::new()).unwrap(), "sm_90", "größe");
}

#[test]
fn every_architecture_assembles_tasks_that_share_a_library_table() {
    let module = parse(
        "kernel k(x: mut [f64; n]) { parallel for i in 0..n { x[i] = sin(x[i]); } parallel for i in 0..n { x[i] = cos(x[i]); } }",
    );
    for target in Target::nvidia_gpus().map(|target| target.name()) {
        assemble(&compile(&module, target, &Options::default(), &Known::new()).unwrap(), target, "two tasks");
    }
}

#[test]
fn short_loops_and_those_with_barriers_are_unrolled() {
    let ptx = |name: &str| {
        let (_, module, known) = examples().into_iter().find(|example| example.0 == name).unwrap();
        String::from_utf8(compile(&module, "sm_90", &Options::default(), &known).unwrap().code_object().into()).unwrap()
    };
    assert!(!ptx("rigid_step").contains(".local"));
    assert_eq!(ptx("matmul").matches("bar.sync").count(), 2 * (4 + 1));
}

#[test]
fn the_early_loads_of_an_unrolled_loop_stay_early_at_every_type() {
    for ty in ["bool", "u8", "i16", "f16", "bf16", "f8e4m3", "i32", "f32", "i64", "f64"] {
        let module = parse(&format!(
            "kernel k(x: [{ty}; n], y: mut [f32; 64]) {{ parallel for i in 0..64 block(64) {{
                for chunk in 0..n / 64 {{ let own = x[chunk * 64 + i] as f32; y[i] += block_sum(own); }}
            }} }}"
        ));
        let code = compile(&module, "sm_70", &Options::default(), &Known::new().size("n", 4096)).unwrap();
        assemble(&code, "sm_70", ty);
        let ptx = code.tasks().next().unwrap().0.assembly().unwrap();
        let early = ptx.split("bar.sync").find(|between| between.contains("shfl.sync")).unwrap();
        let counts = ["ld.global.b", "ld.global.nc", "shfl.sync"].map(|name| early.matches(name).count());
        // The fifth load is of `y`.
        assert_eq!(counts, [4 + 1, 0, 4 * 5], "{ty}");
    }
}

#[test]
fn a_table_has_copies_only_where_blocks_loop() {
    for (length, bytes) in [(1 << 20, 1024), (1 << 28, 16_384)] {
        let code =
            compile(&example("histogram"), "sm_90", &Options::default(), &Known::new().size("n", length)).unwrap();
        assemble(&code, "sm_90", "histogram");
        let ptx = code.tasks().next().unwrap().0.assembly().unwrap();
        assert!(
            ptx.lines().any(|line| line.contains(".shared .align") && line.ends_with(&format!("[{bytes}];"))),
            "{ptx}"
        );
    }
}

#[test]
fn an_access_is_wide_only_where_it_is_aligned() {
    let is_wide = |kernel: &wavefit::Module, known: Known| {
        let unmapped = crate::support::options(|options| options.without.push(wavefit::Pass::Map));
        let code = compile(kernel, "sm_90", &unmapped, &known).unwrap();
        let task = code.tasks().next().unwrap().0;
        assert_eq!(task.width(), 4);
        task.assembly().unwrap().contains(".v4.")
    };
    let rows = parse("kernel k(x: mut [f32; h, w]) { parallel for (i, j) in (0..h, 0..w) { x[i, j] *= 2; } }");
    let shape = |h, w| Known::new().size("h", h).size("w", w);
    assert!(is_wide(&rows, shape(100, 1000)) && !is_wide(&rows, shape(100, 1001)));
    assert!(!is_wide(&example("jacobi"), shape(1024, 1024)));
}
