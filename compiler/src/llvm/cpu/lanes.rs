//! A batch is the iterations that a processor's thread takes at once, as its lanes. This is the loop over them, with
//! what LLVM's vectoriser must be told of it.

use hashbrown::HashSet;
use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::values::{BasicValue, InstructionOpcode, InstructionValue, MetadataValue, PhiValue};
use wavefit_ir::function::{InstId, Space, ValueId};

use super::schedule::Schedule;
use super::slots::Slot;
use super::spans::RangeLoop;
use crate::llvm::{Emitter, Val};

/// Past this many instructions, vectorising takes longer than it can be worth.
const MOST_VECTORISED: usize = 2000;

pub struct BatchAxis<'c> {
    pub index: ValueId,
    /// The value of `thread_id` along it, if the body asks for that.
    pub thread_id: Option<ValueId>,
    /// The index of its first lane.
    pub first: Val<'c>,
    /// Its lanes, an `i32` above zero.
    pub count: Val<'c>,
    /// The most lanes that it can have.
    pub threads: u32,
}

pub struct Batch<'c> {
    pub axes: Vec<BatchAxis<'c>>,
    /// Whether one vector, however wide, is to hold all lanes, so that their slots can become registers.
    pub is_one_vector: bool,
}

impl Batch<'_> {
    pub fn lanes(&self) -> u32 {
        self.axes.iter().map(|axis| axis.threads).product()
    }

    pub fn is_one_row(&self) -> bool {
        self.axes.iter().filter(|axis| axis.threads > 1).count() == 1
    }
}

/// Takes the carried value and the counter, and gives the next value.
pub trait Step<'c>: FnOnce(Val<'c>, Val<'c>) -> Val<'c> {}

impl<'c, F: FnOnce(Val<'c>, Val<'c>) -> Val<'c>> Step<'c> for F {}

/// An open loop that runs at least once, with an `i32` counter from zero.
pub struct Counted<'c> {
    counter: PhiValue<'c>,
    head: BasicBlock<'c>,
    count: Val<'c>,
}

impl<'c> Counted<'c> {
    pub fn open(emit: &Emitter<'_, 'c>, count: Val<'c>) -> Self {
        let head = emit.new_block();
        let counter = emit.phi(head, emit.int_type(32));
        counter.add_incoming(&[(&emit.int(32, 0), emit.block())]);
        emit.jump(head);
        emit.enter(head);
        Counted { counter, head, count }
    }

    pub fn counter(&self) -> Val<'c> {
        self.counter.as_basic_value()
    }

    /// Gives the branch back to its head.
    pub fn close(self, emit: &Emitter<'_, 'c>) -> InstructionValue<'c> {
        let (latch, after) = (emit.block(), emit.new_block());
        let next = emit.never_wrapping(emit.add(self.counter(), emit.int(32, 1)), true);
        self.counter.add_incoming(&[(&next, latch)]);
        emit.branch(emit.icmp(IntPredicate::ULT, next, self.count), self.head, after);
        emit.enter(after);
        latch.get_terminator().expect("the branch was just built")
    }
}

impl<'c> RangeLoop<'_, '_, 'c> {
    /// Opens a loop for each axis that has several lanes, and defines the indices and the ids. A batch that is one row
    /// may be cut down to those `listed`, with their count.
    pub(super) fn open_lanes(&mut self, batch: &Batch<'c>, listed: Option<(Slot<'c>, Val<'c>)>) -> Vec<Counted<'c>> {
        let (mut loops, mut number) = (Vec::new(), self.emit.int(32, 0));
        for axis in &batch.axes {
            let emit = self.emit;
            let counted =
                (axis.threads > 1).then(|| Counted::open(emit, listed.map_or(axis.count, |(_, count)| count)));
            let lane = match (&counted, listed) {
                (Some(counted), Some((list, _))) => list.load(emit, counted.counter()),
                (Some(counted), None) => counted.counter(),
                (None, _) => emit.int(32, 0),
            };
            loops.extend(counted);
            self.define(axis.thread_id.as_slice(), &[emit.resize(lane, 64, false)]);
            number = emit.mul_add_exactly(number, emit.int(32, axis.threads.into()), lane);
            if axis.threads > 1 {
                self.values[axis.index] = Some(self.lane_index(axis, lane));
            }
        }
        self.lane = number;
        loops
    }

    fn lane_index(&self, axis: &BatchAxis<'c>, lane: Val<'c>) -> Val<'c> {
        let emit = self.emit;
        let ty = self.function.ty(axis.index);
        let [first, lane] = [axis.first, lane].map(|number| emit.resize(number, ty.bits(), false));
        emit.never_wrapping(emit.add(first, lane), !ty.is_signed())
    }

    /// Closes the loops, in which `insts` were translated. `slots` are arrays of which each lane has its own element.
    pub(super) fn close_lanes(
        &self,
        mut loops: Vec<Counted<'c>>,
        batch: &Batch<'c>,
        (schedule, insts): (&Schedule<'_>, &[InstId]),
        slots: &[Val<'c>],
    ) {
        let Some(innermost) = loops.pop() else { return };
        let (function, head, count) = (self.function, innermost.head, innermost.count);
        let (branch, after) = (innermost.close(self.emit), self.emit.block());
        let mut hints = lane_hints(batch, count);
        if function.walk(insts).count() > MOST_VECTORISED {
            hints = vec![r#"!"llvm.loop.vectorize.width", i32 1"#.into(), ROLLED.into()];
        }
        let group = self.describe_loop(branch, &hints);
        if self.thread.has_no_aliases && schedule.may_promise_independence(insts) {
            let is_common = |value: ValueId| matches!(function.space(value), Some(Space::Global | Space::Shared));
            let arrays = function.walk(insts).filter_map(|inst| function.operands(inst).first().copied());
            let arrays = arrays.filter(|&value| is_common(value)).map(|array| self.value(array));
            let bases: HashSet<_> = arrays.chain(slots.iter().copied()).collect();
            let blocks = std::iter::successors(Some(head), |block| block.get_next_basic_block());
            for access in blocks.take_while(|&block| block != after).flat_map(|block| block.get_instructions()) {
                if accessed_base(access).is_some_and(|base| bases.contains(&base)) {
                    self.attach(access, "llvm.access.group", group);
                }
            }
        }
        loops.into_iter().rev().for_each(|outer| _ = self.describe_loop(outer.close(self.emit), &[ROLLED.into()]));
    }

    /// A loop over the numbers of all lanes of a batch.
    pub(super) fn for_each_lane(&self, batch: &Batch<'c>, visit: impl FnOnce(Val<'c>)) {
        let count = self.emit.int(32, batch.lanes().into());
        let counted = Counted::open(self.emit, count);
        visit(counted.counter());
        self.describe_loop(counted.close(self.emit), &lane_hints(batch, count));
    }

    /// As [`Self::fold`], over all lanes of a batch.
    pub(super) fn fold_lanes(&self, batch: &Batch<'c>, first: Val<'c>, step: impl Step<'c>) -> Val<'c> {
        let count = self.emit.int(32, batch.lanes().into());
        self.fold(count, &lane_hints(batch, count), first, step)
    }

    /// A loop of at least one iteration that carries a value, and gives its last.
    pub(super) fn fold(&self, count: Val<'c>, hints: &[String], first: Val<'c>, step: impl Step<'c>) -> Val<'c> {
        let (emit, before) = (self.emit, self.emit.block());
        let counted = Counted::open(emit, count);
        let carried = emit.phi(counted.head, first.get_type());
        let next = step(carried.as_basic_value(), counted.counter());
        carried.add_incoming(&[(&first, before), (&next, emit.block())]);
        self.describe_loop(counted.close(emit), hints);
        next
    }

    /// Gives a loop its hints. The accesses that join the group that this returns are independent between iterations.
    pub(super) fn describe_loop(&self, branch: InstructionValue<'c>, hints: &[String]) -> MetadataValue<'c> {
        // LLVM's C interface cannot make distinct nodes, but its parser can.
        let hints: String = hints.iter().map(|hint| format!(", !{{{hint}}}")).collect();
        let text = format!(
            "!nodes = !{{!0, !1}}\n!0 = distinct !{{!0, !{{!\"llvm.loop.parallel_accesses\", !1}}{hints}}}\n\
             !1 = distinct !{{}}\n\0"
        );
        let buffer = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "hints");
        let parsed = self.emit.context.create_module_from_ir(buffer).expect("the hints are valid metadata");
        let nodes = parsed.get_global_metadata("nodes");
        self.attach(branch, "llvm.loop", nodes[0]);
        nodes[1]
    }

    fn attach(&self, inst: InstructionValue<'c>, kind: &str, node: MetadataValue<'c>) {
        inst.set_metadata(node, self.emit.context.get_kind_id(kind)).expect("the metadata is a node");
    }
}

/// Unrolled first, a loop would never reach the vectoriser.
pub const ROLLED: &str = r#"!"llvm.loop.unroll.disable""#;

fn lane_hints(batch: &Batch<'_>, count: Val<'_>) -> Vec<String> {
    match count.into_int_value().get_zero_extended_constant() {
        Some(count) if batch.is_one_vector => {
            vec![ROLLED.into(), format!(r#"!"llvm.loop.vectorize.width", i32 {count}"#)]
        }
        Some(_) => vec![ROLLED.into()],
        None => Vec::new(),
    }
}

/// The array that a load or a store reaches into.
fn accessed_base(access: InstructionValue<'_>) -> Option<Val<'_>> {
    let place = match access.get_opcode() {
        InstructionOpcode::Load => 0,
        InstructionOpcode::Store => 1,
        _ => return None,
    };
    let mut pointer = access.get_operand(place)?.value()?;
    while let Some(offset) =
        pointer.as_instruction_value().filter(|inst| inst.get_opcode() == InstructionOpcode::GetElementPtr)
    {
        pointer = offset.get_operand(0)?.value()?;
    }
    Some(pointer)
}
