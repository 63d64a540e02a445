//! The sizes of a launch as the hardware gets them: threads in all and threads in a block, with no count of blocks.

use std::array;

use wavefit_runtime::driver::Dispatch;

#[derive(Clone, Copy)]
pub struct Shape {
    pub items: [u32; 3],
    pub block: [u32; 3],
}

impl Shape {
    /// The dispatch has been checked. As HIP does, this shrinks a block that is larger than the whole launch.
    pub fn new(dispatch: &Dispatch<'_>) -> Shape {
        let items = dispatch.items.unwrap_or_else(|| array::from_fn(|axis| dispatch.grid[axis] * dispatch.block[axis]));
        Shape { items, block: array::from_fn(|axis| dispatch.block[axis].min(items[axis])) }
    }

    /// The blocks along each axis, short ones included.
    pub fn grid(&self) -> [u32; 3] {
        array::from_fn(|axis| self.items[axis].div_ceil(self.block[axis]))
    }

    pub fn whole_blocks(&self, axis: usize) -> u32 {
        self.items[axis] / self.block[axis]
    }

    /// The threads of the short block along an axis, or zero if there is none.
    pub fn remainder(&self, axis: usize) -> u32 {
        self.items[axis] % self.block[axis]
    }

    /// The threads that the block with this id has along each axis.
    pub fn size_of(&self, id: [u32; 3]) -> [u32; 3] {
        array::from_fn(|axis| self.block[axis].min(self.items[axis] - id[axis] * self.block[axis]))
    }
}
