//! The matrix builtins of each chip, and where AMD's manuals put their elements.

use crate::support::Chip;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Float { bits: usize, mantissa: usize, bias: i32 },
    Integer { bits: usize, signed: bool },
}

const fn float(bits: usize, mantissa: usize, bias: i32) -> Type {
    Type::Float { bits, mantissa, bias }
}

pub const F64: Type = float(64, 52, 1023);
pub const F32: Type = float(32, 23, 127);
pub const F16: Type = float(16, 10, 15);
pub const BF16: Type = float(16, 7, 127);
const I32: Type = Type::Integer { bits: 32, signed: true };
const I8: Type = Type::Integer { bits: 8, signed: true };
const U8: Type = Type::Integer { bits: 8, signed: false };

impl Type {
    pub fn bytes(self) -> usize {
        let (Type::Float { bits, .. } | Type::Integer { bits, .. }) = self;
        bits / 8
    }

    /// A float must be zero, or normal and exact in this type.
    pub fn encode(self, value: f64) -> u64 {
        let Type::Float { bits, mantissa, bias } = self else { return value as i64 as u64 };
        if value == 0.0 {
            return 0;
        }
        let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023, value.to_bits() << 12);
        u64::from(value < 0.0) << (bits - 1) | ((exponent + bias) as u64) << mantissa | fraction >> (64 - mantissa)
    }

    pub fn decode(self, code: u64) -> f64 {
        match self {
            F64 => f64::from_bits(code),
            F32 => f32::from_bits(code as u32).into(),
            F16 => half::f16::from_bits(code as u16).to_f64(),
            BF16 => half::bf16::from_bits(code as u16).to_f64(),
            _ => (code as i32).into(),
        }
    }
}

#[derive(Clone)]
pub struct Case {
    /// Without `__builtin_amdgcn_`, and with its arguments, among which are `a`, `b` and `c`.
    pub call: String,
    pub side: usize,
    pub depth: usize,
    /// Of A, B, C and D.
    pub types: [Type; 4],
    /// What its modifiers make of a product and of C.
    pub sign: f64,
    pub addend: fn(f64) -> f64,
    /// Whether gfx11's 16-bit sums are in the high halves.
    high: bool,
}

fn case(call: String, [side, depth]: [usize; 2], [a, b]: [Type; 2], sums: Type) -> Case {
    Case { call, side, depth, types: [a, b, sums, sums], sign: 1.0, addend: |c| c, high: false }
}

/// The four pairings of 8-bit floats. FNUZ has a bias that is one greater.
fn byte_floats(is_fnuz: bool) -> impl Iterator<Item = (String, [Type; 2])> {
    let types = [("fp8", float(8, 3, 7 + i32::from(is_fnuz))), ("bf8", float(8, 2, 15 + i32::from(is_fnuz)))];
    types.into_iter().flat_map(move |a| types.map(|b| (format!("{}_{}", a.0, b.0), [a.1, b.1])))
}

fn mfma_cases(name: &str) -> Vec<Case> {
    // With the depth at 16 x 16, which is twice that at 32 x 32.
    let mut inputs = vec![("f32", 4, F32), ("f16", 16, F16), ("bf16_1k", 16, BF16)];
    inputs.extend(match name {
        "gfx90a" => vec![("bf16", 8, BF16), ("i8", 16, I8)],
        "gfx942" => vec![("_xf32", 8, F32), ("_i8", 32, I8)],
        _ => vec![("_i8", 32, I8), ("_f16", 32, F16), ("_bf16", 32, BF16), ("_i8", 64, I8)],
    });
    let mut inputs: Vec<_> = inputs.into_iter().map(|(name, depth, of)| (name.to_string(), depth, [of; 2])).collect();
    if name != "gfx90a" {
        inputs.extend(byte_floats(name == "gfx942").map(|(name, types)| (format!("_{name}"), 32, types)));
    }
    let mut cases = Vec::new();
    for (suffix, depth, types) in inputs {
        let (prefix, sums) = if types[0] == I8 { ("i32", I32) } else { ("f32", F32) };
        for shape @ [side, depth] in [[16, depth], [32, depth / 2]] {
            cases.push(case(
                format!("mfma_{prefix}_{side}x{side}x{depth}{suffix}(a, b, c, 0, 0, 0)"),
                shape,
                types,
                sums,
            ));
        }
    }
    let double = |negated| case(format!("mfma_f64_16x16x4f64(a, b, c, 0, 0, {negated})"), [16, 4], [F64; 2], F64);
    cases.push(double(0));
    if name != "gfx90a" {
        cases.extend([Case { sign: -1.0, ..double(2) }, Case { sign: -1.0, addend: |c| -c, ..double(5) }]);
    }
    cases
}

fn rdna_cases(chip: Chip) -> Vec<Case> {
    let is_gfx11 = chip.processor().generation() == 11;
    let (end, shape) = (format!("w{}{}", chip.lanes, if is_gfx11 { "" } else { "_gfx12" }), [16, 16]);
    let mut cases = Vec::new();
    for (name, of) in [("f16", F16), ("bf16", BF16)] {
        cases.push(case(format!("wmma_f32_16x16x16_{name}_{end}(a, b, c)"), shape, [of; 2], F32));
        let narrow = |rest: String| case(format!("wmma_{name}_16x16x16_{name}_{rest}"), shape, [of; 2], of);
        match is_gfx11 {
            true => {
                cases.extend([false, true].map(|high| Case { high, ..narrow(format!("tied_{end}(a, b, c, {high})")) }))
            }
            false => cases.push(narrow(format!("{end}(a, b, c)"))),
        }
    }
    for types in [[I8, I8], [I8, U8], [U8, I8], [U8, U8]] {
        let [x, y] = types.map(|of| of == I8);
        cases.push(case(format!("wmma_i32_16x16x16_iu8_{end}({x}, a, {y}, b, c, {x})"), shape, types, I32));
    }
    for (name, types) in byte_floats(false).filter(|_| !is_gfx11) {
        cases.push(case(format!("wmma_f32_16x16x16_{name}_{end}(a, b, c)"), shape, types, F32));
    }
    cases
}

fn gfx1250_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, depth, of, sums) in [
        ("f32_16x16x4_f32", 4, F32, F32),
        ("f32_16x16x32_f16", 32, F16, F32),
        ("f32_16x16x32_bf16", 32, BF16, F32),
        ("f16_16x16x32_f16", 32, F16, F16),
        ("bf16_16x16x32_bf16", 32, BF16, BF16),
    ] {
        let with = |x, y, z| case(format!("wmma_{name}({x}, a, {y}, b, {z}, c, 0, 0)"), [16, depth], [of; 2], sums);
        cases.push(with(0, 0, 0));
        cases.push(Case { sign: -1.0, addend: |c| -c.abs(), ..with(1, 0, 3) });
        cases.push(Case { sign: -1.0, addend: f64::abs, ..with(0, 1, 2) });
    }
    let mixed = case("wmma_bf16f32_16x16x32_bf16(0, a, 0, b, 0, c, 0, 0)".into(), [16, 32], [BF16; 2], F32);
    cases.push(Case { types: [BF16, BF16, F32, BF16], ..mixed });
    for types in [[I8, I8], [I8, U8], [U8, I8], [U8, U8]] {
        let [x, y] = types.map(|of| of == I8);
        cases.push(case(format!("wmma_i32_16x16x64_iu8({x}, a, {y}, b, c, 0, 0)"), [16, 64], types, I32));
    }
    for (name, types) in byte_floats(false) {
        for depth in [64, 128] {
            let with = |prefix, sums, z| {
                case(format!("wmma_{prefix}_16x16x{depth}_{name}(a, b, {z}, c, 0, 0)"), [16, depth], types, sums)
            };
            cases.extend([with("f32", F32, 0), Case { addend: |c| -c, ..with("f16", F16, 1) }]);
        }
    }
    cases
}

pub fn cases(chip: Chip) -> Vec<Case> {
    let mut cases = match chip.name {
        "gfx90a" | "gfx942" | "gfx950" => mfma_cases(chip.name),
        "gfx1250" => gfx1250_cases(),
        _ => rdna_cases(chip),
    };
    // For each type of sum that C++ can add, one with a constant for C.
    for sums in [F64, F32, F16, I32] {
        let plain = cases.iter().find(|case| case.types[2] == sums && (case.addend)(-1.0) == -1.0).cloned();
        cases.extend(plain.map(|case| Case { call: case.call.replace(", c", ", Twos{}"), addend: |_| 2.0, ..case }));
    }
    cases
}

impl Case {
    /// The lanes that hold `A[line][k]` or `B[k][line]`, and its place among a lane's elements.
    pub fn factor_place(&self, chip: Chip, line: usize, k: usize) -> (Vec<usize>, usize) {
        let (lane, slot) = match (chip.name, chip.lanes, self.types[0].bytes()) {
            ("gfx1100" | "gfx1151", lanes, _) => return ((line..lanes as usize).step_by(16).collect(), k),
            ("gfx1201", 32, 2) => (16 * (k / 4 % 2), 4 * (k / 8) + k % 4),
            ("gfx1201", 32, _) => (16 * (k / 8), k % 8),
            ("gfx1201", _, 2) => (16 * (k / 4), k % 4),
            ("gfx1201", _, _) => (32 * (k / 4 % 2) + 16 * (k / 8), k % 4),
            ("gfx1250", _, 4) => (16 * (k / 2), k % 2),
            ("gfx1250", _, _) => (16 * (k / 8 % 2), 8 * (k / 16) + k % 8),
            _ => {
                let in_lane = self.depth * self.side / 64;
                (self.side * (k / in_lane), k % in_lane)
            }
        };
        (vec![lane + line], slot)
    }

    /// The same for `C[i][j]` and `D[i][j]`.
    pub fn sum_place(&self, chip: Chip, i: usize, j: usize) -> (Vec<usize>, usize) {
        let (lane, slot) = match (chip.name, chip.lanes as usize) {
            ("gfx1100" | "gfx1151", lanes) => {
                (16 * i % lanes, 16 * i / lanes * (4 / self.types[2].bytes()) + usize::from(self.high))
            }
            ("gfx1201", 64) => (32 * (i / 4 % 2) + 16 * (i / 8), i % 4),
            ("gfx1201" | "gfx1250", _) => (16 * (i / 8), i % 8),
            _ if self.types[2] == F64 => (16 * (i % 4), i / 4),
            _ if self.side == 16 => (16 * (i / 4), i % 4),
            _ => (32 * (i / 4 % 2), 4 * (i / 8) + i % 4),
        };
        (vec![lane + j], slot)
    }
}
