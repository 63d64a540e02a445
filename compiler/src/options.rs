//! What a user can choose about a kernel's code.

use wavefit_ir::plan::Shape;

/// How to compile a kernel. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// Allows approximate division and math, reordered float arithmetic, and `f32` subnormals flushed to zero.
    pub fast_math: bool,
    /// Allows `a * b + c` to be rounded once. On by default; without it, arithmetic has the interpreter's very bits.
    pub fuse: bool,
    /// Tests every index, and names the place of one that is out of bounds.
    pub checked: bool,
    /// The leanest shape that a parallel loop may take: [`Shape::Exact`] by default.
    pub shape: Shape,
    /// Sets the `amdgpu-no-*` attributes that hold. On by default; off, it shows what they buy.
    pub attributes: bool,
    /// The lanes of a wave, if not the target's own number. RDNA can run 64.
    pub wave_size: Option<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Options { fast_math: false, fuse: true, checked: false, shape: Shape::Exact, attributes: true, wave_size: None }
    }
}
