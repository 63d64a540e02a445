//! A parallel range on a processor. Each of its threads claims spans of the range's units until none is left:
//!
//! ```text
//! while (first, end) = claim(units) { for each batch of first..end { for each lane { body } } }
//! ```
//!
//! A unit is a stated block, or a batch that runs in lockstep, or else one iteration; in that case a batch is as much
//! of a row as the span has. Only the start of a span needs a division.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use inkwell::IntPredicate::{SLT, ULT};
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::Op;

use super::host::vector_lanes;
use super::lanes::{Batch, BatchAxis, ROLLED};
use super::schedule::{Gain, Schedule};
use crate::analysis::sees_block;
use crate::llvm::Val;
use crate::llvm::translate::Translator;

/// The most iterations of a row in one batch. A float sum starts anew for each, which keeps its rounding errors small.
const LONGEST_RUN: u32 = 1 << 14;
/// The lanes that share one update of a counter.
const COUNTING_LANES: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Iteration,
    /// Lanes that run in lockstep only because it is faster.
    Batch(Gain),
    Block,
}

/// An axis of the range. Its numbers are `i64`.
struct Axis<'c> {
    start: Val<'c>,
    extent: Val<'c>,
    /// The iterations of a unit along it, and the units that cover it.
    threads: u32,
    units: Val<'c>,
}

/// The translator, inside the parallel loop.
pub struct RangeLoop<'t, 'a, 'c> {
    translator: &'t mut Translator<'a, 'c>,
    /// The number of the lane at hand in its batch, an `i32`.
    pub lane: Val<'c>,
}

impl<'a, 'c> Deref for RangeLoop<'_, 'a, 'c> {
    type Target = Translator<'a, 'c>;

    fn deref(&self) -> &Self::Target {
        self.translator
    }
}

impl DerefMut for RangeLoop<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.translator
    }
}

/// Translates a whole function that has a parallel loop. A thread that gets no span does nothing once it knows the
/// bounds.
pub fn translate(translator: &mut Translator<'_, '_>, parallel: InstId, body: RegionId) {
    let function = translator.function;
    let (insts, place) = (&function.regions[function.body].insts, function.position(parallel));
    let is_bound = |result: &ValueId| function.operands(parallel).contains(result);
    let known = insts.iter().rposition(|&inst| function.results(inst).iter().any(is_bound)).map_or(0, |last| last + 1);
    insts[..known].iter().for_each(|&inst| translator.inst(inst, None));
    RangeLoop { lane: translator.emit.int(32, 0), translator }.spans(parallel, body, &insts[known..place]);
    insts[place + 1..].iter().for_each(|&inst| translator.inst(inst, None));
}

impl<'c> RangeLoop<'_, '_, 'c> {
    fn spans(&mut self, inst: InstId, body: RegionId, prologue: &[InstId]) {
        let function = self.function;
        let (operands, indices) = (function.parallel(inst, body), &function.regions[body].params);
        let stated = if sees_block(function) { function.block(operands) } else { Vec::new() };
        let mut threads = [vec![1; indices.len() - stated.len()], stated.clone()].concat();
        let last = threads.len() - 1;
        let is_spread = |axis: usize| threads[axis] > 1 || (stated.is_empty() && axis == last);
        let mut schedule = Schedule::new(self.thread, body, &(0..=last).map(is_spread).collect::<Vec<_>>());
        let mut unit = if stated.is_empty() { Unit::Iteration } else { Unit::Block };
        let may_vectorise = self.thread.has_no_aliases;
        if stated.is_empty()
            && self.options.width > 1
            && let Some(gain) = schedule.join_where_it_pays(body, may_vectorise)
        {
            unit = Unit::Batch(gain);
            threads[last] = match gain {
                // A second register hides the latency of the first, but masks over two are slow.
                Gain::EvenLoops => 2 * vector_lanes(),
                Gain::UnevenLoops => vector_lanes(),
                Gain::Counters => COUNTING_LANES,
            };
        }

        let axes: Vec<_> = operands
            .bounds
            .iter()
            .zip(&threads)
            .map(|(bounds, &threads)| self.span_axis(bounds.map(|bound| self.integer(bound, 64)), threads))
            .collect();
        let emit = self.emit;
        let product = |a, b| emit.intrinsic("umul.fix.sat", &[a, b, emit.int(32, 0)]);
        let units = axes[1..].iter().fold(axes[0].units, |units, axis| product(units, axis.units));

        let [begin, span, batch, next_span, finish, idle] = [(); 6].map(|()| emit.new_block());
        let span_phis = [(); 2].map(|()| emit.phi(span, emit.int_type(64)));
        let claimed = self.claim(units);
        emit.branch(emit.icmp(ULT, claimed[0], claimed[1]), begin, idle);
        emit.enter(begin);
        prologue.iter().for_each(|&inst| self.inst(inst, None));
        let sums = self.begin_sums(inst);
        let emit = self.emit;
        span_phis.iter().zip(claimed).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.jump(span);

        emit.enter(span);
        let [first, end] = span_phis.map(|phi| phi.as_basic_value());
        let starts = [self.digits(&axes, first), vec![emit.sub(end, first)]].concat();
        let phis: Vec<_> = starts.iter().map(|_| emit.phi(batch, emit.int_type(64))).collect();
        phis.iter().zip(starts).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.jump(batch);

        emit.enter(batch);
        let mut digits: Vec<_> = phis.iter().map(|phi| phi.as_basic_value()).collect();
        let left = digits.pop().expect("the last phi counts the units that are left");
        let least = |a, b| emit.intrinsic("umin", &[a, b]);
        let taken = match unit {
            Unit::Iteration => {
                least(least(left, emit.sub(axes[last].units, digits[last])), emit.int(64, LONGEST_RUN.into()))
            }
            _ => emit.int(64, 1),
        };
        let mut lanes = self.batch_at(body, &axes, &digits, unit == Unit::Block && schedule.has_joint());
        let (thread_ids, block_ids) =
            (self.ids(body, Op::ThreadId, stated.len()), self.ids(body, Op::BlockId, stated.len()));
        thread_ids.iter().for_each(|&(axis, id)| lanes.axes[axis].thread_id = Some(id));
        block_ids.iter().for_each(|&(axis, id)| self.values[id] = Some(digits[axis]));
        let ids = thread_ids.len() + block_ids.len();
        match unit {
            Unit::Block if schedule.has_joint() => self.lockstep(body, ids, &lanes, &schedule),
            Unit::Block => self.lane_by_lane(body, ids, &lanes, &schedule),
            Unit::Batch(gain) => {
                self.lockstep_if_whole(body, Batch { is_one_vector: gain != Gain::Counters, ..lanes }, &schedule)
            }
            Unit::Iteration => {
                (lanes.axes[last].count, lanes.axes[last].threads) = (self.emit.resize(taken, 32, false), LONGEST_RUN);
                self.lane_by_lane(body, ids, &lanes, &schedule);
            }
        }
        self.carry_sums(&sums);

        let emit = self.emit;
        let left = emit.sub(left, taken);
        let nexts = self.advance(&axes, digits, taken).into_iter().chain([left]);
        phis.iter().zip(nexts).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.branch(emit.equals(left, 0), next_span, batch);
        self.keep_single();

        emit.enter(next_span);
        let claimed = self.claim(units);
        span_phis.iter().zip(claimed).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.branch(emit.icmp(ULT, claimed[0], claimed[1]), span, finish);
        self.keep_single();
        emit.enter(idle);
        emit.return_void();
        emit.enter(finish);
        for (array, total) in sums {
            emit.store(self.value(array), emit.load(self.type_of(array), total));
        }
    }

    /// Tells LLVM that copies of the loop that was just closed would gain nothing.
    fn keep_single(&self) {
        let branch = self.emit.block().get_terminator().expect("the loop was just closed");
        self.describe_loop(branch, &[ROLLED.into(), r#"!"llvm.loop.unswitch.nontrivial.disable""#.into()]);
    }

    /// The first and the end of the next span of the range's units that this thread is to run. It is empty when none is
    /// left.
    fn claim(&self, units: Val<'c>) -> [Val<'c>; 2] {
        let emit = self.emit;
        let pair = emit.context.struct_type(&[emit.int_type(64); 2], false);
        let span = emit.call("wavefit_claim", pair.into(), &[units]).into_struct_value();
        [0, 1].map(|member| emit.builder.build_extract_value(span, member, "").expect("it is a pair"))
    }

    /// The private floats that the loop adds to. Each has a second cell, for its total over the batches.
    fn begin_sums(&self, parallel: InstId) -> Vec<(ValueId, Val<'c>)> {
        let (function, emit) = (self.function, self.emit);
        let sums = function.walk(&[parallel]).filter(|&inst| function.kind(inst) == InstKind::Op(Op::AtomicAdd));
        let is_own = |&array: &ValueId| {
            function.space(array) == Some(Space::Private) && matches!(function.ty(array), Scalar::F32 | Scalar::F64)
        };
        let arrays = BTreeSet::from_iter(sums.map(|inst| function.operands(inst)[0]).filter(is_own));
        let begin = |array: ValueId| {
            let total = emit.stack_array(self.type_of(array), 1);
            emit.store(total, self.identity(Op::Add, function.ty(array)));
            (array, total)
        };
        arrays.into_iter().map(begin).collect()
    }

    /// Moves a batch's sums to their totals.
    fn carry_sums(&self, sums: &[(ValueId, Val<'c>)]) {
        let emit = self.emit;
        for &(array, total) in sums {
            let (ty, sum) = (self.type_of(array), self.value(array));
            emit.store(total, emit.fadd(emit.load(ty, total), emit.load(ty, sum)));
            emit.store(sum, self.identity(Op::Add, self.function.ty(array)));
        }
    }

    /// The ids that lead the body, each with the axis of the range that it is of.
    fn ids(&self, body: RegionId, op: Op, stated: usize) -> Vec<(usize, ValueId)> {
        let (function, region) = (self.function, &self.function.regions[body]);
        let axis = |inst: InstId| Some(function.constant(function.operands(inst)[0])?.bits() as usize);
        let insts = region.insts.iter().filter(|&&inst| function.kind(inst) == InstKind::Op(op));
        insts
            .filter_map(|&inst| Some((region.params.len() - stated + axis(inst)?, function.results(inst)[0])))
            .collect()
    }

    fn span_axis(&self, [start, end]: [Val<'c>; 2], threads: u32) -> Axis<'c> {
        let (emit, size) = (self.emit, self.emit.int(64, threads.into()));
        let extent = emit.select(emit.icmp(SLT, start, end), emit.sub(end, start), emit.int(64, 0));
        let has_rest = emit.not(emit.equals(emit.urem(extent, size), 0));
        Axis { start, extent, threads, units: emit.add(emit.udiv(extent, size), emit.resize(has_rest, 64, false)) }
    }

    /// The batch of the unit with these digits. It defines the indices of its first lane.
    fn batch_at(&mut self, body: RegionId, axes: &[Axis<'c>], digits: &[Val<'c>], is_whole: bool) -> Batch<'c> {
        let mut batch = Batch { axes: Vec::new(), is_one_vector: false };
        for ((axis, &digit), &index) in axes.iter().zip(digits).zip(&self.function.regions[body].params) {
            let (emit, threads) = (self.emit, axis.threads);
            let size = emit.int(64, threads.into());
            let offset = emit.mul(digit, size);
            let count = if is_whole { size } else { emit.intrinsic("umin", &[emit.sub(axis.extent, offset), size]) };
            let first = emit.add(axis.start, offset);
            batch.axes.push(BatchAxis { index, thread_id: None, first, count: emit.resize(count, 32, false), threads });
            self.values[index] = Some(emit.resize(first, self.function.ty(index).bits(), false));
        }
        batch
    }

    /// The place along each axis of the unit with this number.
    fn digits(&self, axes: &[Axis<'c>], mut number: Val<'c>) -> Vec<Val<'c>> {
        let mut digits = vec![number; axes.len()];
        for (digit, axis) in digits.iter_mut().zip(axes).skip(1).rev() {
            (*digit, number) = (self.emit.urem(number, axis.units), self.emit.udiv(number, axis.units));
        }
        digits[0] = number;
        digits
    }

    /// The digits of the unit that is `taken` further on, which is in the same row or starts the next.
    fn advance(&self, axes: &[Axis<'c>], mut digits: Vec<Val<'c>>, taken: Val<'c>) -> Vec<Val<'c>> {
        let (emit, mut carry) = (self.emit, taken);
        for (axis, digit) in axes.iter().zip(&mut digits).skip(1).rev() {
            let sum = emit.add(*digit, carry);
            let fits = emit.icmp(ULT, sum, axis.units);
            (*digit, carry) = (emit.select(fits, sum, emit.int(64, 0)), emit.resize(emit.not(fits), 64, false));
        }
        digits[0] = emit.add(digits[0], carry);
        digits
    }

    /// Each lane runs the body from one of its instructions to its end.
    fn lane_by_lane(&mut self, body: RegionId, from: usize, batch: &Batch<'c>, schedule: &Schedule<'_>) {
        let (loops, insts) = (self.open_lanes(batch, None), &self.function.regions[body].insts[from..]);
        let done = self.new_exit(&[]);
        self.loops.insert(body, [done.clone(), done.clone()]);
        insts.iter().for_each(|&inst| self.inst(inst, None));
        self.emit.enter(done.block);
        self.close_lanes(loops, batch, (schedule, insts), &[]);
    }

    /// The short batch at the end of a row goes lane by lane.
    fn lockstep_if_whole(&mut self, body: RegionId, mut batch: Batch<'c>, schedule: &Schedule<'_>) {
        let (last, lanes) = (batch.axes.len() - 1, self.emit.int(32, batch.lanes().into()));
        let [whole, short, after] = [(); 3].map(|()| self.emit.new_block());
        self.emit.branch(self.emit.icmp(ULT, batch.axes[last].count, lanes), short, whole);
        self.emit.enter(short);
        self.lane_by_lane(body, 0, &batch, schedule);
        self.emit.jump(after);
        self.emit.enter(whole);
        batch.axes[last].count = lanes;
        self.lockstep(body, 0, &batch, schedule);
        self.emit.jump(after);
        self.emit.enter(after);
    }
}
