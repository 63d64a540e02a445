//! Fragments: the walk of their operations on every target, the instructions that they become, and their misuse.

use std::fmt::Write;

use wavefit::{Constant, Device, Kernel, Known, Module, Options, Resources, Scalar, Target};
use wavefit_ir::interpret::{Argument, Liberties, Observed, Reference, View};
use wavefit_ir::matrix::accumulator_of;
use wavefit_ir::op::Op;

use crate::support::{
    FAMILIES, compile, cpu, emulator, hardware, kernel, options, parse, require_snapshot_llvm, run_tool,
};

/// The walk's arrays have these sides, so that accesses are cut at their edges.
const SIDES: [usize; 2] = [27, 59];

/// The expression that applies an operation to `a` and `b`, of 16 x 64 elements, if it takes their type.
fn expression(op: Op, ty: Scalar) -> Vec<String> {
    let name = op.facts().name;
    match op {
        _ if !op.facts().class.admits(ty) => Vec::new(),
        Op::FragmentSplat => vec![format!("{name}(x[1, 2, 3], 32, 16)")],
        Op::FragmentLoad => vec![format!("{name}(x[1, -3, 5], 16, 64)"), format!("{name}(x[0, 8, 16], 16, 16)")],
        Op::FragmentStore => vec!["fragment_map(a, b, |row, column, a, b| select(row * 2 < column, a, b))".into()],
        Op::FragmentTranspose => vec![format!("{name}(a)")],
        Op::FragmentMma => Vec::from_iter(
            accumulator_of(ty)
                .map(|sum| format!("{name}(a, fragment_transpose(b), fragment_load(x[0, 1, 1], 16, 16) as {sum})")),
        ),
        _ => Vec::from([0, 1].map(|axis| format!("{name}(a, {axis})"))),
    }
}

/// A kernel that stores each expression, and their number.
fn walk_kernel(ty: Scalar) -> (Module, usize) {
    let on_fragments = Op::ALL.iter().filter(|op| op.is_on_fragments());
    let expressions = Vec::from_iter(on_fragments.flat_map(|&op| expression(op, ty)));
    let mut text = format!(
        "kernel walk(x: [{ty}; 2, h, w], y: mut [f64; count, h, w]) {{ parallel for lane in 0..64 block(64) {{
            if lane >= wave_size() {{ continue; }}
            let (a, b) = (fragment_load(x[0, 14, 0], 16, 64), fragment_load(x[1, 0, 0], 16, 64));"
    );
    for (number, expression) in expressions.iter().enumerate() {
        writeln!(text, "fragment_store(y[{number}, 0, 0], {expression} as f64);").unwrap();
    }
    (parse(&(text + "} }")), expressions.len())
}

/// Floats have fractions and both signs, so their sums are held to the documented bound.
fn inputs(ty: Scalar) -> Vec<u8> {
    let value = |place: usize| {
        let number = (place * place % 251) as f64 - 125.0;
        match ty {
            Scalar::Bool => Constant::from(number > 0.0),
            _ if ty.is_float() => Constant::from(number / 37.0).cast(ty),
            _ => Constant::from(number as i64).cast(ty),
        }
    };
    let values = (0..2 * SIDES[0] * SIDES[1]).map(value);
    values.flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes())).collect()
}

fn walk(devices: &[Device], types: &[Scalar], options: &Options) {
    for &ty in types {
        let (module, count) = walk_kernel(ty);
        let shapes = [2, count].map(|first| [first, SIDES[0], SIDES[1]]);
        let buffers = [inputs(ty), vec![0; 8 * count * SIDES[0] * SIDES[1]]];
        let views =
            [View::row_major(0, ty, &shapes[0]), View::row_major(1, Scalar::F64, &shapes[1])].map(Argument::Array);
        let liberties = Liberties { fuse: true, fast_math: false, flushes_factors: false, wave_size: Some(64) };
        let reference = Reference::new(&module, module.kernel("walk").unwrap(), &views, &buffers, liberties).unwrap();
        for device in devices {
            let (x, y) = (
                device.upload_bytes(ty, &buffers[0], &shapes[0]).unwrap(),
                device.zeros(Scalar::F64, &shapes[1]).unwrap(),
            );
            let ran =
                Kernel::new(device, &module, "walk", options).and_then(|walk| walk.launch(&[(&x).into(), (&y).into()]));
            let outcome = ran.map_err(|error| error.to_string());
            let observed =
                Observed { outcome, buffers: vec![buffers[0].clone(), y.to_bytes().unwrap()], printed: None };
            let coverage =
                reference.judge(observed).unwrap_or_else(|fault| panic!("{ty} on {}: {fault}", device.info().id));
            assert_eq!(coverage.unknown, 0, "{ty}");
        }
    }
}

fn factor_types() -> Vec<Scalar> {
    Scalar::ALL.iter().copied().filter(|&ty| accumulator_of(ty).is_some()).collect()
}

#[test]
fn every_operation_on_each_family() {
    walk(&FAMILIES.map(emulator), &factor_types(), &Options::default());
}

#[test]
fn every_operation_on_all_other_targets() {
    let others = Target::amd_gpus().map(|target| target.name()).filter(|name| !FAMILIES.contains(name));
    walk(&Vec::from_iter(others.map(emulator)), &[Scalar::F16], &Options::default());
}

#[test]
fn every_operation_with_64_lanes_on_rdna() {
    walk(&["gfx1100", "gfx1201"].map(emulator), &factor_types(), &options(|options| options.wave_size = Some(64)));
}

#[test]
fn every_operation_at_every_type() {
    walk(&[cpu(), emulator("gfx942")], Scalar::ALL, &options(|options| options.attributes = false));
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    walk(&[hardware()], &factor_types(), &Options::default());
}

#[test]
fn every_operation_assembles_for_nvidia_and_is_valid_spirv() {
    for ty in factor_types() {
        let (module, known) = (walk_kernel(ty).0, Known::new());
        for target in ["sm_75", "sm_80", "sm_90", "sm_120"] {
            let code = compile(&module, target, &Options::default(), &known).unwrap();
            run_tool("ptxas", &["--gpu-name", target, "--opt-level", "0", "--warning-as-error"], code.code_object())
                .unwrap_or_else(|errors| panic!("{ty} for {target}: {errors}"));
        }
        let code = compile(&module, "amdgcnspirv", &Options::default(), &known).unwrap();
        run_tool("spirv-val", &[], code.code_object()).unwrap_or_else(|errors| panic!("{ty}: {errors}"));
    }
}

/// A wave's product of two tiles, whose sum a loop carries.
fn tile_product(ty: Scalar, [rows, columns]: [u32; 2]) -> String {
    let sum = accumulator_of(ty).unwrap();
    format!(
        "kernel k(a: [{ty}; steps, {rows}, 64], b: [{ty}; steps, {columns}, 64], c: mut [{sum}; {rows}, {columns}]) {{
            parallel for lane in 0..wave_size() block(wave_size()) {{
                var sum = fragment_splat(0 as {sum}, {rows}, {columns});
                for step in 0..steps {{
                    let right = fragment_transpose(fragment_load(b[step, 0, 0], {columns}, 64));
                    sum = fragment_mma(fragment_load(a[step, 0, 0], {rows}, 64), right, sum);
                }}
                fragment_store(c[0, 0], sum);
            }}
        }}"
    )
}

#[test]
fn instructions_and_registers() {
    require_snapshot_llvm();
    let mut table = format!("{:9}{:11}{:60}count SGPRs VGPRs AGPRs spills\n", "target", "type", "instruction");
    for target in ["gfx1030", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250", "sm_75", "sm_90", "sm_120"]
    {
        for ty in factor_types() {
            let code = compile(
                &parse(&tile_product(ty, [16, 32])),
                target,
                &Options::default(),
                &Known::new().size("steps", 9),
            );
            let task = code.unwrap().tasks().next().unwrap().0.clone();
            let assembly = task.assembly().unwrap();
            let words = assembly.split_whitespace();
            let found = Vec::from_iter(
                words.filter(|word| ["v_mfma", "v_wmma", "mma."].iter().any(|own| word.starts_with(own))),
            );
            write!(table, "{target:9}{:11}{:60}{:5}", ty.name(), found.first().unwrap_or(&"none"), found.len())
                .unwrap();
            if let Ok(Resources { sgprs, vgprs, agprs, spills, .. }) = task.resources() {
                write!(table, "{sgprs:6}{vgprs:6}{agprs:6}{spills:7}").unwrap();
            }
            table.push('\n');
        }
    }
    insta::assert_snapshot!(table);
}

#[test]
fn a_sum_too_large_for_the_vgprs_has_agprs() {
    let (device, text) = (emulator("gfx942"), tile_product(Scalar::BF16, [128, 128]));
    let code = compile(&parse(&text), "gfx942", &Options::default(), &Known::new().size("steps", 2)).unwrap();
    let Resources { vgprs, agprs, waves_per_simd, .. } = code.tasks().next().unwrap().0.resources().unwrap();
    assert!(agprs >= 192 && vgprs > agprs && waves_per_simd == 1, "{vgprs} {agprs} {waves_per_simd}");

    let twos = [0x00, 0x40].repeat(2 * 128 * 64);
    let (a, c) = (
        device.upload_bytes(Scalar::BF16, &twos, &[2, 128, 64]).unwrap(),
        device.zeros(Scalar::F32, &[128, 128]).unwrap(),
    );
    kernel(&device, &text, &Options::default()).launch(&[(&a).into(), (&a).into(), (&c).into()]).unwrap();
    assert_eq!(c.to_vec::<f32>().unwrap(), vec![2.0 * 2.0 * 128.0; 128 * 128]);
}

#[test]
fn a_wave_that_skips_a_product_keeps_its_sum() {
    let text = "kernel k(x: [f16; 16, 16], y: mut [f32; 4, 16, 16]) { parallel for t in 0..128 block(128) {
        let (a, wave) = (fragment_load(x[0, 0], 16, 16), t / wave_size());
        var sum = fragment_load(y[wave, 0, 0], 16, 16) + 1.0;
        if wave == 1 { sum = fragment_mma(a, a, sum); }
        fragment_store(y[wave, 0, 0], sum * 2.0);
    } }";
    for device in ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"].map(emulator) {
        let x = device.upload_bytes(Scalar::F16, &[0x00, 0x3c].repeat(256), &[16, 16]).unwrap();
        let y = device.zeros(Scalar::F32, &[4, 16, 16]).unwrap();
        kernel(&device, text, &Options::default()).launch(&[(&x).into(), (&y).into()]).unwrap();
        assert_eq!(y.to_vec::<f32>().unwrap()[..512], [[2.0; 256], [34.0; 256]].concat(), "{}", device.info().id);
    }
}

#[test]
fn misuse_is_an_error_with_its_place() {
    let mut errors = String::new();
    for body in [
        "let f = fragment_splat(0.0, 24, 16);",
        "let f = fragment_splat(0.0, 512, 16);",
        "let f = fragment_splat(0.0, 256, 256);",
        "let f = fragment_splat(0.0, n, 16);",
        "let f = fragment_load(v[0], 16, 16);",
        "var p: [f32; 16, 16]; let f = fragment_load(p[0, 0], 16, 16);",
        "fragment_store(x[0, 0], a);",
        "fragment_store(y[0, 0], a);",
        "fragment_store(y[0, 0], 1.0);",
        "y[0, 0] = c;",
        "let f = fragment_mma(a, fragment_splat(0f16, 32, 16), c);",
        "let f = fragment_mma(a, c, c);",
        "let f = fragment_mma(a, a, a);",
        "let f = fragment_mma(a as u8, a as u8, c);",
        "let f = fragment_mma(fragment_sum(a, 0), a, fragment_sum(c, 0));",
        "let f = fragment_sum(c, 2);",
        "let f = fragment_max(a as f8e4m3, 1);",
        "let f = c + fragment_splat(0.0, 32, 16);",
        "let f = c + a;",
        "let f = wave_sum(c);",
        "if c > 0.0 { }",
        "print(\"{}\", c);",
        "var f = c; f = fragment_sum(c, 1);",
        "let f = fragment_map(c, |x| x);",
        "let f = fragment_map(c);",
        "let f = fragment_map(1.0, |r, k, x| x);",
        "let f = fragment_map(c, |r, k, x| c);",
        "let f = fragment_map(c, |r, k, x| { y[r, k] = x; x });",
        "var s = 0.0; let f = fragment_map(c, |r, k, x| { s += x; x });",
        "var p: [f32; 16]; let f = fragment_map(c, |r, k, x| p[r]);",
        "let f = fragment_map(c, |r, k, x| { if x > 0.0 { continue; } x });",
        "let f = fragment_map(c, |r, k, x| wave_sum(x));",
        "let f = fragment_map(c, |r, k, x| noisy(x));",
        "let f = fragment_map(c, |r, k, x| fragment_map(c, |r, k, y| y));",
        "let f = |x| x;",
        "} fragment_store(y[0, 0], fragment_splat(0.0, 16, 16)); {",
        "} } kernel other(f: fragment[f32; 16, 16]) { {",
        "} } const W: i64 = wave_size(); kernel other() { {",
        "} parallel for i in 0..64 block(n) {",
    ] {
        let text = format!(
            "fn noisy(x: f32) -> f32 {{ print(\"{{}}\", x); return x; }}
kernel k(x: [f16; n, n], v: [f32; n], y: mut [f32; n, n]) {{ parallel for i in 0..64 block(64) {{
let (a, c) = (fragment_load(x[0, 0], 16, 16), fragment_splat(0.0, 16, 16));
{body}
}} }}"
        );
        let compiled = Module::parse("test.wf", &text).map_err(wavefit::Error::from).and_then(|module| {
            wavefit::compile(&module, "k", "gfx942".parse().unwrap(), &Options::default(), &Known::new())
        });
        writeln!(errors, "{body}\n    {}", compiled.expect_err(body)).unwrap();
    }
    insta::assert_snapshot!(errors);
}

#[test]
fn a_value_that_differs_between_lanes_is_found_by_verifying() {
    let text = "kernel k(y: mut [f32; 16, 16]) { parallel for i in 0..64 block(64) {
        fragment_store(y[0, 0], fragment_splat(1.0, 16, 16) * i as f32);
    } }";
    let (device, module) = (emulator("gfx942"), parse(text));
    let (views, y) = ([Argument::Array(View::row_major(0, Scalar::F32, &[16, 16]))], vec![0; 1024]);
    let liberties = Options::default().liberties(device.info().target);
    let error = Reference::new(&module, module.kernel("k").unwrap(), &views, &[y], liberties).err().unwrap();
    assert!(
        error.to_string().starts_with("test.wf:2:") && error.to_string().contains("differs between the lanes"),
        "{error}"
    );
}

#[test]
fn a_block_follows_from_the_wave_and_from_pinned_arguments() {
    let text = "kernel k(waves: i64, y: mut [i64; 1]) {
        parallel for i in 0..waves * wave_size() block(waves * wave_size()) { atomic_max(y[0], block_sum(1)); }
    }";
    let pinned = options(|options| options.pinned = vec![("waves".into(), 3i64.into())]);
    for (device, threads) in [(emulator("gfx942"), 192), (emulator("gfx1100"), 96), (cpu(), 96)] {
        let y = device.zeros(Scalar::I64, &[1]).unwrap();
        kernel(&device, text, &pinned).launch(&[3i64.into(), (&y).into()]).unwrap();
        assert_eq!(y.to_vec::<i64>().unwrap(), [threads]);
    }
    let error = compile(&parse(text), "amdgcnspirv", &pinned, &Known::new()).unwrap_err().to_string();
    assert!(error.contains("only the device knows it"), "{error}");
}
