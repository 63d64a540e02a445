//! What a user can choose about a kernel's code.

use wavefit_ir::Constant;
use wavefit_ir::interpret::Liberties;
use wavefit_ir::plan::Shape;
use wavefit_targets::{Kind, Target};

/// How to compile a kernel. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// Allows approximate division and math, reordered float arithmetic, and `f32` subnormals flushed to zero.
    pub fast_math: bool,
    /// Allows a float sum or product over a loop to be reordered, and nothing else of fast math.
    pub reorder: bool,
    /// Allows `a * b + c` to be rounded once. On by default; without it, arithmetic has the interpreter's very bits.
    pub fuse: bool,
    /// Tests every index, and names the place of one that is out of bounds.
    pub checked: bool,
    /// The leanest shape that a parallel loop may take: [`Shape::Exact`] by default.
    pub shape: Shape,
    /// The most iterations that one thread may take together. 1 turns wide accesses off.
    pub width: u32,
    /// Sets the `amdgpu-no-*` attributes that hold. On by default; off, it shows what they buy.
    pub attributes: bool,
    /// The passes to leave out, to see what they buy.
    pub without: Vec<Pass>,
    /// Sizes, as `i64`, and scalar parameters to build into the code. A launch with another value is an error.
    pub pinned: Vec<(String, Constant)>,
    /// Has the first arguments loaded into registers before a wave starts, on the chips that can.
    pub preload: bool,
    /// The lanes of a wave, if not the target's own number. RDNA can run 64.
    pub wave_size: Option<u32>,
    /// The waves that each SIMD must have room for, if not what the compiler plans. More leave each fewer registers.
    pub waves: Option<u32>,
    /// Times the mappings of each loop on its first launches, and keeps the fastest. Results may then differ between
    /// launches by what the other options allow.
    pub tune: bool,
    /// Takes any mapping that is right, from the one with this number on. It is for Wavefit's own tests.
    #[doc(hidden)]
    pub forced_mapping: Option<u32>,
    /// Keeps compiled code in memory and on disk. On by default.
    pub cache: bool,
    /// The defect of LLVM's to leave unavoided. It is for Wavefit's own tests, and no part of the stable interface.
    #[doc(hidden)]
    pub exposed_defect: Option<&'static str>,
    /// Before a launch first uses a variant, runs it on copies of the arrays and checks it against the interpreter: on
    /// the emulator for an AMD processor, and else on the device itself. It changes no code.
    pub verify: bool,
}

/// An optimisation that can be switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pass {
    /// 32-bit sizes, offsets and indices, where the launch shows that they fit.
    Narrow,
    /// What follows from the arguments alone is done on the host, the reciprocals of divisors included.
    Hoist,
    /// A block gathers its atomics on one element or one small array.
    Reduce,
    /// Small serial tasks go into the parallel loop after them.
    Merge,
    /// A short last block takes the place of a guard.
    ShortBlocks,
    /// Plain loops are fused, reordered, spread over threads and tiled.
    Map,
}

impl Options {
    /// What code for a target may do otherwise than the interpreter.
    #[doc(hidden)]
    pub fn liberties(&self, target: Target) -> Liberties {
        let flushes_factors = matches!(target.kind(), Kind::Amd(amd) if amd.processor().flushes_matrix_factors());
        let wave_size = self.wave_size.or(target.wave_size());
        Liberties { fuse: self.fuse, fast_math: self.reorders(), flushes_factors, wave_size }
    }

    pub(crate) fn reorders(&self) -> bool {
        self.reorder || self.fast_math
    }

    pub(crate) fn runs(&self, pass: Pass) -> bool {
        !self.without.contains(&pass)
    }
}

impl Default for Options {
    fn default() -> Self {
        Options {
            fast_math: false,
            reorder: false,
            fuse: true,
            checked: false,
            shape: Shape::Exact,
            width: u32::MAX,
            attributes: true,
            without: Vec::new(),
            pinned: Vec::new(),
            preload: false,
            wave_size: None,
            waves: None,
            tune: false,
            forced_mapping: None,
            cache: true,
            exposed_defect: None,
            verify: false,
        }
    }
}
