//! The dense, single-block products of each family, and where their elements lie.
//!
//! The layouts are those of AMD's ISA manuals and of its matrix instruction calculator.

use wavefit_amdgpu::Family::{self, Cdna2, Cdna3, Cdna4, Cdna5, Rdna3, Rdna4, Rdna35};

use crate::isa::Context;

/// A wave's lanes form groups as wide as the result. Within a group, each lane has one row of A, or one column of B, C
/// or D. A layout deals the other index out to the groups.
#[derive(Clone, Copy)]
pub struct Layout {
    /// How many consecutive elements a group gets in its turn.
    run: usize,
    /// The groups, in the order of their turns. If there is only one, the others hold copies of it.
    groups: &'static [usize],
}

impl Layout {
    /// The group that holds an index, and its place among the elements of a lane.
    #[inline(always)]
    pub fn place(self, index: usize) -> (usize, usize) {
        let turn = index / self.run;
        (self.groups[turn % self.groups.len()], turn / self.groups.len() * self.run + index % self.run)
    }

    pub fn groups(self) -> usize {
        self.groups.len()
    }
}

pub struct Form {
    families: &'static [Family],
    lanes: usize,
    /// How the mnemonic ends.
    inputs: &'static [&'static str],
    /// M and N, and K.
    pub side: usize,
    pub depth: usize,
    /// For k in A and B. Since both have the same, it decides only the order of the sum.
    pub factors: Layout,
    /// For the row in C and D.
    pub sums: Layout,
}

impl Form {
    pub fn find(shape: [usize; 3], inputs: &str, context: &Context) -> Option<&'static Form> {
        FORMS.iter().find(|form| {
            form.families.contains(&context.processor.family)
                && (form.lanes == 64) == context.wave64
                && form.inputs.contains(&inputs)
                && shape == [form.side, form.side, form.depth]
        })
    }
}

const COPIED: &[usize] = &[0];
const TWO: &[usize] = &[0, 1];
const FOUR: &[usize] = &[0, 1, 2, 3];
const CROSSED: &[usize] = &[0, 2, 1, 3];

const MFMA: &[Family] = &[Cdna2, Cdna3, Cdna4];
const GFX11: &[Family] = &[Rdna3, Rdna35];

const HALVES: &[&str] = &["f16", "bf16"];
const BYTES: &[&str] = &["i8", "iu8", "fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"];

macro_rules! forms {
    ($($families:expr, $lanes:literal, $inputs:expr, $side:literal x $depth:literal,
        $run:literal $groups:ident, $sum_run:literal $sum_groups:ident;)*) => {
        &[$(Form {
            families: $families,
            lanes: $lanes,
            inputs: $inputs,
            side: $side,
            depth: $depth,
            factors: Layout { run: $run, groups: $groups },
            sums: Layout { run: $sum_run, groups: $sum_groups },
        }),*]
    };
}

const FORMS: &[Form] = forms! {
    // families      lanes  inputs                    side x K  A and B     C and D
    MFMA,            64,    &["f64"],                 16 x 4,   1 FOUR,     1 FOUR;
    MFMA,            64,    &["f32"],                 16 x 4,   1 FOUR,     4 FOUR;
    MFMA,            64,    &["f32"],                 32 x 2,   1 TWO,      4 TWO;
    &[Cdna2],        64,    &["bf16"],                16 x 8,   2 FOUR,     4 FOUR;
    &[Cdna2],        64,    &["bf16"],                32 x 4,   2 TWO,      4 TWO;
    &[Cdna2],        64,    &["f16", "bf16_1k", "i8"], 16 x 16, 4 FOUR,     4 FOUR;
    &[Cdna2],        64,    &["f16", "bf16_1k", "i8"], 32 x 8,  4 TWO,      4 TWO;
    &[Cdna3],        64,    &["xf32"],                16 x 8,   2 FOUR,     4 FOUR;
    &[Cdna3],        64,    &["xf32"],                32 x 4,   2 TWO,      4 TWO;
    &[Cdna3, Cdna4], 64,    HALVES,                   16 x 16,  4 FOUR,     4 FOUR;
    &[Cdna3, Cdna4], 64,    HALVES,                   32 x 8,   4 TWO,      4 TWO;
    &[Cdna3, Cdna4], 64,    BYTES,                    16 x 32,  8 FOUR,     4 FOUR;
    &[Cdna3, Cdna4], 64,    BYTES,                    32 x 16,  8 TWO,      4 TWO;
    &[Cdna4],        64,    HALVES,                   16 x 32,  8 FOUR,     4 FOUR;
    &[Cdna4],        64,    HALVES,                   32 x 16,  8 TWO,      4 TWO;
    &[Cdna4],        64,    &["i8"],                  16 x 64,  16 FOUR,    4 FOUR;
    &[Cdna4],        64,    &["i8"],                  32 x 32,  16 TWO,     4 TWO;
    GFX11,           32,    &["f16", "bf16", "iu8"],  16 x 16,  16 COPIED,  1 TWO;
    GFX11,           64,    &["f16", "bf16", "iu8"],  16 x 16,  16 COPIED,  1 FOUR;
    // The manual numbers k in runs of four here, but the chip adds all of a lane's products before the next group's.
    &[Rdna4],        32,    HALVES,                   16 x 16,  8 TWO,      8 TWO;
    &[Rdna4],        32,    BYTES,                    16 x 16,  8 TWO,      8 TWO;
    &[Rdna4],        64,    HALVES,                   16 x 16,  4 FOUR,     4 CROSSED;
    &[Rdna4],        64,    BYTES,                    16 x 16,  4 CROSSED,  4 CROSSED;
    &[Cdna5],        32,    &["f32"],                 16 x 4,   2 TWO,      8 TWO;
    &[Cdna5],        32,    HALVES,                   16 x 32,  8 TWO,      8 TWO;
    &[Cdna5],        32,    BYTES,                    16 x 64,  8 TWO,      8 TWO;
    &[Cdna5],        32,    BYTES,                    16 x 128, 8 TWO,      8 TWO;
};
