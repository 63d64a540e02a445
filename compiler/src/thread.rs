//! Thread IR: the program of one thread, which is all that a back end is given.
//!
//! It is a [`Function`] with the internal rows of the op table. On a GPU it has no parallel loop; on the CPU its one
//! parallel loop is shared out among the threads, each of which runs what stands around it. Every array has one index,
//! and no `print`, `assert`, block operation or dimension is left.

use std::fmt;
use std::sync::Arc;

use wavefit_ir::Printed;
use wavefit_ir::external::Externals;
use wavefit_ir::function::Function;
use wavefit_ir::plan::KernelArgument;

/// One variant of one task.
#[derive(Clone, Debug)]
pub struct Thread {
    /// It has the name of the entry point.
    pub function: Function,
    /// One for each of its parameters.
    pub arguments: Vec<Argument>,
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Whether a last block may have fewer.
    pub may_be_short: bool,
    /// Whether all that it accesses atomically is coarse-grained device memory.
    pub is_coarse: bool,
    /// Whether no array that it writes overlaps another.
    pub has_no_aliases: bool,
    /// Whether a copy from global to shared memory may take until the next barrier, where the target has such copies.
    pub copies_async: bool,
    /// The waves that each SIMD must have room for, if its registers are to be limited.
    pub least_waves: Option<u32>,
    /// The module's external functions, if it calls any.
    pub externals: Option<Arc<Externals>>,
}

/// How a parameter is passed.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    /// Its source and its place in the kernarg segment.
    pub passed: KernelArgument,
    /// Whether it is an array that nothing but this thread's own accesses to it can be seen to change.
    pub is_restricted: bool,
}

impl fmt::Display for Thread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.block;
        let short = if self.may_be_short { ", or fewer in a last one" } else { "" };
        writeln!(out, "// Blocks of {x} x {y} x {z} threads{short}.")?;
        Printed(&self.function).fmt(out)
    }
}
