//! The table of matrix instructions.
//!
//! A row gives the layout of the sum. The factors need none of their own: a lane has its row of the left one and its
//! column of the right one by the sum's rows, and any order of the terms will do if both have the same.
//!
//! AMD's instructions are given their factors exchanged, which transposes the manuals' layouts. A lane then has
//! neighbours in a row, for wide stores, and a sum can be the next left factor where it stands.

use super::{Layout, Side, accumulator_of, packed_elements};
use crate::Scalar;

/// A set of matrix instructions that some targets have, at one size of wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are named after the first chips that have them")]
pub enum Units {
    Gfx90a,
    Gfx942,
    /// What gfx942 and gfx950 have in common: no 8-bit floats, whose encodings differ.
    Gfx94Generic,
    Gfx950,
    Gfx11,
    Gfx11Wave64,
    Gfx12,
    Gfx12Wave64,
    Gfx1250,
    Sm75,
    Sm80,
    Sm90,
    Sm100,
}

/// A matrix instruction.
#[derive(Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its name, as LLVM's intrinsic ends.
    pub name: &'static str,
    /// The type of its factors' elements.
    pub input: Scalar,
    /// The rows and the columns of its sum.
    pub shape: [u32; 2],
    /// The terms that it adds to each element.
    pub depth: u32,
    /// The layout of its sum.
    pub sum: Layout,
    /// The lanes among which its terms are divided.
    pub terms: Side,
    /// Who has it.
    pub units: &'static [Units],
}

/// The layout of a sum, and that of its terms.
type Lanes = (Layout, Side);

const fn divided(rows: Side, columns: Side) -> Lanes {
    (Layout::new(rows, columns), columns)
}

const SIXTEEN_ROWS: Side = Side::OWN.with(0, &[0, 1, 2, 3]);
const MFMA: Lanes = divided(SIXTEEN_ROWS, Side::OWN.with(2, &[4, 5]));
const MFMA_32: Lanes = divided(SIXTEEN_ROWS.with(4, &[4]), Side::OWN.with(2, &[5]));
const MFMA_F64: Lanes = divided(SIXTEEN_ROWS, Side::OWN.with(0, &[4, 5]));
/// Every 16 lanes have the whole factors.
const WMMA_11: Lanes = (Layout::new(SIXTEEN_ROWS, Side::OWN.with(0, &[4])), Side::OWN);
const WMMA_11_WAVE64: Lanes = (Layout::new(SIXTEEN_ROWS, Side::OWN.with(0, &[4, 5])), Side::OWN);
const WMMA_12: Lanes = divided(SIXTEEN_ROWS, Side::OWN.with(3, &[4]));
const WMMA_12_WAVE64: Lanes = divided(SIXTEEN_ROWS, Side::OWN.with(2, &[5, 4]));
const MMA: Lanes = divided(Side::OWN.with(0, &[2, 3, 4]), Side::OWN.with(1, &[0, 1]));

macro_rules! instructions {
    ($($name:literal $input:ident $rows:literal $columns:literal $depth:literal $lanes:ident $($units:ident)*;)*) => {
        &[$(Instruction {
            name: $name,
            input: Scalar::$input,
            shape: [$rows, $columns],
            depth: $depth,
            sum: $lanes.0,
            terms: $lanes.1,
            units: &[$(Units::$units),*],
        }),*]
    };
}

/// A target takes the first row that it has and whose input holds the factors exactly. So narrow inputs come first, and
/// `bf16` before `f16`, in which some 8-bit floats are subnormal.
pub static INSTRUCTIONS: &[Instruction] = instructions! {
    // name                         input       M  N  K  lanes          who has it
    "mfma.i32.16x16x64.i8"          I8          16 16 64 MFMA           Gfx950;
    "mfma.i32.16x16x32.i8"          I8          16 16 32 MFMA           Gfx942 Gfx94Generic;
    "mfma.i32.16x16x16i8"           I8          16 16 16 MFMA           Gfx90a;
    "mfma.f32.16x16x32.fp8.fp8"     F8E4M3Fnuz  16 16 32 MFMA           Gfx942;
    "mfma.f32.16x16x32.bf8.bf8"     F8E5M2Fnuz  16 16 32 MFMA           Gfx942;
    "mfma.f32.16x16x32.fp8.fp8"     F8E4M3      16 16 32 MFMA           Gfx950;
    "mfma.f32.16x16x32.bf8.bf8"     F8E5M2      16 16 32 MFMA           Gfx950;
    "mfma.f32.16x16x32.bf16"        BF16        16 16 32 MFMA           Gfx950;
    "mfma.f32.16x16x16bf16.1k"      BF16        16 16 16 MFMA           Gfx90a Gfx942 Gfx94Generic;
    "mfma.f32.16x16x32.f16"         F16         16 16 32 MFMA           Gfx950;
    "mfma.f32.16x16x16f16"          F16         16 16 16 MFMA           Gfx90a Gfx942 Gfx94Generic;
    "mfma.f32.16x16x4f32"           F32         16 16 4  MFMA           Gfx90a Gfx942 Gfx94Generic Gfx950;
    "mfma.f64.16x16x4f64"           F64         16 16 4  MFMA_F64       Gfx90a Gfx942 Gfx94Generic Gfx950;

    "mfma.i32.32x32x32.i8"          I8          32 32 32 MFMA_32        Gfx950;
    "mfma.i32.32x32x16.i8"          I8          32 32 16 MFMA_32        Gfx942 Gfx94Generic;
    "mfma.i32.32x32x8i8"            I8          32 32 8  MFMA_32        Gfx90a;
    "mfma.f32.32x32x16.fp8.fp8"     F8E4M3Fnuz  32 32 16 MFMA_32        Gfx942;
    "mfma.f32.32x32x16.bf8.bf8"     F8E5M2Fnuz  32 32 16 MFMA_32        Gfx942;
    "mfma.f32.32x32x16.fp8.fp8"     F8E4M3      32 32 16 MFMA_32        Gfx950;
    "mfma.f32.32x32x16.bf8.bf8"     F8E5M2      32 32 16 MFMA_32        Gfx950;
    "mfma.f32.32x32x16.bf16"        BF16        32 32 16 MFMA_32        Gfx950;
    "mfma.f32.32x32x8bf16.1k"       BF16        32 32 8  MFMA_32        Gfx90a Gfx942 Gfx94Generic;
    "mfma.f32.32x32x16.f16"         F16         32 32 16 MFMA_32        Gfx950;
    "mfma.f32.32x32x8f16"           F16         32 32 8  MFMA_32        Gfx90a Gfx942 Gfx94Generic;
    "mfma.f32.32x32x2f32"           F32         32 32 2  MFMA_32        Gfx90a Gfx942 Gfx94Generic Gfx950;

    "wmma.i32.16x16x16.iu8"         I8          16 16 16 WMMA_11        Gfx11;
    "wmma.f32.16x16x16.bf16"        BF16        16 16 16 WMMA_11        Gfx11;
    "wmma.f32.16x16x16.f16"         F16         16 16 16 WMMA_11        Gfx11;
    "wmma.i32.16x16x16.iu8"         I8          16 16 16 WMMA_11_WAVE64 Gfx11Wave64;
    "wmma.f32.16x16x16.bf16"        BF16        16 16 16 WMMA_11_WAVE64 Gfx11Wave64;
    "wmma.f32.16x16x16.f16"         F16         16 16 16 WMMA_11_WAVE64 Gfx11Wave64;

    "wmma.i32.16x16x16.iu8"         I8          16 16 16 WMMA_12        Gfx12;
    "wmma.f32.16x16x16.fp8.fp8"     F8E4M3      16 16 16 WMMA_12        Gfx12;
    "wmma.f32.16x16x16.bf8.bf8"     F8E5M2      16 16 16 WMMA_12        Gfx12;
    "wmma.f32.16x16x16.bf16"        BF16        16 16 16 WMMA_12        Gfx12;
    "wmma.f32.16x16x16.f16"         F16         16 16 16 WMMA_12        Gfx12;
    "wmma.i32.16x16x16.iu8"         I8          16 16 16 WMMA_12_WAVE64 Gfx12Wave64;
    "wmma.f32.16x16x16.fp8.fp8"     F8E4M3      16 16 16 WMMA_12_WAVE64 Gfx12Wave64;
    "wmma.f32.16x16x16.bf8.bf8"     F8E5M2      16 16 16 WMMA_12_WAVE64 Gfx12Wave64;
    "wmma.f32.16x16x16.bf16"        BF16        16 16 16 WMMA_12_WAVE64 Gfx12Wave64;
    "wmma.f32.16x16x16.f16"         F16         16 16 16 WMMA_12_WAVE64 Gfx12Wave64;

    "wmma.i32.16x16x64.iu8"         I8          16 16 64 WMMA_12        Gfx1250;
    "wmma.f32.16x16x64.fp8.fp8"     F8E4M3      16 16 64 WMMA_12        Gfx1250;
    "wmma.f32.16x16x64.bf8.bf8"     F8E5M2      16 16 64 WMMA_12        Gfx1250;
    "wmma.f32.16x16x32.bf16"        BF16        16 16 32 WMMA_12        Gfx1250;
    "wmma.f32.16x16x32.f16"         F16         16 16 32 WMMA_12        Gfx1250;
    "wmma.f32.16x16x4.f32"          F32         16 16 4  WMMA_12        Gfx1250;

    "mma.m16n8k32.row.col.s8"       I8          16 8  32 MMA            Sm80 Sm90 Sm100;
    "mma.m16n8k32.row.col.f32.e4m3.e4m3.f32" F8E4M3 16 8 32 MMA         Sm100;
    "mma.m16n8k32.row.col.f32.e5m2.e5m2.f32" F8E5M2 16 8 32 MMA         Sm100;
    "mma.m16n8k16.row.col.bf16"     BF16        16 8  16 MMA            Sm80 Sm90 Sm100;
    "mma.m16n8k16.row.col.f32.f32"  F16         16 8  16 MMA            Sm80 Sm90 Sm100;
    "mma.m16n8k8.row.col.f32.f32"   F16         16 8  8  MMA            Sm75;
    "mma.m16n8k4.row.col.f64"       F64         16 8  4  MMA            Sm90 Sm100;
    "mma.m8n8k4.row.col.f64"        F64         8  8  4  MMA            Sm80;
};

impl Units {
    /// The instruction that sums products of these types in `sum`, and rounds none of their values.
    pub fn instruction(self, inputs: &[Scalar], sum: Scalar) -> Option<&'static Instruction> {
        let suits = |row: &&Instruction| row.accumulator() == sum && inputs.iter().all(|&own| row.input.holds(own));
        INSTRUCTIONS.iter().filter(|row| row.units.contains(&self)).find(suits)
    }
}

impl Instruction {
    /// Its place in the table, by which thread IR names it.
    pub fn number(&self) -> u32 {
        INSTRUCTIONS.iter().take_while(|&row| !std::ptr::eq(row, self)).count() as u32
    }

    /// The largest instruction on the same input that all who have this one have, and that fits in these sides.
    pub fn largest_within(&'static self, sides: [u32; 2]) -> &'static Instruction {
        let is_larger =
            |row: &&Instruction| row.shape > self.shape && row.shape[0] <= sides[0] && row.shape[1] <= sides[1];
        let mut alike = INSTRUCTIONS.iter().filter(|row| row.input == self.input && row.units == self.units);
        alike.find(is_larger).unwrap_or(self)
    }

    /// The type of its sum.
    pub fn accumulator(&self) -> Scalar {
        accumulator_of(self.input).expect("each row's input can be summed")
    }

    /// The layout of its left factor. That of the right one is the transpose.
    pub fn factor(&self) -> Layout {
        Layout::new(self.sum.sides[0], self.terms)
    }

    /// The packed values that a lane gives for one row of the left factor, or one column of the right.
    pub fn words(&self) -> usize {
        (self.depth / self.terms.threads()) as usize / packed_elements(self.input)
    }

    /// A lane's rows of the left factor.
    pub fn rows(&self) -> usize {
        (self.shape[0] / self.sum.sides[0].threads()) as usize
    }

    /// The left factor, the right one and the addend among an operation's operands, after the row's number. The left
    /// one has the first word of each row, then the second.
    pub fn split<'a, T>(&self, operands: &'a [T]) -> [&'a [T]; 3] {
        let (left, rest) = operands.split_at(self.rows() * self.words());
        let (right, addend) = rest.split_at(self.words());
        [left, right, addend]
    }
}
