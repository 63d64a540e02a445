//! A parallel range on a processor. Each of its threads claims spans of the range's units until none is left:
//!
//! ```text
//! while (first, end) = claim(units) { for each gang of first..end { for each lane { body } } }
//! ```
//!
//! A unit is a stated block, or a gang that runs in lockstep, or else one iteration; in that case a gang is as much
//! of a row as the span has. Only the start of a span needs a division.

use inkwell::IntPredicate::{SLT, ULT};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space};
use wavefit_ir::op::Effect;
use wavefit_ir::plan::{ArgumentSource, Layout};

use super::Position;
use super::lanes::{Gang, GangAxis, ROLLED};
use super::schedule::{Gain, Schedule};
use crate::llvm::Val;
use crate::lower::{Lowering, Thread};

/// The most iterations of a row in one gang. A float sum starts anew for each, which keeps its rounding errors small.
const LONGEST_RUN: u32 = 1 << 14;
/// The lanes that share one update of a counter.
const COUNTING_LANES: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Iteration,
    /// Lanes that run in lockstep only because it is faster.
    Gang(Gain),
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

/// Whether the code can tell what block it is in.
fn sees_block(function: &Function) -> bool {
    function.arrays.values().any(|array| array.space == Space::Shared)
        || function.all_insts().any(|inst| function.kind(inst).effect().is_some_and(Effect::needs_block))
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn spans(&mut self, inst: InstId, body: RegionId) {
        let (function, backend) = (self.function, self.job.backend);
        let (operands, indices) = (function.parallel(inst, body), &function.regions[body].params);
        let stated = if sees_block(function) { function.block(operands) } else { Vec::new() };
        let mut threads = [vec![1; indices.len() - stated.len()], stated.clone()].concat();
        let last = threads.len() - 1;
        let is_spread = |axis: usize| threads[axis] > 1 || (stated.is_empty() && axis == last);
        let mut schedule = Schedule::new(function, body, &(0..=last).map(is_spread).collect::<Vec<_>>());
        let mut unit = if stated.is_empty() { Unit::Iteration } else { Unit::Block };
        let may_vectorise = self.job.variant.layout >= Layout::Rows && self.job.variant.apart;
        if stated.is_empty()
            && self.job.options.width > 1
            && let Some(gain) = schedule.join_where_it_pays(body, may_vectorise)
        {
            unit = Unit::Gang(gain);
            threads[last] = match gain {
                // A second register hides the latency of the first, but masks over two are slow.
                Gain::EvenLoops => 2 * backend.vector_lanes(),
                Gain::UnevenLoops => backend.vector_lanes(),
                Gain::Counters => COUNTING_LANES,
            };
        }

        self.address_in_64_bits();
        let shared = self.declare_shared_arrays(body);
        let axes: Vec<_> = operands
            .bounds
            .iter()
            .zip(&threads)
            .map(|(bounds, &threads)| self.span_axis(bounds.map(|bound| self.value(bound)), threads))
            .collect();
        let emit = &self.emit;
        let product = |a, b| emit.intrinsic("umul.fix.sat", &[a, b, emit.int(32, 0)]);
        let units = axes[1..].iter().fold(axes[0].units, |units, axis| product(units, axis.units));

        let [begin, span, gang, next_span, finish, done] = [(); 6].map(|()| emit.new_block());
        let span_phis = [(); 2].map(|()| emit.phi(span, emit.int_type(64)));
        let claimed = backend.claim(emit, units);
        emit.branch(emit.icmp(ULT, claimed[0], claimed[1]), begin, done);
        emit.enter(begin);
        let totals = self.begin_own_reductions(body, threads.iter().product());
        let emit = &self.emit;
        span_phis.iter().zip(claimed).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.jump(span);

        emit.enter(span);
        let [first, end] = span_phis.map(|phi| phi.as_basic_value());
        let starts = [self.digits(first, axes.iter().map(|axis| axis.units)), vec![emit.sub(end, first)]].concat();
        let phis: Vec<_> = starts.iter().map(|_| emit.phi(gang, emit.int_type(64))).collect();
        phis.iter().zip(starts).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.jump(gang);

        emit.enter(gang);
        let mut digits: Vec<_> = phis.iter().map(|phi| phi.as_basic_value()).collect();
        let left = digits.pop().expect("the last phi counts the units that are left");
        let least = |a, b| emit.intrinsic("umin", &[a, b]);
        let taken = match unit {
            Unit::Iteration => {
                least(least(left, emit.sub(axes[last].units, digits[last])), emit.int(64, LONGEST_RUN.into()))
            }
            _ => emit.int(64, 1),
        };
        let thread = Thread { number: emit.int(32, 0), count: threads.iter().product() };
        let (thread_ids, block_ids) = (Vec::new(), digits[digits.len() - stated.len()..].to_vec());
        self.position = Some(Position { thread, indices: indices.to_vec(), thread_ids, block_ids });
        let mut lanes = self.gang_at(body, &axes, &digits, unit == Unit::Block && schedule.has_joint());
        match unit {
            Unit::Block if schedule.has_joint() => self.lockstep(body, shared, &lanes, &schedule),
            Unit::Block => self.lane_by_lane(body, shared, &lanes, &schedule),
            Unit::Gang(gain) => {
                self.lockstep_if_whole(body, Gang { is_one_vector: gain != Gain::Counters, ..lanes }, &schedule)
            }
            Unit::Iteration => {
                (lanes.axes[last].count, lanes.axes[last].threads) = (self.emit.resize(taken, 32, false), LONGEST_RUN);
                self.lane_by_lane(body, shared, &lanes, &schedule);
            }
        }
        self.carry_sums(&totals);

        let emit = &self.emit;
        let left = emit.sub(left, taken);
        let nexts = self.advance(&axes, digits, taken).into_iter().chain([left]);
        phis.iter().zip(nexts).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.branch(emit.equals(left, 0), next_span, gang);
        self.keep_single();

        emit.enter(next_span);
        let claimed = backend.claim(emit, units);
        span_phis.iter().zip(claimed).for_each(|(phi, value)| phi.add_incoming(&[(&value, emit.block())]));
        emit.branch(emit.icmp(ULT, claimed[0], claimed[1]), span, finish);
        self.keep_single();
        emit.enter(finish);
        self.end_own_reductions(&totals);
        self.emit.jump(done);
        self.emit.enter(done);
    }

    /// Tells LLVM that copies of the loop that was just closed would gain nothing.
    fn keep_single(&self) {
        let branch = self.emit.block().get_terminator().expect("the loop was just closed");
        self.describe_loop(branch, &[ROLLED.into(), r#"!"llvm.loop.unswitch.nontrivial.disable""#.into()]);
    }

    /// A 32-bit offset saves a processor nothing, and hides from the vectoriser that accesses are consecutive.
    fn address_in_64_bits(&mut self) {
        self.job.variant.small = false;
        for (source, value) in &mut self.arguments {
            if let ArgumentSource::Stride(..) = source {
                *value = self.emit.resize(*value, 64, false);
            }
        }
    }

    /// A thread runs one block at a time, so its stack holds these. They lead the body, and this gives their number.
    fn declare_shared_arrays(&mut self, body: RegionId) -> usize {
        let function = self.function;
        let locals = function.regions[body].insts.iter().take_while(|&&inst| function.kind(inst) == InstKind::Local);
        let is_shared = |&value: &_| function.array(value).is_some_and(|array| array.space == Space::Shared);
        let arrays: Vec<_> = locals.map(|&inst| function.results(inst)[0]).take_while(is_shared).collect();
        for &array in &arrays {
            let words = function.array_bytes(array).div_ceil(8).max(1) as u32;
            self.values[array] = Some(self.emit.stack_array(self.emit.int_type(64), words));
        }
        arrays.len()
    }

    fn span_axis(&self, [start, end]: [Val<'c>; 2], threads: u32) -> Axis<'c> {
        let (emit, size) = (&self.emit, self.emit.int(64, threads.into()));
        let extent = emit.select(emit.icmp(SLT, start, end), emit.sub(end, start), emit.int(64, 0));
        let has_rest = emit.not(emit.equals(emit.urem(extent, size), 0));
        Axis { start, extent, threads, units: emit.add(emit.udiv(extent, size), emit.resize(has_rest, 64, false)) }
    }

    /// The gang of the unit with these digits. It defines the indices of its first lane.
    fn gang_at(&mut self, body: RegionId, axes: &[Axis<'c>], digits: &[Val<'c>], is_whole: bool) -> Gang<'c> {
        let mut gang = Gang { axes: Vec::new(), is_one_vector: false };
        for ((axis, &digit), &index) in axes.iter().zip(digits).zip(&self.function.regions[body].params) {
            let (emit, threads) = (&self.emit, axis.threads);
            let size = emit.int(64, threads.into());
            let offset = emit.mul(digit, size);
            let count = if is_whole { size } else { emit.intrinsic("umin", &[emit.sub(axis.extent, offset), size]) };
            let first = emit.add(axis.start, offset);
            gang.axes.push(GangAxis { index, first, count: emit.resize(count, 32, false), threads });
            self.values[index] = Some(first);
        }
        gang
    }

    /// The digits of the unit that is `taken` further on, which is in the same row or starts the next.
    fn advance(&self, axes: &[Axis<'c>], mut digits: Vec<Val<'c>>, taken: Val<'c>) -> Vec<Val<'c>> {
        let (emit, mut carry) = (&self.emit, taken);
        for (axis, digit) in axes.iter().zip(&mut digits).skip(1).rev() {
            let sum = emit.add(*digit, carry);
            let fits = emit.icmp(ULT, sum, axis.units);
            (*digit, carry) = (emit.select(fits, sum, emit.int(64, 0)), emit.resize(emit.not(fits), 64, false));
        }
        digits[0] = emit.add(digits[0], carry);
        digits
    }

    /// Each lane runs the body from one of its instructions to its end.
    fn lane_by_lane(&mut self, body: RegionId, from: usize, gang: &Gang<'c>, schedule: &Schedule<'_>) {
        let loops = self.open_lanes(gang, None);
        self.finish_iteration(body, from);
        self.close_lanes(loops, gang, (schedule, &self.function.regions[body].insts[from..]), &[]);
    }

    /// The short gang at the end of a row goes lane by lane.
    fn lockstep_if_whole(&mut self, body: RegionId, mut gang: Gang<'c>, schedule: &Schedule<'_>) {
        let (last, lanes) = (gang.axes.len() - 1, self.emit.int(32, gang.lanes().into()));
        let [whole, short, after] = [(); 3].map(|()| self.emit.new_block());
        self.emit.branch(self.emit.icmp(ULT, gang.axes[last].count, lanes), short, whole);
        self.emit.enter(short);
        self.lane_by_lane(body, 0, &gang, schedule);
        self.emit.jump(after);
        self.emit.enter(whole);
        gang.axes[last].count = lanes;
        self.lockstep(body, 0, &gang, schedule);
        self.emit.jump(after);
        self.emit.enter(after);
    }
}
