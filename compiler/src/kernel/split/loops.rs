//! The launch of a parallel loop: its range, and whether its threads can do the serial work before it.

use wavefit_ir::function::{InstId, RegionId, ValueId};
use wavefit_ir::op::Effect;
use wavefit_ir::plan::{Axis, Range, Step};

use super::{Splitter, Work};

/// The instructions that every thread of a loop may repeat, to save a serial task.
const MOST_REPEATED: usize = 16;

impl Splitter<'_> {
    /// Whether the loop's threads would all read what the serial task does, and nothing else needs that.
    pub(super) fn can_merge(&self, serial: &[Work], parallel: InstId, body: RegionId) -> bool {
        let (kernel, serial) = (self.kernel, &Vec::from_iter(serial.iter().map(Work::inst))[..]);
        let operands = kernel.parallel(parallel, body);
        let host_knows_range = self.stays_on_device(parallel, body)
            || operands.bounds.as_flattened().iter().all(|&bound| self.is_on_host(bound));
        if !self.merges
            || !(1..=MOST_REPEATED).contains(&serial.len())
            || !host_knows_range
            || !self.is_on_host(operands.cap)
        {
            return false;
        }
        let both: Vec<_> = kernel.walk(&[serial, &[parallel]].concat()).collect();
        let is_written = |array: ValueId| {
            both.iter().any(|&inst| {
                kernel.kind(inst).effect().is_some_and(Effect::writes) && kernel.operands(inst)[0] == array
            })
        };
        let is_own = |value: ValueId| {
            both.iter().flat_map(|&inst| kernel.operands(inst)).filter(|&&operand| operand == value).count()
                == self.uses[value]
        };
        serial.iter().all(|&inst| match kernel.kind(inst).effect() {
            Some(Effect::Pure) => is_own(kernel.results(inst)[0]),
            Some(Effect::Read) => is_own(kernel.results(inst)[0]) && !is_written(kernel.operands(inst)[0]),
            _ => false,
        })
    }

    pub(super) fn launch_merged(&mut self, serial: Vec<Work>, parallel: InstId, body: RegionId) {
        let (range, own) = (self.range(parallel, body), Work::Inst(parallel));
        let merged = self.add_task([&serial[..], std::slice::from_ref(&own)].concat(), Some(range.clone()));
        let otherwise = [self.add_task(serial, None), self.add_task(vec![own], Some(range))];
        self.push(Step::LaunchMerged { merged, otherwise });
    }

    fn needs_whole_blocks(&self, parallel: InstId) -> bool {
        self.kernel.walk(&[parallel]).any(|inst| self.kernel.kind(inst).effect().is_some_and(Effect::is_cooperative))
    }

    /// A grid-stride loop over one axis suits any extent, so the host need not wait to learn it.
    fn stays_on_device(&self, parallel: InstId, body: RegionId) -> bool {
        let is_on_device = |bounds: &[ValueId; 2]| !bounds.iter().all(|&bound| self.is_on_host(bound));
        matches!(self.kernel.parallel(parallel, body).bounds, [bounds] if is_on_device(bounds) && !self.needs_whole_blocks(parallel))
    }

    pub(super) fn range(&mut self, inst: InstId, body: RegionId) -> Range {
        let (kernel, needs_whole_blocks) = (self.kernel, self.needs_whole_blocks(inst));
        let operands = kernel.parallel(inst, body);
        let bounds = if self.stays_on_device(inst, body) { &[] } else { operands.bounds };
        let registers = self.read(&[bounds.as_flattened(), &[operands.cap]].concat());
        let axes = bounds.iter().zip(registers.as_chunks().0).map(|(&bounds, &[start, end])| Axis {
            start,
            end,
            is_constant: kernel.constant_extent(bounds).is_some(),
        });
        Range {
            axes: axes.collect(),
            block: kernel.block(operands),
            cap: registers[registers.len() - 1],
            needs_whole_blocks,
            ..Range::default()
        }
    }
}
