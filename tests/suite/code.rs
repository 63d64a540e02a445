//! The code that comes out: its shape, its registers and its instructions.

use std::fmt::Write;
use std::process::Command;

use wavefit::{CompileError, Error, KernelErrorKind, Known, Options, Pass, Resources, Shape, Target};
use wavefit_amdgpu::CodeObject;
use wavefit_compiler::Program;

use crate::support::{compile, example, examples, llvm_tool, options, parse, require_snapshot_llvm};

fn saxpy(target: &str, options: &Options) -> wavefit::TaskCode {
    compile(&example("saxpy"), target, options, &Known::new().size("n", 1 << 20))
        .unwrap()
        .tasks()
        .next()
        .unwrap()
        .0
        .clone()
}

#[test]
fn resources_of_the_examples() {
    require_snapshot_llvm();
    for target in ["gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1250"] {
        let mut table = format!("{:22} {:6} SGPRs  user VGPRs   LDS instructions\n", "task", "shape");
        for (name, module, known) in examples() {
            for (task, _) in compile(&module, target, &Options::default(), &known).unwrap().tasks() {
                let Resources { sgprs, user_sgprs, vgprs, lds_bytes, spills, scratch_bytes, .. } =
                    task.resources().unwrap();
                assert_eq!((spills, scratch_bytes), (0, 0), "{name} on {target}");
                let instructions = task.instruction_count().unwrap();
                writeln!(
                    table,
                    "{:22} {:6} {sgprs:5} {user_sgprs:5} {vgprs:5} {lds_bytes:5} {instructions:12}",
                    task.symbol(),
                    task.shape()
                )
                .unwrap();
            }
        }
        insta::assert_snapshot!(format!("resources_{target}"), table);
    }
}

#[test]
fn saxpy_in_three_shapes_with_and_without_the_attributes() {
    require_snapshot_llvm();
    let mut text = String::new();
    for (shape, attributes) in
        [Shape::Loop, Shape::Guard, Shape::Exact].into_iter().flat_map(|shape| [(shape, false), (shape, true)])
    {
        let code = saxpy(
            "gfx942",
            &options(|options| (options.shape, options.attributes, options.width) = (shape, attributes, 1)),
        );
        let Resources { sgprs, user_sgprs, kernarg_bytes, .. } = code.resources().unwrap();
        assert_eq!(code.shape(), shape);
        let state = if attributes { "with" } else { "without" };
        writeln!(
            text,
            "; {shape}, {state} the attributes: {sgprs} SGPRs, {user_sgprs} user, {kernarg_bytes} kernarg bytes"
        )
        .unwrap();
        writeln!(text, "{}", code.assembly().unwrap()).unwrap();
    }
    insta::assert_snapshot!(text);
}

#[test]
fn exact_saxpy_is_lean() {
    // The last number is of the instructions that the hardware needs at every kernel's entry.
    for (target, most, entry) in [("gfx942", 12, 0), ("gfx1250", 15, 2)] {
        let code = saxpy(target, &options(|options| options.width = 1));
        let assembly = code.assembly().unwrap();
        assert!(
            code.instruction_count().unwrap() - entry <= most
                && !assembly.contains("branch")
                && !assembly.contains("exec"),
            "{assembly}"
        );
        assert_eq!((code.resources().unwrap().user_sgprs, code.resources().unwrap().kernarg_bytes), (2, 20));
    }
}

#[test]
fn attributes_follow_what_a_task_uses() {
    let absent = |kernel: &str, known: Known| {
        let ir = compile(&example(kernel), "gfx942", &Options::default(), &known).unwrap().llvm_ir().unwrap();
        let attributes = ir
            .lines()
            .find(|line| line.starts_with("attributes") && line.contains("amdgpu-flat-work-group-size"))
            .unwrap();
        let all = [
            "queue-ptr",
            "dispatch-id",
            "completion-action",
            "multigrid-sync-arg",
            "heap-ptr",
            "default-queue",
            "hostcall-ptr",
            "lds-kernel-id",
        ];
        let ids = [
            "dispatch-ptr",
            "implicitarg-ptr",
            "flat-scratch-init",
            "workitem-id-x",
            "workitem-id-y",
            "workitem-id-z",
            "workgroup-id-x",
            "workgroup-id-y",
            "workgroup-id-z",
        ];
        all.into_iter()
            .chain(ids)
            .filter(|input| !attributes.contains(&format!("\"amdgpu-no-{input}\"")))
            .collect::<Vec<_>>()
    };
    assert_eq!(absent("saxpy", Known::new()), ["workitem-id-x", "workgroup-id-x"]);
    assert_eq!(absent("matmul", Known::new()), ["workitem-id-x", "workitem-id-y", "workgroup-id-x", "workgroup-id-y"]);
}

#[test]
fn arguments_keep_their_names_and_unused_ones_are_dropped() {
    let module = parse(
        "kernel k(a: f32, idle: f64, b: u8, x: mut [f32; n], spare: [f32; m]) { parallel for i in 0..n { x[i] = a * (b as i64 + m) as f32; } }",
    );
    let names = |n: usize| {
        let code = compile(
            &module,
            "gfx942",
            &options(|options| options.without = vec![Pass::Hoist]),
            &Known::new().size("n", n).size("m", 1),
        )
        .unwrap();
        let object = CodeObject::parse(code.code_object()).unwrap();
        assert_eq!(object.version, 5);
        object.kernels[0].arguments.iter().map(|argument| argument.name.clone().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(names(1024), ["x", "a", "m", "b"]);
    assert_eq!(names(1025), ["x", "a", "m", "n", "b"]);
}

#[test]
fn several_axes_need_no_division() {
    let module = parse(
        "kernel k(x: mut [i64; a, b, c]) { parallel for (i, j, k) in (0..a, 0..b, 0..c) { x[i, j, k] = i + j + k; } }",
    );
    for known in [Known::new(), Known::new().size("a", 7).size("b", 9).size("c", 100)] {
        let ir = compile(&module, "gfx942", &Options::default(), &known).unwrap().llvm_ir().unwrap();
        assert!(ir.contains("store ") && !ir.contains("div ") && !ir.contains("rem "), "{ir}");
    }
}

#[test]
fn shapes_follow_the_sizes_that_are_known() {
    let shapes = |kernel: &str, known: Known| {
        let code = compile(&example(kernel), "gfx942", &Options::default(), &known).unwrap();
        code.tasks().map(|(task, grid)| (task.shape(), grid.is_some())).collect::<Vec<_>>()
    };
    assert_eq!(shapes("fill_exact", Known::new()), [(Shape::Exact, true)]);
    assert_eq!(shapes("saxpy", Known::new()), [(Shape::Loop, false)]);
    assert_eq!(shapes("saxpy", Known::new().size("n", 1001)), [(Shape::Exact, true)]);
    assert_eq!(shapes("saxpy", Known::new().size("n", 4097)), [(Shape::Guard, true)]);
    assert_eq!(shapes("saxpy", Known::new().size("n", 1 << 40)), [(Shape::Loop, true)]);
    assert_eq!(shapes("saxpy", Known::new().size("n", 0)), []);
}

#[test]
fn target_ids_reach_the_code_object() {
    for (id, version) in [("gfx90a:sramecc+:xnack-", 5), ("gfx942:xnack+", 5), ("gfx1100", 5), ("gfx11-generic", 6)] {
        let object = CodeObject::parse(saxpy(id, &Options::default()).code_object()).unwrap();
        assert_eq!((object.target.into(), object.version), (id.parse::<Target>().unwrap(), version));
    }
}

#[test]
fn hardware_converts_8_bit_floats_only_in_its_own_encoding() {
    let uses_hardware = |target: &str, ty: &str| {
        let module = parse(&format!(
            "kernel k(x: [f32; 64], y: mut [{ty}; 64]) {{ parallel for i in 0..64 {{ y[i] = x[i] as {ty}; }} }}"
        ));
        compile(&module, target, &Options::default(), &Known::new())
            .unwrap()
            .tasks()
            .next()
            .unwrap()
            .0
            .assembly()
            .unwrap()
            .contains("v_cvt_pk_")
    };
    for (target, ocp, fnuz) in [
        ("gfx90a", false, false),
        ("gfx942", false, true),
        ("gfx950", true, false),
        ("gfx1201", true, false),
        ("gfx9-4-generic", false, false),
    ] {
        assert_eq!(
            ["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"].map(|ty| uses_hardware(target, ty)),
            [ocp, ocp, fnuz, fnuz],
            "{target}"
        );
    }
}

#[test]
fn what_a_target_cannot_do_is_an_error() {
    let error = |target: &str, options: &Options, body: &str| {
        let module = parse(&format!("kernel k(x: mut [f32; n]) {{ parallel for i in 0..n block(96) {{ {body} }} }}"));
        compile(&module, target, options, &Known::new()).err()
    };
    let (plain, wide) = (Options::default(), options(|options| options.wave_size = Some(64)));
    assert!(matches!(error("gfx1250", &wide, ""), Some(Error::Compile(CompileError::WaveSize { .. }))));
    let splat = "shared s: [f32; 16, 16]; fragment_store(s[0, 0], fragment_splat(1.0, 16, 16));";
    assert!(error("gfx1100", &plain, splat).is_none());
    assert!(error("gfx942", &plain, "x[i] = wave_sum(x[i]);").is_none());
    assert!(
        matches!(error("gfx942", &plain, splat), Some(Error::Kernel(error)) if matches!(error.kind(), KernelErrorKind::PartialWave { .. }))
    );
}

#[test]
fn compiling_twice_gives_the_same_bytes() {
    for (_, module, known) in examples() {
        let uncached = options(|options| options.cache = false);
        let [first, second] = [(); 2].map(|()| compile(&module, "gfx1100", &uncached, &known).unwrap());
        assert_eq!(first.code_object(), second.code_object());
    }
}

#[test]
fn linking_in_process_gives_what_lld_does() {
    let folder = tempfile::tempdir().unwrap();
    let (object, linked) = (folder.path().join("k.o"), folder.path().join("k.hsaco"));
    let with_tables =
        parse("kernel k(x: mut [f32; n]) { parallel for i in 0..n { x[i] = tan(x[i]) + erf(x[i] as f64) as f32; } }");
    for module in [example("select_and_scale"), example("matmul"), with_tables] {
        for target in ["gfx942", "gfx1100", "gfx12-generic"] {
            let program =
                Program::new(&module, module.kernels().next().unwrap(), target.parse().unwrap(), &Options::default())
                    .unwrap();
            let unknown = vec![None; program.plan().signature.parameters.len() + program.plan().signature.sizes.len()];
            let choices = wavefit_runtime::predict(program.plan(), &unknown).unwrap();
            let compiled = program.compile(&[(choices[0].task, choices[0].variant)]).unwrap();
            std::fs::write(&object, &compiled.entries[0].relocatable).unwrap();
            assert!(
                Command::new(llvm_tool("ld.lld"))
                    .args(["-shared", "-O0", "-o"])
                    .args([&linked, &object])
                    .status()
                    .expect("this test needs ld.lld")
                    .success()
            );

            let [ours, theirs] =
                [compiled.image, std::fs::read(&linked).unwrap()].map(|image| CodeObject::parse(&image).unwrap());
            assert_eq!((ours.target, &ours.kernels), (theirs.target, &theirs.kernels));
            // The ELF header says where the sections' own headers are, which no loader reads.
            let loaded = |object: &CodeObject| {
                Vec::from_iter(object.segments.iter().map(|segment| {
                    (segment.address, segment.size, segment.bytes[if segment.address == 0 { 64 } else { 0 }..].to_vec())
                }))
            };
            assert!(loaded(&ours) == loaded(&theirs), "{target}");
        }
    }
}
