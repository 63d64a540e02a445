//! Walks the op table: every operation, at every type that it takes, is compiled for every target, run on the
//! emulator at edge values, and held against the interpreter.

use std::fmt::Write;

use wavefit::{Constant, Device, Grain, Kernel, Known, Module, Options, Scalar, Target};
use wavefit_ir::interpret::{Argument, Interpreter, View};
use wavefit_ir::op::{Effect, Op, Operand, Outcome, Syntax};

use crate::support::{FAMILIES, cpu, emulator, hardware, options, parse};

const BLOCK: usize = 128;

/// One result of a kernel: the operation, its type, and the statements that leave it in `result`.
struct Row {
    op: Op,
    ty: Scalar,
    code: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// Every lane has its own operands.
    Divergent,
    /// A block is one thread, so LLVM selects scalar instructions where it can.
    Uniform,
    /// The arrays are fine-grained, so atomics take their other form.
    Fine,
}

fn edge_values(ty: Scalar) -> Vec<Constant> {
    let bits = |bits: u64| Constant::from_bits(ty, bits);
    let sign = 1u64 << (ty.bits() - 1);
    if ty.bits() <= 8 {
        return (0..1 << ty.bits()).map(bits).collect();
    }
    if ty.is_integer() {
        // The last four are just past ties of `bf16` and `f32`, which a second rounding would get wrong.
        let ties = [0x0101_0001, 0x0100_0001, 0x1010_0000_0000_0001, 0x1000_0010_0000_0001];
        let small = [0, 1, 2, 3, 7, 31, 32, 63, 64, 255, 65_519, sign - 1, 0x1234_5678_9abc_def1];
        return small.into_iter().chain(ties).flat_map(|value| [value, !value]).map(bits).collect();
    }
    let past_ties =
        [1.0 + 2f64.powi(-11) + 2f64.powi(-40), 1.0 + 2f64.powi(-8) + 2f64.powi(-40), 1.0625 + 2f64.powi(-40)];
    let plain = [
        0.0,
        1e-3,
        0.1,
        0.5,
        1.0,
        1.5,
        2.5,
        3.0,
        10.3,
        255.5,
        465.0,
        65_520.0,
        3e9,
        1e19,
        1e30,
        f64::INFINITY,
        f64::NAN,
    ];
    let infinity = Constant::from(f64::INFINITY).cast(ty).bits();
    let least_normal = 1 << infinity.trailing_zeros();
    let magnitudes = plain.into_iter().chain(past_ties).map(|value| Constant::from(value).cast(ty).bits());
    magnitudes
        .chain([1, least_normal - 1, least_normal, infinity - 1])
        .flat_map(|value| [value, value | sign])
        .map(bits)
        .collect()
}

/// The error that OpenCL allows, in units in the last place.
fn allowed_error(op: Op) -> u64 {
    match op {
        Op::Rsqrt | Op::Cbrt | Op::Log1p => 2,
        Op::Exp | Op::Exp2 | Op::Expm1 | Op::Log | Op::Log2 | Op::Log10 => 3,
        Op::Sin | Op::Cos | Op::Asin | Op::Acos | Op::Sinh | Op::Cosh | Op::Hypot => 4,
        Op::Tan | Op::Atan | Op::Tanh => 5,
        Op::Atan2 => 6,
        Op::Pow | Op::Erf => 16,
        _ => 0,
    }
}

fn agrees(op: Op, got: Constant, expected: Constant) -> bool {
    let (a, b, ty) = (got.to_f64(), expected.to_f64(), got.ty());
    let either_zero = a == b && ["min", "max", "clamp"].iter().any(|part| op.spelling().contains(part));
    let is_close =
        a.is_sign_negative() == b.is_sign_negative() && got.bits().abs_diff(expected.bits()) <= allowed_error(op);
    // The 8-bit floats must have the same NaN everywhere.
    got == expected
        || (ty.is_float()
            && if a.is_nan() || b.is_nan() {
                a.is_nan() && b.is_nan() && ty.bits() > 8
            } else {
                is_close || either_zero
            })
}

/// Whether fast math may give `got` for `expected`, though the two do not agree.
fn is_near_enough(op: Op, operands: &[Constant], got: Constant, expected: Constant) -> bool {
    let is_flushable =
        |value: &Constant| matches!(value.ty(), Scalar::F32 | Scalar::BF16) && (value.to_f64() as f32).is_subnormal();
    if operands.iter().chain([&expected]).any(is_flushable) {
        return true;
    }
    let (a, b) = (got.to_f64(), expected.to_f64());
    let is_zero = |value: &Constant| value.ty().is_float() && value.to_f64() == 0.0;
    let is_moderate = |value: &Constant| {
        let magnitude = value.to_f64().abs();
        magnitude == 0.0 || !magnitude.is_finite() || (5e-4..=256.0).contains(&magnitude)
    };
    let epsilon = || Constant::from_bits(got.ty(), Constant::from(1.0).cast(got.ty()).bits() + 1).to_f64() - 1.0;
    let is_within = |units: f64, scale: f64| {
        !operands.iter().all(is_moderate) || (a - b).abs() <= units * epsilon() * scale.max(b.abs())
    };
    // The sign of a zero is open, also where it decides the sign of the result.
    let takes_sign = matches!(op, Op::Div | Op::Rsqrt | Op::Pow | Op::Atan2 | Op::Copysign);
    let narrow_units = |units: f64| if got.ty().bits() <= 16 { 2.0 } else { units };
    got.ty().is_float()
        && (a == b
            || takes_sign && operands.iter().any(is_zero)
            || match op {
                Op::Div | Op::Sqrt | Op::Rsqrt => is_within(narrow_units(4.0), 0.0),
                // A quotient that is off by a unit may leave the remainder off by the divisor.
                Op::Rem => is_within(1.0, operands[1].to_f64().abs() / epsilon()),
                // The error of these is absolute, and for an angle it grows with the angle.
                Op::Sin | Op::Cos | Op::Log | Op::Log2 | Op::Log10 => {
                    is_within(narrow_units(8.0), operands[0].to_f64().abs().clamp(1.0, 256.0))
                }
                _ => allowed_error(op) > 0 && is_within(narrow_units(256.0), 0.0),
            })
}

/// Those on fragments have a walk of their own.
fn scalar_ops() -> impl Iterator<Item = &'static Op> {
    Op::ALL.iter().filter(|op| !op.is_on_fragments())
}

fn rows(op: Op, ty: Scalar) -> Vec<Row> {
    let facts = op.facts();
    let row = |result: Scalar, code: String| Row { op, ty: result, code };
    let value = |result: Scalar, text: String| row(result, format!("let result = {text};"));
    // Sums may be taken in any order, so theirs are of numbers that every order adds exactly.
    let first =
        if matches!(op, Op::BlockSum | Op::WaveSum | Op::BlockScanAdd) && ty.is_float() { "small" } else { "a" };
    let mut generic = [first, "b", "c"].into_iter().skip(facts.effect.has_place().into());
    let operand = |rule: &Operand| match rule {
        Operand::T => generic.next().unwrap(),
        Operand::Bool => "flag",
        Operand::Count if facts.effect == Effect::Id => "0",
        Operand::Count => "count",
        Operand::Immediate | Operand::Fragment | Operand::Several => panic!("`{}` is no op on scalars", facts.name),
    };
    let operands: Vec<_> = facts.operands.iter().map(operand).collect();
    let call = |place: &[&str]| format!("{}({})", facts.name, [place, &operands].concat().join(", "));
    let result = if facts.result == Outcome::Bits { ty.unsigned() } else { facts.result.fixed().unwrap_or(ty) };
    match (op, facts.syntax) {
        (Op::Cast, _) => {
            Scalar::ALL.iter().filter(|&&to| to != Scalar::Bool).map(|&to| value(to, format!("a as {to}"))).collect()
        }
        (Op::FromBits, _) => Scalar::ALL
            .iter()
            .filter(|to| to.is_float() && to.unsigned() == ty)
            .map(|&to| value(to, format!("{to}_from_bits(a)")))
            .collect(),
        (Op::Load, _) => {
            vec![row(ty, format!("var own: [{ty}; 40]; own[i % 40] = a; let result = own[(i + (flag as i64)) % 40];"))]
        }
        (Op::Store, _) => vec![row(ty, "tile[t] = a; barrier(); let result = tile[BLOCK - 1 - t]; barrier();".into())],
        _ if facts.effect.is_atomic() => ["cells[i]", "tile[t]"]
            .into_iter()
            .flat_map(|place| {
                let (start, call) = (format!("atomic_store({place}, a);"), call(&[place]));
                let old = (facts.result == Outcome::T).then(|| row(ty, format!("{start} let result = {call};")));
                old.into_iter().chain([row(ty, format!("{start} {call}; let result = atomic_load({place});"))])
            })
            .collect(),
        _ if facts.result == Outcome::Nothing => vec![row(ty, format!("{}; let result = a;", call(&[])))],
        (_, Syntax::Infix(symbol)) => vec![value(result, operands.join(&format!(" {symbol} ")))],
        (_, Syntax::Prefix(symbol)) => vec![value(result, format!("{symbol}a"))],
        _ => vec![value(result, call(&[]))],
    }
}

fn source(ty: Scalar, rows: &[Row], block: usize) -> String {
    let mut text = format!(
        "const BLOCK: i64 = {block};
        kernel walk(inputs: [{ty}; 3, n], cells: mut [{ty}; n], out: mut [u64; {}, n]) {{
            parallel for i in 0..n block(BLOCK) {{
                shared tile: [{ty}; BLOCK];
                let (a, b, c, t) = (inputs[0, i], inputs[1, i], inputs[2, i], thread_id(0));
                let (count, flag) = ((i * 7 - 300) as i16, i % 3 == 0 && i < 700 || i >= 896);
                let small = {};\n",
        rows.len(),
        if ty.is_float() { format!("(i % 3 - 1) as {ty}") } else { "a".into() },
    );
    for (number, row) in rows.iter().enumerate() {
        let bits = if row.ty.is_float() { "to_bits(result)" } else { "result" };
        writeln!(text, "{{ {} out[{number}, i] = {bits} as u64; }}", row.code).unwrap();
    }
    text + "} }"
}

/// The kernel for one type, its inputs, and what the interpreter makes of them.
struct Case {
    ty: Scalar,
    rows: Vec<Row>,
    module: Module,
    inputs: Vec<Constant>,
    expected: Vec<u8>,
}

fn bytes(values: &[Constant]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(value.ty().bytes())).collect()
}

impl Case {
    fn new(ty: Scalar, mode: Mode, wave_size: u32) -> Option<Case> {
        let applies = |op: &&Op| {
            op.facts().class.admits(ty)
                && match mode {
                    Mode::Divergent => true,
                    // These two are dropped before any back end. With their rows, gfx1250's `f64` kernel meets the
                    // missing wait of docs/llvm.md, which has no cure.
                    Mode::Uniform => op.effect() != Effect::Wave && !matches!(op, Op::StopGradient | Op::WithSlope),
                    Mode::Fine => op.effect().is_atomic(),
                }
        };
        let rows: Vec<_> = scalar_ops().filter(applies).flat_map(|&op| rows(op, ty)).collect();
        let module = parse(&source(ty, &rows, if mode == Mode::Uniform { 1 } else { BLOCK }));
        let edges = edge_values(ty);
        let count =
            if mode == Mode::Uniform { 256 } else { edges.len().pow(2).clamp(1024, 2560).next_multiple_of(BLOCK) };
        // Where there is no room for all pairs, the second operand takes long steps.
        let step = if count < edges.len().pow(2) { 29 } else { 0 };
        let pick = |operand: usize, i: usize| {
            [i, i / edges.len() + i * step + i / 5 * step, i / 3 + i * 11][operand] % edges.len()
        };
        let inputs: Vec<_> = (0..3 * count).map(|place| edges[pick(place / count, place % count)]).collect();

        let mut buffers = [bytes(&inputs), vec![0; count * ty.bytes()], vec![0; 8 * count * rows.len()]];
        let views = [
            View::row_major(0, ty, &[3, count]),
            View::row_major(1, ty, &[count]),
            View::row_major(2, Scalar::U64, &[rows.len(), count]),
        ];
        let mut interpreter = Interpreter::new(&module);
        interpreter.wave_size = wave_size;
        interpreter.run(module.kernel("walk").unwrap(), &views.map(Argument::Array), &mut buffers).unwrap();
        let [_, _, expected] = buffers;
        (!rows.is_empty()).then_some(Case { ty, rows, module, inputs, expected })
    }

    /// The first disagreement in each row.
    fn faults(&self, device: &Device, mode: Mode, options: &Options) -> Vec<String> {
        let (ty, count) = (self.ty, self.inputs.len() / 3);
        let inputs = device.upload_bytes(ty, &bytes(&self.inputs), &[3, count]).unwrap();
        let (owned, out) =
            (device.zeros(ty, &[count]).unwrap(), device.zeros(Scalar::U64, &[self.rows.len(), count]).unwrap());
        let grain = if mode == Mode::Fine { Grain::Fine } else { Grain::Coarse };
        // SAFETY: `owned` holds the memory until the end of this function.
        let cells = unsafe { device.borrow(owned.address(), ty, &[count], &[1], grain) }.unwrap();
        let kernel = Kernel::new(device, &self.module, "walk", options).unwrap();
        if let Err(error) = kernel.launch(&[(&inputs).into(), (&cells).into(), (&out).into()]) {
            return vec![format!("{ty}: {error}")];
        }
        let got = out.to_vec::<u64>().unwrap();
        let fault = |(number, row): (usize, &Row)| {
            (0..count).find_map(|i| {
                let place = number * count + i;
                let expected = u64::from_le_bytes(self.expected[8 * place..][..8].try_into().unwrap());
                let [got, expected] = [got[place], expected].map(|bits| Constant::from_bits(row.ty, bits));
                let operands = [0, 1, 2].map(|operand| self.inputs[operand * count + i]);
                // The native `f32` sum in global memory flushes subnormals before gfx12, and on NVIDIA GPUs.
                let may_flush = matches!(row.op, Op::AtomicAdd | Op::AtomicSub)
                    && ty == Scalar::F32
                    && row.code.contains("cells")
                    && [operands[0], operands[1], expected].iter().any(|value| (value.to_f64() as f32).is_subnormal());
                let is_flushed =
                    may_flush && (got.to_f64() - expected.to_f64()).abs() < 2.0 * f64::from(f32::MIN_POSITIVE);
                let (facts, element) = (row.op.facts(), usize::from(row.op.effect().has_place()));
                let used = &operands[..(element + facts.operands.len()).clamp(1, 3)];
                let is_fast = || options.fast_math && is_near_enough(row.op, used, got, expected);
                (!agrees(row.op, got, expected) && !is_flushed && !is_fast())
                    .then(|| format!("`{}` at {i} of {operands:?} gives {got}, not {expected}", row.code))
            })
        };
        self.rows.iter().enumerate().filter_map(fault).collect()
    }
}

/// The walk's kernels, each with sizes that it runs at, for the targets that no device here executes.
pub fn kernels() -> impl Iterator<Item = (Scalar, Module, Known)> {
    Scalar::ALL.iter().map(|&ty| {
        let rows: Vec<_> = scalar_ops().filter(|op| op.facts().class.admits(ty)).flat_map(|&op| rows(op, ty)).collect();
        (ty, parse(&source(ty, &rows, BLOCK)), Known::new().size("n", 1024))
    })
}

fn walk(devices: impl IntoIterator<Item = Device>, mode: Mode, options: &Options) {
    let devices: Vec<_> = devices.into_iter().collect();
    let mut faults = Vec::new();
    for wave_size in [32, 64] {
        let has_size = |device: &&Device| options.wave_size.or(device.info().target.wave_size()) == Some(wave_size);
        let devices: Vec<_> = devices.iter().filter(has_size).collect();
        for case in Scalar::ALL.iter().filter(|_| !devices.is_empty()).filter_map(|&ty| Case::new(ty, mode, wave_size))
        {
            for device in &devices {
                faults.extend(
                    case.faults(device, mode, options).iter().map(|fault| format!("{}: {fault}", device.info().id)),
                );
            }
        }
    }
    assert!(!devices.is_empty());
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(60)].join("\n"));
}

fn walk_in_every_mode(device: &Device) {
    for mode in [Mode::Divergent, Mode::Uniform, Mode::Fine] {
        walk([device.clone()], mode, &Options::default());
    }
    walk([device.clone()], Mode::Divergent, &options(|options| options.fast_math = true));
}

fn families() -> impl Iterator<Item = Device> {
    FAMILIES.into_iter().map(emulator)
}

#[test]
fn every_operation_has_a_row() {
    for &op in scalar_ops() {
        assert!(Scalar::ALL.iter().any(|&ty| op.facts().class.admits(ty) && !rows(op, ty).is_empty()), "{op:?}");
    }
}

#[test]
fn one_processor_of_each_family() {
    walk(families(), Mode::Divergent, &Options::default());
}

#[test]
fn all_other_targets() {
    let others = Target::amd_gpus().map(|target| target.name()).filter(|name| !FAMILIES.contains(name));
    walk(others.map(emulator), Mode::Divergent, &Options::default());
}

#[test]
fn rdna_with_64_lanes() {
    let rdna = ["gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201"].map(emulator);
    walk(rdna, Mode::Divergent, &options(|options| options.wave_size = Some(64)));
}

#[test]
fn uniform_operands() {
    walk(families(), Mode::Uniform, &Options::default());
}

#[test]
fn fine_grained_memory() {
    walk(families(), Mode::Fine, &Options::default());
}

#[test]
fn fast_math() {
    walk(families(), Mode::Divergent, &options(|options| options.fast_math = true));
}

#[test]
fn on_the_cpu() {
    walk_in_every_mode(&cpu());
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    walk_in_every_mode(&hardware());
}
