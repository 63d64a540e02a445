//! Runs thread IR as a GPU would: the same program in every thread of a grid.

use super::thread::Ids;
use super::{Argument, Interpreter, advance, group};
use crate::Result;
use crate::function::Function;

/// The shape of a launch. Each member has x, y and z.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The blocks.
    pub blocks: [u32; 3],
    /// The threads of a block.
    pub block: [u32; 3],
    /// The threads of the whole launch, if last blocks are short.
    pub items: Option<[u32; 3]>,
}

/// Each place in a box, with x the fastest.
fn places(sizes: [u32; 3]) -> impl Iterator<Item = [u64; 3]> {
    let limits = [2, 1, 0].map(|axis| u64::from(sizes[axis]));
    let next = move |&(mut counter): &[u64; 3]| advance(&mut counter, &limits).then_some(counter);
    std::iter::successors(Some([0; 3]), next).map(|[z, y, x]| [x, y, z])
}

impl Interpreter<'_> {
    /// Runs thread IR, a block at a time. Its arrays are views with no shape.
    pub fn launch(
        &mut self,
        code: &Function,
        arguments: &[Argument],
        buffers: &mut [Vec<u8>],
        grid: Grid,
    ) -> Result<()> {
        let mut machine = self.machine(buffers, None);
        let fresh = machine.enter(code, arguments)?;
        for block in places(grid.blocks) {
            let size = [0, 1, 2].map(|axis| {
                let left = grid.items.map(|items| items[axis] - block[axis] as u32 * grid.block[axis]);
                grid.block[axis].min(left.unwrap_or(u32::MAX))
            });
            let ids = places(size).enumerate().map(|(number, thread)| Ids {
                number,
                iteration: 0,
                thread: thread.into(),
                block: block.into(),
            });
            let mut threads: Vec<_> = ids.map(|ids| fresh.placed(ids)).collect();
            if !group::run_block(&mut machine, &mut threads)? {
                break;
            }
        }
        Ok(())
    }
}
