//! Runs the lanes of a batch in lockstep, by cutting the body at its joint instructions.
//!
//! ```text
//! a;                          for lane { a }
//! for t in 0..n {             for t in 0..n {
//!     b; barrier(); c;            for lane { b }  for lane { c }
//! }                           }
//! ```
//!
//! Each piece, a segment, has a label, and each lane a state: the label of the segment that it runs next. Segments
//! come in the order of the text, and a loop goes on while any lane is at its head. Where lanes may have parted, a
//! segment is masked: it skips the lanes that are not at its label. Elsewhere nothing reads the state, and LLVM drops it.

use hashbrown::{HashMap, HashSet};
use inkwell::basic_block::BasicBlock;
use inkwell::values::{BasicValue, PhiValue};
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};

use super::lanes::{Batch, ROLLED};
use super::schedule::{Home, Schedule};
use super::slots::Slot;
use super::spans::RangeLoop;
use crate::analysis::escapes;
use crate::llvm::Val;
use crate::llvm::translate::Exit;

type Label = u32;

/// The state of a lane whose iteration has ended.
const ENDED: Label = 0;

/// What a lane leaves in slots at the end of a segment.
type Writes<'c> = Vec<(Slot<'c>, Val<'c>)>;

/// A joint instruction, with the labels of its regions' first segments, and of the segment after it.
#[derive(Clone, Copy)]
struct Joint {
    inst: InstId,
    inner: [Label; 2],
    after: Label,
}

/// Where a segment begins.
#[derive(Clone, Copy)]
struct Entry {
    label: Label,
    is_masked: bool,
}

pub struct Lockstep<'s, 'c> {
    pub batch: &'s Batch<'c>,
    schedule: &'s Schedule<'s>,
    state: Slot<'c>,
    labels: Label,
    /// The slot of each value that has one. For a private array, it is all lanes' copies.
    slots: HashMap<ValueId, Slot<'c>>,
    /// The joint loops, by their bodies.
    loops: HashMap<RegionId, Joint>,
}

impl<'c> RangeLoop<'_, '_, 'c> {
    /// Runs the body of the parallel loop from one of its instructions on.
    pub(super) fn lockstep(&mut self, body: RegionId, from: usize, batch: &Batch<'c>, schedule: &Schedule<'_>) {
        let state = Slot::new(self.emit, self.emit.int_type(32), batch.lanes());
        let mut run = Lockstep { batch, schedule, state, labels: 1, slots: HashMap::new(), loops: HashMap::new() };
        let insts = &self.function.regions[body].insts[from..];
        self.segments(&mut run, insts, Entry { label: 1, is_masked: false }, None);
    }

    /// `branch` is the `if` whose region this is.
    fn segments(&mut self, run: &mut Lockstep<'_, 'c>, mut insts: &[InstId], mut entry: Entry, branch: Option<Joint>) {
        let function = self.function;
        while let Some(place) = insts.iter().position(|&inst| run.schedule.is_joint(inst)) {
            let (before, inst) = (&insts[..place], insts[place]);
            let joint = Joint { inst, inner: [run.labels + 1, run.labels + 2], after: run.labels + 3 };
            run.labels = joint.after;
            let operands = self.operand_slots(run, inst);
            self.segment(run, before, entry, branch, Some((joint, &operands)));

            let is_masked = entry.is_masked || before.iter().any(|&inst| !escapes(function, inst).is_empty());
            entry = Entry { label: joint.after, is_masked: is_masked || !escapes(function, inst).is_empty() };
            match function.kind(inst) {
                InstKind::If(then, otherwise) => self.joint_branch(run, joint, [then, otherwise], is_masked),
                InstKind::For(body) if self.counts_uniformly(run, inst) => {
                    self.uniform_loop(run, joint, body, is_masked || !run.schedule.is_even(inst));
                    if entry.is_masked {
                        self.relabel(run, joint.inner[0], joint.after);
                    }
                }
                InstKind::For(body) | InstKind::Loop(body) => self.varying_loop(run, joint, body),
                _ => {
                    let result = function.results(inst).first().map(|&result| self.slot(run, result));
                    let is_active = |lane| self.is_at(run, lane, joint.after);
                    self.collective(run.batch, inst, &operands, result, is_masked.then_some(&is_active));
                }
            }
            insts = &insts[place + 1..];
        }
        self.segment(run, insts, entry, branch, None);
    }

    /// Slots in which the lanes leave the operands of an operation at which they meet.
    fn operand_slots(&self, run: &Lockstep<'_, 'c>, inst: InstId) -> Vec<(ValueId, Slot<'c>)> {
        let operands = match self.function.kind(inst).effect() {
            Some(effect) if effect.has_place() => self.function.place(inst).2,
            Some(_) => self.function.operands(inst),
            None => &[],
        };
        operands.iter().map(|&value| (value, Slot::new(self.emit, self.type_of(value), run.batch.lanes()))).collect()
    }

    fn counts_uniformly(&self, run: &Lockstep<'_, 'c>, inst: InstId) -> bool {
        run.schedule.are_uniform(&self.function.operands(inst)[..2])
    }

    fn joint_branch(&mut self, run: &mut Lockstep<'_, 'c>, joint: Joint, regions: [RegionId; 2], is_masked: bool) {
        let (function, condition) = (self.function, self.function.operands(joint.inst)[0]);
        let is_uniform = run.schedule.are_uniform(&[condition]);
        let [first, second, after] = [(); 3].map(|()| self.emit.new_block());
        match is_uniform {
            true => self.emit.branch(self.value(condition), first, second),
            false => self.emit.jump(first),
        }
        let blocks = [(first, if is_uniform { after } else { second }), (second, after)];
        for ((region, label), (block, next)) in regions.into_iter().zip(joint.inner).zip(blocks) {
            self.emit.enter(block);
            let entry = Entry { label, is_masked: is_masked || !is_uniform };
            self.segments(run, &function.regions[region].insts, entry, Some(joint));
            self.emit.jump(next);
        }
        self.emit.enter(after);
    }

    /// A `for` with one counter for all lanes. Those that reach its end are left at its head.
    fn uniform_loop(&mut self, run: &mut Lockstep<'_, 'c>, joint: Joint, body: RegionId, is_masked: bool) {
        let (function, emit) = (self.function, self.emit);
        let (index, bounds) = (function.regions[body].params[0], &function.operands(joint.inst)[..2]);
        let (start, end) = (self.value(bounds[0]), self.value(bounds[1]));
        let [head, inside, after] = [(); 3].map(|()| emit.new_block());
        let counter = emit.phi(head, start.get_type());
        counter.add_incoming(&[(&start, emit.block())]);
        emit.jump(head);
        emit.enter(head);
        let mut goes_on = self.is_below(index, counter.as_basic_value(), end);
        if is_masked {
            goes_on = emit.and(goes_on, self.any_at(run, joint.inner[0]));
        }
        emit.branch(goes_on, inside, after);
        emit.enter(inside);
        self.values[index] = Some(counter.as_basic_value());
        run.loops.insert(body, joint);
        self.segments(run, &function.regions[body].insts, Entry { label: joint.inner[0], is_masked }, None);
        let emit = self.emit;
        counter.add_incoming(&[(&emit.add(counter.as_basic_value(), emit.int_like(start, 1)), emit.block())]);
        emit.jump(head);
        emit.enter(after);
    }

    fn varying_loop(&mut self, run: &mut Lockstep<'_, 'c>, joint: Joint, body: RegionId) {
        let [inside, after] = [(); 2].map(|()| self.emit.new_block());
        let counter = self.poll_counter();
        self.emit.jump(inside);
        self.emit.enter(inside);
        self.poll(counter);
        run.loops.insert(body, joint);
        self.segments(run, &self.function.regions[body].insts, Entry { label: joint.inner[0], is_masked: true }, None);
        self.emit.branch(self.any_at(run, joint.inner[0]), inside, after);
        self.emit.enter(after);
    }

    fn is_at(&self, run: &Lockstep<'_, 'c>, lane: Val<'c>, label: Label) -> Val<'c> {
        self.emit.equals(run.state.load(self.emit, lane), label.into())
    }

    fn any_at(&self, run: &Lockstep<'_, 'c>, label: Label) -> Val<'c> {
        let emit = self.emit;
        self.fold_lanes(run.batch, emit.int(1, 0), |found, lane| emit.or(found, self.is_at(run, lane, label)))
    }

    /// The lanes that are at a label, and their count.
    fn list_lanes(&self, run: &Lockstep<'_, 'c>, label: Label) -> (Slot<'c>, Val<'c>) {
        let (emit, lanes) = (self.emit, run.batch.lanes());
        let list = Slot::new(emit, emit.int_type(32), lanes);
        let count = self.fold(emit.int(32, lanes.into()), &[ROLLED.into()], emit.int(32, 0), |count, lane| {
            list.store(emit, count, lane);
            emit.add(count, emit.encode(self.is_at(run, lane, label), 32))
        });
        (list, count)
    }

    fn relabel(&self, run: &Lockstep<'_, 'c>, from: Label, to: Label) {
        let emit = self.emit;
        self.for_each_lane(run.batch, |lane| {
            let state = run.state.load(emit, lane);
            run.state.store(emit, lane, emit.select(emit.equals(state, from.into()), emit.int(32, to.into()), state));
        });
    }

    /// One loop over the lanes. It ends with its region, or before the joint instruction `next`.
    fn segment(
        &mut self,
        run: &mut Lockstep<'_, 'c>,
        insts: &[InstId],
        entry: Entry,
        branch: Option<Joint>,
        next: Option<(Joint, &[(ValueId, Slot<'c>)])>,
    ) {
        let (function, schedule) = (self.function, run.schedule);
        let is_uniform = |inst: InstId| matches!(function.results(inst), &[result] if schedule.are_uniform(&[result]));
        let (uniform, varying): (Vec<_>, Vec<_>) = insts.iter().partition(|&&inst| is_uniform(inst));
        uniform.into_iter().for_each(|inst| self.inst(inst, None));

        // Scalar code would branch on each lane's state, which the processor cannot predict.
        let is_listed = entry.is_masked && run.batch.is_one_row() && schedule.scatters(&varying);
        let (listed, after) = (is_listed.then(|| self.list_lanes(run, entry.label)), self.emit.new_block());
        if let Some((_, count)) = listed {
            let some = self.emit.new_block();
            self.emit.branch(self.emit.equals(count, 0), after, some);
            self.emit.enter(some);
        }
        let loops = self.open_lanes(run.batch, listed);
        let (head, inside, latch) = (self.emit.block(), self.emit.new_block(), self.emit.new_block());
        let mut ways = Vec::new();
        if entry.is_masked && !is_listed {
            self.emit.branch(self.is_at(run, self.lane, entry.label), inside, latch);
            ways.push((head, Writes::new()));
        } else {
            self.emit.jump(inside);
        }
        self.emit.enter(inside);

        let mut left: Vec<_> =
            varying.iter().flat_map(|&inst| escapes(function, inst)).filter_map(loop_of(function)).collect();
        left.sort();
        left.dedup();
        self.fetch_all(run, &varying, &left, next.map(|(joint, _)| joint.inst));
        for &body in &left {
            let (carried, results) = self.loop_values(run, body);
            let exits = [self.new_exit(carried), self.new_exit(results)];
            self.loops.insert(body, exits);
        }
        let yielded =
            branch.filter(|_| next.is_none()).map(|joint| (joint, self.new_exit(function.results(joint.inst))));
        let outliving = schedule.outliving(&varying);
        for &inst in &varying {
            match function.results(inst) {
                &[array] if function.kind(inst) == InstKind::Local && outliving.contains(&array) => {
                    let pointer = self.private_array(run, array);
                    self.emit.zero_memory(pointer, function.array_bytes(array), 8);
                    self.values[array] = Some(pointer);
                }
                _ => self.inst(inst, yielded.as_ref().map(|(_, exit)| exit)),
            }
        }

        if let Some((joint, operands)) = next {
            let scalars: Vec<_> = outliving.into_iter().filter(|&value| function.array(value).is_none()).collect();
            let mut writes = self.assign(run, &scalars, &self.all(&scalars));
            writes.extend(operands.iter().map(|&(value, slot)| (slot, self.value(value))));
            writes.extend(self.entering(run, joint));
            ways.push((self.emit.block(), writes));
            self.emit.jump(latch);
        }
        if let Some((joint, exit)) = &yielded {
            ways.extend(self.way_out(exit, latch, |values| self.leaving(run, *joint, values)));
        }
        for body in left {
            let ([again, out], joint) = (&self.loops[&body], run.loops.get(&body).copied());
            let ended = vec![(run.state, self.emit.int(32, ENDED.into()))];
            let Some(joint) = joint else {
                ways.extend([again, out].into_iter().filter_map(|exit| self.way_out(exit, latch, |_| ended.clone())));
                continue;
            };
            ways.extend(self.way_out(again, latch, |values| self.repeating(run, joint, body, None, values)));
            ways.extend(self.way_out(out, latch, |values| self.leaving(run, joint, values)));
        }
        self.write_slots(head, latch, &ways);

        let is_scalar = |value: ValueId| function.array(value).is_none();
        let slots = run.slots.iter().filter(|(value, _)| is_scalar(**value)).map(|(_, slot)| slot);
        let written = ways.iter().flat_map(|(_, writes)| writes).map(|(slot, _)| slot);
        let slots: Vec<_> = slots.chain(written).chain([&run.state]).map(|slot| slot.base).collect();
        self.close_lanes(loops, run.batch, (schedule, &varying), &slots);
        self.emit.jump(after);
        self.emit.enter(after);
    }

    /// What a `continue` and a `break` of a loop hand on. The parallel loop has neither.
    fn loop_values(&self, run: &Lockstep<'_, 'c>, body: RegionId) -> (&'_ [ValueId], &'_ [ValueId]) {
        let function = self.function;
        let Some(joint) = run.loops.get(&body) else { return (&[], &[]) };
        let results = function.results(joint.inst);
        // A `for` may end at any `continue`, so its carried values live in the slots of its results.
        let is_counted = function.kind(joint.inst) == InstKind::For(body);
        (if is_counted { results } else { &function.regions[body].params }, results)
    }

    /// Defines, for the lane at hand, what a segment takes from earlier ones. It may jump to the loops `left`.
    fn fetch_all(&mut self, run: &mut Lockstep<'_, 'c>, insts: &[InstId], left: &[RegionId], next: Option<InstId>) {
        let (function, mut known) = (self.function, HashSet::new());
        let mut wanted = Vec::new();
        for inst in function.walk(insts) {
            wanted.extend(function.operands(inst));
            known.extend(function.results(inst));
            known.extend(function.kind(inst).regions().flat_map(|region| &function.regions[region].params));
        }
        wanted.extend(next.into_iter().flat_map(|inst| function.operands(inst)));
        for (body, joint) in left.iter().filter_map(|body| Some((*body, run.loops.get(body)?))) {
            if function.kind(joint.inst) == InstKind::For(body) {
                wanted.extend([function.regions[body].params[0], function.operands(joint.inst)[1]]);
            }
        }
        wanted.into_iter().for_each(|value| self.fetch(run, value, &mut known));
    }

    fn fetch(&mut self, run: &mut Lockstep<'_, 'c>, value: ValueId, known: &mut HashSet<ValueId>) {
        match (run.schedule.home(value), run.schedule.definition(value)) {
            _ if !known.insert(value) => {}
            (Home::Uniform, _) | (Home::Recomputed(_), None) => {}
            (Home::Recomputed(_), Some(inst)) => {
                self.function.operands(inst).iter().for_each(|&operand| self.fetch(run, operand, known));
                self.inst(inst, None);
            }
            (Home::Slot, _) if self.function.array(value).is_some() => {
                self.values[value] = Some(self.private_array(run, value))
            }
            (Home::Slot, _) => self.values[value] = Some(self.slot(run, value).load(self.emit, self.lane)),
        }
    }

    fn slot(&self, run: &mut Lockstep<'_, 'c>, value: ValueId) -> Slot<'c> {
        *run.slots.entry(value).or_insert_with(|| Slot::new(self.emit, self.type_of(value), run.batch.lanes()))
    }

    /// The lane's own copy of a private array.
    fn private_array(&self, run: &mut Lockstep<'_, 'c>, array: ValueId) -> Val<'c> {
        let (emit, words) = (self.emit, self.function.array_bytes(array).div_ceil(8).max(1));
        let length = words as u32 * run.batch.lanes();
        let all = run.slots.entry(array).or_insert_with(|| Slot::new(emit, emit.int_type(64), length));
        let lane = emit.resize(self.lane, 64, false);
        emit.offset(emit.int_type(64), all.base, emit.mul(lane, emit.int(64, words)))
    }

    fn assign(&self, run: &mut Lockstep<'_, 'c>, ids: &[ValueId], values: &[Val<'c>]) -> Writes<'c> {
        ids.iter().zip(values).map(|(&id, &value)| (self.slot(run, id), value)).collect()
    }

    fn entering(&self, run: &mut Lockstep<'_, 'c>, joint: Joint) -> Writes<'c> {
        let (function, emit) = (self.function, self.emit);
        let (operands, label) = (function.operands(joint.inst), |label: Label| emit.int(32, label.into()));
        match function.kind(joint.inst) {
            InstKind::If(..) => {
                vec![(run.state, emit.select(self.value(operands[0]), label(joint.inner[0]), label(joint.inner[1])))]
            }
            InstKind::For(body) => {
                for (&param, &result) in function.regions[body].params[1..].iter().zip(function.results(joint.inst)) {
                    let slot = self.slot(run, result);
                    run.slots.insert(param, slot);
                }
                self.repeating(run, joint, body, Some(self.value(operands[0])), &self.all(&operands[2..]))
            }
            InstKind::Loop(body) => self.repeating(run, joint, body, None, &self.all(operands)),
            _ => vec![(run.state, label(joint.after))],
        }
    }

    /// Goes to the head of a loop. A `for` whose lanes each count goes on from `start`, or with its next index.
    fn repeating(
        &self,
        run: &mut Lockstep<'_, 'c>,
        joint: Joint,
        body: RegionId,
        start: Option<Val<'c>>,
        carried: &[Val<'c>],
    ) -> Writes<'c> {
        let (function, emit) = (self.function, self.emit);
        let params = &function.regions[body].params;
        let mut writes = self.assign(run, &params[params.len() - carried.len()..], carried);
        let mut state = emit.int(32, joint.inner[0].into());
        if function.kind(joint.inst) == InstKind::For(body) && !self.counts_uniformly(run, joint.inst) {
            let end = self.value(function.operands(joint.inst)[1]);
            let index = start.unwrap_or_else(|| emit.add(self.value(params[0]), emit.int_like(end, 1)));
            let goes_on = self.is_below(params[0], index, end);
            state = emit.select(goes_on, state, emit.int(32, joint.after.into()));
            writes.push((self.slot(run, params[0]), index));
        }
        writes.push((run.state, state));
        writes
    }

    fn leaving(&self, run: &mut Lockstep<'_, 'c>, joint: Joint, results: &[Val<'c>]) -> Writes<'c> {
        let mut writes = self.assign(run, self.function.results(joint.inst), results);
        writes.push((run.state, self.emit.int(32, joint.after.into())));
        writes
    }

    /// Leads an exit to the end of the lane, if anything takes it.
    fn way_out(
        &self,
        exit: &Exit<'c>,
        latch: BasicBlock<'c>,
        writes: impl FnOnce(&[Val<'c>]) -> Writes<'c>,
    ) -> Option<(BasicBlock<'c>, Writes<'c>)> {
        self.emit.enter(exit.block);
        if exit.block.get_first_use().is_none() {
            self.emit.unreachable();
            return None;
        }
        let phis = exit.block.get_instructions().filter_map(|inst| PhiValue::try_from(inst).ok());
        let writes = writes(&phis.map(|phi| phi.as_basic_value()).collect::<Vec<_>>());
        self.emit.jump(latch);
        Some((exit.block, writes))
    }

    /// Stores to every slot that any way writes. The other ways store what it held, since masked stores are slow.
    fn write_slots(&self, head: BasicBlock<'c>, latch: BasicBlock<'c>, ways: &[(BasicBlock<'c>, Writes<'c>)]) {
        let (emit, lane) = (self.emit, self.lane);
        emit.enter(latch);
        let (mut seen, mut stores) = (HashSet::new(), Vec::new());
        let by_slot = |writes: &Writes<'c>| writes.iter().map(|&(slot, value)| (slot.base, value)).collect();
        let written: Vec<HashMap<_, _>> = ways.iter().map(|(_, writes)| by_slot(writes)).collect();
        for &(slot, _) in ways.iter().flat_map(|(_, writes)| writes).filter(|(slot, _)| seen.insert(slot.base)) {
            emit.builder.position_before(&head.get_terminator().expect("the head of a lane ends in a branch"));
            let old = slot.load(emit, lane);
            let phi = emit.phi(latch, old.get_type());
            for ((block, _), written) in ways.iter().zip(&written) {
                phi.add_incoming(&[(written.get(&slot.base).unwrap_or(&old) as &dyn BasicValue<'c>, *block)]);
            }
            stores.push((slot, phi.as_basic_value()));
        }
        emit.builder.position_at_end(latch);
        stores.into_iter().for_each(|(slot, value)| slot.store(emit, lane, value));
    }
}

/// The loop that a jump belongs to.
fn loop_of(function: &wavefit_ir::function::Function) -> impl Fn(InstId) -> Option<RegionId> {
    |jump| if let InstKind::Break(body) | InstKind::Continue(body) = function.kind(jump) { Some(body) } else { None }
}
