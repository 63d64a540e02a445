//! Makes each task a kernel of its own, whose parameters are the values that it uses, and completes the plan.
//!
//! A scalar from an earlier task is read from the array `state`, as `u64` bits. A private array that several tasks
//! use lives in the state buffer too, and is a parameter of each.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, Input, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, ArrayUse, Plan, Range, Report, Task};
use wavefit_ir::{Module, Scalar, Signature};

use super::copy::Copier;
use super::split::Split;
use crate::analysis::{Counter, Interval, Intervals, Reductions, Widening};
use crate::toolchain::Profile;
use crate::{Options, Pass};

const SLOT_BYTES: u64 = 8;
const ARRAY_ALIGNMENT: u64 = 16;

/// A task as a kernel with no calls. Its body is serial code, or reads of the state and then one parallel loop.
#[derive(Debug)]
pub struct TaskCode {
    pub function: Function,
    /// Where each of its parameters and sizes comes from.
    pub sources: HashMap<ValueId, ArgumentSource>,
    /// What is known, in a variant that is small, of the integers that come from outside it.
    pub small_intervals: Vec<(ValueId, Interval)>,
    /// The parameters and sizes whose reciprocals the host can pass.
    pub divisors: Vec<ValueId>,
    pub reductions: Reductions,
    pub counters: Vec<Counter>,
    pub widening: Widening,
}

impl TaskCode {
    fn new(function: Function) -> TaskCode {
        let (small_intervals, divisors, reductions, counters, widening) = Default::default();
        TaskCode { function, sources: HashMap::new(), small_intervals, divisors, reductions, counters, widening }
    }

    /// Finds what the variants of a parallel task can do, and tells the launch through `range`.
    fn analyse(&mut self, range: &mut Range, options: &Options, profile: Profile) {
        let task = &self.function;
        let loop_of =
            |&inst: &InstId| if let InstKind::Parallel(body) = task.kind(inst) { Some((inst, body)) } else { None };
        let Some((parallel, body)) = task.regions[task.body].insts.iter().find_map(loop_of) else { return };
        if !range.axes.is_empty() {
            self.small_intervals.extend(
                task.parallel(parallel, body).bounds.as_flattened().iter().map(|&bound| (bound, Interval::BOUND)),
            );
        }
        if options.runs(Pass::Hoist) {
            let divisions = task.all_insts().filter(|&inst| matches!(task.kind(inst), InstKind::Op(Op::Div | Op::Rem)));
            let divisors: HashSet<_> = divisions.map(|inst| task.operands(inst)[1]).collect();
            self.divisors.extend(
                task.inputs()
                    .map(|input| input.value)
                    .filter(|value| divisors.contains(value) && task.ty(*value).is_integer()),
            );
        }
        if options.runs(Pass::Reduce) {
            self.reductions = Reductions::find(task, body);
            self.counters = Counter::find(task, body, &self.reductions);
        }
        range.can_reduce = self.reductions.all.iter().any(|reduction| reduction.indices.is_some());
        let place =
            |array: ValueId| if let ArgumentSource::Address(place) = self.sources[&array] { Some(place) } else { None };
        range.tables = self.reductions.tables().filter_map(place).collect();
        if profile.claims_spans() {
            range.width = u32::MAX;
            return lead_with_shared_arrays(&mut self.function, body);
        }
        // A stated block is one thread an iteration, in whole blocks.
        let is_free = range.block.is_empty();
        let most = if is_free { options.width } else { 1 };
        self.widening = Widening::find(task, body, &self.reductions, &self.counters, most);
        range.width = self.widening.width;
        range.may_shorten = is_free && profile.short_blocks && options.runs(Pass::ShortBlocks);
        let start = task.parallel(parallel, body).bounds.last().and_then(|bounds| task.constant(bounds[0]));
        range.wants_alignment = profile.aligns_accesses && self.widening.stays_aligned(task, body, start);
        let is_long =
            task.walk(&[parallel]).any(|inst| matches!(task.kind(inst), InstKind::For(_) | InstKind::Loop(_)));
        range.spread_below = if is_long && self.reductions.all.is_empty() { profile.lanes } else { 0 };
    }
}

/// Moves the declarations of shared arrays to the start of a parallel loop's body. They have no effect of their own.
fn lead_with_shared_arrays(task: &mut Function, body: RegionId) {
    let is_shared = |&value: &ValueId| task.array(value).is_some_and(|array| array.space == Space::Shared);
    let shared: Vec<_> = task.all_insts().filter(|&inst| task.results(inst).iter().any(is_shared)).collect();
    task.regions.values_mut().for_each(|region| region.insts.retain(|inst| !shared.contains(inst)));
    task.regions[body].insts.splice(0..0, shared);
}

/// The values, other than constants, that instructions use and do not define, in the order of their first use.
pub fn free_values(function: &Function, insts: &[InstId]) -> Vec<ValueId> {
    let (mut seen, mut free) = (HashSet::new(), Vec::new());
    for inst in function.walk(insts) {
        free.extend(
            function.operands(inst).iter().filter(|&&value| function.constant(value).is_none() && seen.insert(value)),
        );
        seen.extend(function.results(inst));
        seen.extend(function.kind(inst).regions().flat_map(|region| &function.regions[region].params));
    }
    free
}

pub fn outline(
    module: &Module,
    kernel: &Function,
    mut split: Split,
    options: &Options,
    profile: Profile,
) -> (Plan, Vec<TaskCode>) {
    let tasks = std::mem::take(&mut split.tasks);
    let free: Vec<_> = tasks.iter().map(|(insts, _)| free_values(kernel, insts)).collect();
    for &value in free.iter().flatten() {
        if kernel.array(value).is_none() && !split.host.contains_key(&value) {
            split.slot(value);
        }
    }
    let mut state_bytes = split.slots.len() as u64 * SLOT_BYTES;
    let mut kept_arrays = HashMap::new();
    for &value in
        free.iter().flatten().filter(|&&value| kernel.array(value).is_some_and(|array| array.space == Space::Private))
    {
        kept_arrays.entry(value).or_insert_with(|| {
            let offset = state_bytes.next_multiple_of(ARRAY_ALIGNMENT);
            state_bytes = offset + kernel.array_bytes(value).max(1);
            offset
        });
    }

    let intervals = Intervals::of(kernel, kernel.sizes.iter().map(|size| (size.value, Interval::SIZE)));
    let (mut planned, mut codes) = (Vec::new(), Vec::new());
    for (number, ((insts, mut range), free)) in tasks.into_iter().zip(free).enumerate() {
        let mut function = Function::new(format!("{}_{number}", kernel.name), true);
        function.location = kernel.location(insts[0]).cloned();
        let (code, copier) = (TaskCode::new(function), Copier::new(module, kernel));
        let taken = kernel.inputs().map(|input| input.name.clone()).collect();
        let mut outliner =
            Outliner { kernel, split: &split, kept_arrays: &kept_arrays, code, copier, taken, state: None };
        outliner.fill(&insts, &free);
        let code = &mut outliner.code;
        for &value in free.iter().filter(|&&value| kernel.array(value).is_none() && kernel.ty(value).is_integer()) {
            code.small_intervals.push((outliner.copier.value(&mut code.function, value), intervals.get(value)));
        }
        code.small_intervals.extend(code.function.sizes.iter().map(|size| (size.value, Interval::SIZE)));
        range.iter_mut().for_each(|range| code.analyse(range, options, profile));
        let (code, function) = (&outliner.code, &outliner.code.function);
        let (symbol, location) = (function.name.clone(), function.location.clone());
        planned.push(Task {
            symbol,
            location,
            range,
            arrays: array_uses(code),
            reports: reports(function),
            variants: None,
        });
        codes.push(outliner.code);
    }
    let Split { registers, steps, slots, .. } = split;
    let pin = |(place, param): (usize, &Input)| {
        options.pinned.iter().rfind(|(name, _)| *name == param.name).map(|&(_, value)| (place, value))
    };
    let (pinned, leanest, narrows) =
        (kernel.params.iter().enumerate().filter_map(pin).collect(), options.shape, options.runs(Pass::Narrow));
    (
        Plan {
            signature: Signature::of(kernel),
            pinned,
            leanest,
            narrows,
            registers,
            steps,
            tasks: planned,
            state_slots: slots.len(),
            state_bytes,
        },
        codes,
    )
}

struct Outliner<'a> {
    kernel: &'a Function,
    split: &'a Split,
    /// Where in the state buffer each private array that outlives a task is.
    kept_arrays: &'a HashMap<ValueId, u64>,
    code: TaskCode,
    copier: Copier<'a>,
    taken: HashSet<String>,
    state: Option<ValueId>,
}

impl Outliner<'_> {
    fn fill(&mut self, insts: &[InstId], free: &[ValueId]) {
        let (kernel, body) = (self.kernel, self.code.function.body);
        let is_dimension = |size: ValueId| free.iter().any(|&value| kernel.dims(value).contains(&size));
        let (sizes, others): (Vec<_>, Vec<_>) = kernel.sizes.iter().partition(|size| is_dimension(size.value));
        for size in sizes {
            let value = self.take(size.value, ArgumentSource::Register(self.split.host[&size.value]));
            self.code.function.sizes.push(Input { name: size.name.clone(), value });
        }
        for (place, input) in
            kernel.params.iter().chain(others).enumerate().filter(|(_, input)| free.contains(&input.value))
        {
            let register = ArgumentSource::Register(self.split.host[&input.value]);
            let value = self.take(
                input.value,
                if kernel.array(input.value).is_some() { ArgumentSource::Address(place) } else { register },
            );
            self.code.function.params.push(Input { name: input.name.clone(), value });
        }
        for &value in free.iter().filter(|&&value| kernel.inputs().all(|input| input.value != value)) {
            match (self.split.host.get(&value), self.split.slots.get(&value)) {
                (Some(&register), _) => {
                    let value = self.take(value, ArgumentSource::Register(register));
                    self.add_parameter("host", value);
                }
                (None, Some(&slot)) => self.read_slot(value, slot),
                (None, None) => _ = self.take_kept_array(value),
            }
        }

        let is_serial = !insts.iter().any(|&inst| matches!(kernel.kind(inst), InstKind::Parallel(_)));
        for &inst in insts {
            match kernel.results(inst) {
                [array] if self.kept_arrays.contains_key(array) => {
                    let array = self.take_kept_array(*array);
                    zero(&mut self.code.function, body, array, &mut Values::new());
                }
                results => {
                    self.copier.insts(&mut self.code.function, body, &[inst]);
                    // A merged loop keeps to itself what its serial form hands on.
                    results.iter().filter(|_| is_serial).for_each(|&result| self.write_slot(result));
                }
            }
        }
        self.code.function.append(body, InstKind::Return, &[], &[], None);
    }

    fn take(&mut self, old: ValueId, source: ArgumentSource) -> ValueId {
        let new = self.copier.define(&mut self.code.function, old);
        self.code.sources.insert(new, source);
        new
    }

    fn add_parameter(&mut self, wanted: &str, value: ValueId) {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.code.function.params.len());
        }
        self.code.function.params.push(Input { name, value });
    }

    fn add_state_array(&mut self, array: Array, offset: u64) -> ValueId {
        let name = array.name.clone();
        let value = self.code.function.new_array(array);
        self.code.sources.insert(value, ArgumentSource::State(offset));
        self.add_parameter(&name, value);
        value
    }

    fn take_kept_array(&mut self, old: ValueId) -> ValueId {
        let dims = self.kernel.dims(old).iter().map(|&dim| self.copier.value(&mut self.code.function, dim)).collect();
        let name = self.kernel.array(old).map(|array| array.name.clone()).unwrap_or_default();
        let array = Array { name, element: self.kernel.ty(old), dims, space: Space::Parameter, mutable: true };
        let new = self.add_state_array(array, self.kept_arrays[&old]);
        self.copier.bind(old, new);
        new
    }

    /// The state array and an index into it.
    fn slot_place(&mut self, slot: usize) -> [ValueId; 2] {
        let state = self.state.unwrap_or_else(|| {
            let dims = [self.code.function.intern(self.split.slots.len() as i64)].into_iter().collect();
            self.add_state_array(
                Array { name: "state".into(), element: Scalar::U64, dims, space: Space::Parameter, mutable: true },
                0,
            )
        });
        [*self.state.insert(state), self.code.function.intern(slot as i64)]
    }

    fn compute(&mut self, op: Op, operands: &[ValueId], ty: Scalar) -> ValueId {
        let function = &mut self.code.function;
        function.compute(function.body, op, operands, ty, None)
    }

    fn read_slot(&mut self, old: ValueId, slot: usize) {
        let (ty, place) = (self.kernel.ty(old), self.slot_place(slot));
        let word = self.compute(Op::Load, &place, Scalar::U64);
        let value = if ty == Scalar::Bool {
            let zero = self.code.function.zero(Scalar::U64);
            self.compute(Op::Ne, &[word, zero], ty)
        } else {
            let bits = self.compute(Op::Cast, &[word], ty.unsigned());
            self.compute(if ty.is_float() { Op::FromBits } else { Op::Cast }, &[bits], ty)
        };
        self.copier.bind(old, value);
    }

    /// Hands a value on, if a later task or the host needs it.
    fn write_slot(&mut self, old: ValueId) {
        let Some(&slot) = self.split.slots.get(&old) else { return };
        let (ty, value) = (self.kernel.ty(old), self.copier.value(&mut self.code.function, old));
        let bits = self.compute(if ty.is_float() { Op::ToBits } else { Op::Cast }, &[value], ty.unsigned());
        let word = self.compute(Op::Cast, &[bits], Scalar::U64);
        let [state, index] = self.slot_place(slot);
        let function = &mut self.code.function;
        function.append(function.body, InstKind::Op(Op::Store), &[state, index, word], &[], None);
    }
}

/// Zeroes the elements whose first indices are `indices`.
fn zero(function: &mut Function, region: RegionId, array: ValueId, indices: &mut Values) {
    let Some(&length) = function.dims(array).get(indices.len()) else {
        let zero = function.zero(function.ty(array));
        return function.append(
            region,
            InstKind::Op(Op::Store),
            &[&[array], &indices[..], &[zero]].concat(),
            &[],
            None,
        );
    };
    let (start, index) = (function.zero(Scalar::I64), function.new_scalar(Scalar::I64));
    let body = function.new_region(&[index]);
    function.append(region, InstKind::For(body), &[start, length], &[], None);
    indices.push(index);
    zero(function, body, array, indices);
    function.append(body, InstKind::Continue(body), &[], &[], None);
}

fn array_uses(code: &TaskCode) -> Vec<ArrayUse> {
    let function = &code.function;
    let mut uses: Vec<ArrayUse> = Vec::new();
    for inst in function.all_insts() {
        let Some(effect) = function.kind(inst).effect().filter(|effect| effect.has_place()) else { continue };
        let Some(&ArgumentSource::Address(parameter)) = code.sources.get(&function.operands(inst)[0]) else { continue };
        let place = uses.binary_search_by_key(&parameter, |known| known.parameter).unwrap_or_else(|place| {
            uses.insert(place, ArrayUse { parameter, written: false, atomic: false });
            place
        });
        uses[place].written |= effect.writes();
        uses[place].atomic |= effect.is_atomic();
    }
    uses
}

/// The task's prints and asserts, in the order of their messages' ids.
fn reports(function: &Function) -> Vec<Report> {
    let unreached = |message| Report { message, types: Vec::new(), location: None };
    let mut reports: Vec<_> = function.messages.values().cloned().map(unreached).collect();
    for inst in function.all_insts() {
        if let InstKind::Print(message) | InstKind::Assert(message) = function.kind(inst) {
            let (report, operands) = (&mut reports[message.as_u32() as usize], function.operands(inst));
            report.types =
                operands[operands.len() - report.message.holes()..].iter().map(|&value| function.ty(value)).collect();
            report.location = function.location(inst).cloned();
        }
    }
    reports
}
