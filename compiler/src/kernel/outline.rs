//! Makes each task a kernel of its own, whose parameters are the values that it uses, and makes the plan.
//!
//! A scalar from an earlier task is read from the array `state`, as `u64` bits. A private array that several tasks
//! use lives in the state buffer too, and is a parameter of each but the one that declares it. So do the large arrays
//! of a serial task, for which a GPU's stack has no room.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, Input, InstId, InstKind, Provision, Space, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Plan, Provided, Provider, ROW_ALIGNMENT, Task};
use wavefit_ir::{Module, Scalar, Signature};

use super::TaskIr;
use super::rank_zero::add_axes;
use super::split::{Piece, Split, Work};
use crate::analysis::{Interval, Intervals, free_values};
use crate::traits::Traits;
use crate::transform::{Copier, Cursor};
use crate::{Options, Pass};

const SLOT_BYTES: u64 = 8;
/// The private arrays that a serial task keeps on a GPU's stack, of which every lane of its wave gets a copy.
const STACK_BYTES: u64 = 16 << 10;

/// Moves a task's largest private arrays to the state buffer, from `end` on, until the rest suit the stack. Gives the
/// new end.
fn relieve_stack(task: &mut TaskIr, mut end: u64) -> u64 {
    let function = &task.function;
    let declared = function.all_insts().filter(|&inst| function.kind(inst) == InstKind::Local);
    let mut arrays: Vec<_> =
        declared.map(|inst| function.results(inst)[0]).filter(|array| !task.in_state.contains_key(array)).collect();
    arrays.sort_by_key(|&array| function.array_bytes(array));
    let mut stacked = 0;
    for array in arrays {
        stacked += function.array_bytes(array);
        if stacked > STACK_BYTES {
            task.in_state.insert(array, reserve(&mut end, function.array_bytes(array)));
        }
    }
    end
}

/// Makes room for an array at the end of the state buffer, and gives its offset.
fn reserve(end: &mut u64, bytes: u64) -> u64 {
    let offset = end.next_multiple_of(ROW_ALIGNMENT);
    *end = offset + bytes.max(1).next_multiple_of(ROW_ALIGNMENT);
    offset
}

pub fn outline(
    module: &Module,
    kernel: &Function,
    mut split: Split,
    options: &Options,
    traits: Traits,
) -> (Plan, Vec<TaskIr>) {
    let tasks = std::mem::take(&mut split.tasks);
    let free: Vec<_> = tasks.iter().map(|task| needed(kernel, &task.work)).collect();
    for work in tasks.iter().flat_map(|task| &task.work) {
        if let Work::Carry(_, moves) = work {
            moves.iter().for_each(|&(_, to)| _ = split.slot(to));
        }
    }
    for &value in free.iter().flatten() {
        if kernel.array(value).is_none() && !split.host.contains_key(&value) {
            split.slot(value);
        }
    }
    let mut kept_bytes = split.slot_count as u64 * SLOT_BYTES;
    let mut kept_arrays = HashMap::new();
    for &value in
        free.iter().flatten().filter(|&&value| kernel.array(value).is_some_and(|array| array.space == Space::Private))
    {
        kept_arrays.entry(value).or_insert_with(|| reserve(&mut kept_bytes, kernel.array_bytes(value)));
    }
    let mut state_bytes = kept_bytes;

    let intervals =
        Intervals::of(kernel, &Vec::from_iter(kernel.sizes.iter().map(|size| (size.value, Interval::SIZE))));
    let inputs = Inputs {
        places: kernel.inputs().enumerate().map(|(place, input)| (input.value, (place, input))).collect(),
        names: kernel.inputs().map(|input| input.name.as_str()).collect(),
        provided: split
            .provided
            .iter()
            .zip(0..)
            .map(|((local, _), number)| (kernel.results(*local)[0], number))
            .collect(),
    };
    let (mut planned, mut codes) = (Vec::new(), Vec::new());
    for (number, (Piece { work, range, is_gated }, free)) in tasks.into_iter().zip(free).enumerate() {
        let mut function = Function::new(format!("{}_{number}", kernel.name), true);
        function.location = kernel.location(work[0].inst()).cloned();
        let (code, copier) = (TaskIr::new(function), Copier::new(module, kernel));
        let mut outliner = Outliner {
            kernel,
            split: &split,
            kept_arrays: &kept_arrays,
            inputs: &inputs,
            code,
            copier,
            taken: HashSet::new(),
            state: None,
        };
        outliner.fill(&work, &free);
        add_axes(&mut outliner.code.function);
        let code = &mut outliner.code;
        for &value in free.iter().filter(|&&value| kernel.array(value).is_none() && kernel.ty(value).is_integer()) {
            code.small_intervals.push((outliner.copier.value(&mut code.function, value), intervals.get(kernel, value)));
        }
        code.small_intervals.extend(code.function.sizes.iter().map(|size| (size.value, Interval::SIZE)));
        if range.is_none() && !traits.claims_spans {
            // Tasks run one after another, so all can use the same room.
            state_bytes = state_bytes.max(relieve_stack(code, kept_bytes));
        }
        let (symbol, location) = (code.function.name.clone(), code.function.location.clone());
        planned.push(Task { symbol, location, range, is_gated, ..Task::default() });
        codes.push(outliner.code);
    }
    let provided = split.provided.iter().map(|&(local, _)| inputs.describe(kernel, local)).collect();
    let Split { registers, steps, slot_count, guesses, .. } = split;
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
            choices: Vec::new(),
            provided,
            guesses,
            state_slots: slot_count,
            state_bytes,
        },
        codes,
    )
}

/// The kernel's parameters and sizes, indexed so that a task's cost does not grow with those that it leaves unused.
struct Inputs<'a> {
    places: HashMap<ValueId, (usize, &'a Input)>,
    names: HashSet<&'a str>,
    /// The number of each array that the launch provides.
    provided: HashMap<ValueId, usize>,
}

impl Inputs<'_> {
    fn place_of(&self, kernel: &Function, array: ValueId) -> usize {
        self.provided.get(&array).map_or_else(|| self.places[&array].0, |number| kernel.params.len() + number)
    }

    fn describe(&self, kernel: &Function, local: InstId) -> Provided {
        let array = kernel.array(kernel.results(local)[0]).expect("it declares an array");
        let base = || self.place_of(kernel, kernel.operands(local)[0]);
        let provider = match (array.space, &array.contents) {
            (Space::Provided(Provision::Alias), _) => Provider::Alias(base()),
            (Space::Provided(Provision::Field), _) => Provider::Field(base()),
            (_, contents) => contents.clone().map_or(Provider::Pool, Provider::Table),
        };
        let (name, location) = (array.name.clone(), kernel.location(local).cloned());
        Provided { name, ty: array.element, rank: array.dims.len(), location, provider }
    }
}

/// The values, other than constants, that a task uses and does not define.
fn needed(kernel: &Function, work: &[Work]) -> Vec<ValueId> {
    let insts = Vec::from_iter(work.iter().filter(|own| matches!(own, Work::Inst(_))).map(Work::inst));
    let mut free = free_values(kernel, &insts);
    let mut seen: HashSet<_> = insts.iter().flat_map(|&inst| kernel.results(inst)).chain(&free).copied().collect();
    for own in work {
        let used = match own {
            Work::Inst(_) => Vec::new(),
            &Work::Check(branch, _) => vec![kernel.operands(branch)[0]],
            Work::Carry(_, moves) => moves.iter().map(|&(from, _)| from).collect(),
        };
        free.extend(used.into_iter().filter(|&value| kernel.constant(value).is_none() && seen.insert(value)));
    }
    free
}

struct Outliner<'a> {
    kernel: &'a Function,
    split: &'a Split,
    /// Where in the state buffer each private array that outlives a task is.
    kept_arrays: &'a HashMap<ValueId, u64>,
    inputs: &'a Inputs<'a>,
    code: TaskIr,
    copier: Copier<'a>,
    taken: HashSet<String>,
    state: Option<ValueId>,
}

impl Outliner<'_> {
    fn fill(&mut self, work: &[Work], free: &[ValueId]) {
        let (kernel, body) = (self.kernel, self.code.function.body);
        let (inputs, dims) = (self.inputs, free.iter().flat_map(|&value| kernel.dims(value)));
        let in_order = |values: Vec<&ValueId>| -> BTreeMap<_, _> {
            values.into_iter().filter_map(|value| inputs.places.get(value).copied()).collect()
        };
        let sizes = in_order(dims.collect());
        for size in sizes.values() {
            let value = self.take(size.value, ArgumentSource::Register(self.split.host[&size.value]));
            self.code.function.sizes.push(Input { name: size.name.clone(), value });
        }
        for (place, input) in
            in_order(free.iter().collect()).into_iter().filter(|(place, _)| !sizes.contains_key(place))
        {
            let register = ArgumentSource::Register(self.split.host[&input.value]);
            let value = self.take(
                input.value,
                if kernel.array(input.value).is_some() { ArgumentSource::Address(place) } else { register },
            );
            self.code.function.params.push(Input { name: input.name.clone(), value });
        }
        let mut bound = HashSet::new();
        for (&array, &number) in free.iter().filter_map(|value| inputs.provided.get_key_value(value)) {
            self.take_provided(array, number, &mut bound);
        }
        for &value in free.iter().filter(|value| !inputs.places.contains_key(*value) && !bound.contains(*value)) {
            match (self.split.host.get(&value), self.split.slots.get(&value)) {
                (Some(&register), _) => {
                    let value = self.take(value, ArgumentSource::Register(register));
                    self.add_parameter("host", value);
                }
                (None, Some(&slot)) => self.read_slot(value, slot),
                (None, None) => self.take_kept_array(value),
            }
        }

        let is_serial = !work.iter().any(|own| matches!(kernel.kind(own.inst()), InstKind::Parallel(_)));
        let (mut checks, mut next_guess) = (0, None);
        for own in work {
            match *own {
                Work::Inst(inst) => {
                    self.copier.insts(&mut self.code.function, body, &[inst]);
                    // A merged loop keeps to itself what its serial form hands on.
                    kernel.results(inst).iter().filter(|_| is_serial).for_each(|&result| self.hand_on(result));
                }
                Work::Check(branch, holds) => {
                    let next = *next_guess.get_or_insert_with(|| self.take_next_guess());
                    let number = self.cursor().add(next, checks);
                    self.check(kernel.operands(branch)[0], holds, number);
                    checks += 1;
                }
                Work::Carry(_, ref moves) => {
                    moves.iter().for_each(|&(from, to)| self.write_slot(from, self.split.slots[&to]))
                }
            }
        }
        self.code.function.append(body, InstKind::Return, &[], &[], None);
    }

    /// Takes an array and those of its dimensions that are not `bound` yet.
    fn take_provided(&mut self, old: ValueId, number: usize, bound: &mut HashSet<ValueId>) {
        let (kernel, name) = (self.kernel, &self.kernel.array(old).expect("it is an array").name);
        for (&dim, &register) in kernel.dims(old).iter().zip(&self.split.provided[number].1) {
            if kernel.constant(dim).is_none() && !self.inputs.places.contains_key(&dim) && bound.insert(dim) {
                let (value, name) =
                    (self.take(dim, ArgumentSource::Register(register)), self.unused_name(&format!("{name}_length")));
                self.code.function.sizes.push(Input { name, value });
            }
        }
        let value = self.take(old, ArgumentSource::Address(self.inputs.place_of(kernel, old)));
        self.code.function.array_mut(value).into_iter().for_each(|array| array.space = Space::Parameter);
        self.add_parameter(name, value);
        bound.insert(old);
    }

    fn take_next_guess(&mut self) -> ValueId {
        let (value, guesses) =
            (self.code.function.new_scalar(Scalar::U64), self.split.guesses.expect("a check has its guess"));
        self.code.sources.insert(value, ArgumentSource::Register(guesses.next));
        self.add_parameter("guess", value);
        value
    }

    /// Unless the condition is as the host guesses, notes the guess's number and ends the task.
    fn check(&mut self, condition: ValueId, holds: bool, number: ValueId) {
        let [state, index] = self.slot_place(self.split.guesses.expect("a check has its guess").slot);
        let (condition, mut cursor) = (self.copier.value(&mut self.code.function, condition), self.cursor());
        let is_wrong = if holds { cursor.op(Op::Not, &[condition]) } else { condition };
        cursor.when(is_wrong, |cursor| cursor.store(state, index, number));
        cursor.leave_if(is_wrong, InstKind::Return, &[]);
    }

    fn take(&mut self, old: ValueId, source: ArgumentSource) -> ValueId {
        let new = self.copier.define(&mut self.code.function, old);
        self.code.sources.insert(new, source);
        new
    }

    fn unused_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.inputs.names.contains(name.as_str()) || !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.code.function.params.len());
        }
        name
    }

    fn add_parameter(&mut self, wanted: &str, value: ValueId) {
        let name = self.unused_name(wanted);
        self.code.function.params.push(Input { name, value });
    }

    fn add_state_array(&mut self, array: Array, offset: u64) -> ValueId {
        let name = array.name.clone();
        let value = self.code.function.new_array(array);
        self.code.sources.insert(value, ArgumentSource::State(offset));
        self.add_parameter(&name, value);
        value
    }

    fn take_kept_array(&mut self, old: ValueId) {
        let dims: Vec<_> =
            self.kernel.dims(old).iter().map(|&dim| self.copier.value(&mut self.code.function, dim)).collect();
        let name = self.kernel.array(old).map(|array| array.name.clone()).unwrap_or_default();
        let array = Array::new(name, self.kernel.ty(old), &dims, Space::Parameter);
        let new = self.add_state_array(array, self.kept_arrays[&old]);
        self.copier.bind(old, new);
    }

    /// The state array and an index into it.
    fn slot_place(&mut self, slot: usize) -> [ValueId; 2] {
        let state = self.state.unwrap_or_else(|| {
            let slots = self.code.function.intern(self.split.slot_count as i64);
            self.add_state_array(Array::new("state", Scalar::U64, &[slots], Space::Parameter), 0)
        });
        [*self.state.insert(state), self.code.function.intern(slot as i64)]
    }

    fn cursor(&mut self) -> Cursor<'_> {
        Cursor { region: self.code.function.body, function: &mut self.code.function, at: None }
    }

    fn read_slot(&mut self, old: ValueId, slot: usize) {
        let (ty, [state, index], mut cursor) = (self.kernel.ty(old), self.slot_place(slot), self.cursor());
        let word = cursor.load(state, index);
        let value = cursor.decode(word, ty);
        self.copier.bind(old, value);
    }

    fn write_slot(&mut self, old: ValueId, slot: usize) {
        let value = self.copier.value(&mut self.code.function, old);
        let word = self.cursor().encode(value, Scalar::U64);
        let [state, index] = self.slot_place(slot);
        self.cursor().store(state, index, word);
    }

    /// Hands a value on, if a later task or the host needs it.
    fn hand_on(&mut self, old: ValueId) {
        if let Some(&offset) = self.kept_arrays.get(&old) {
            self.code.in_state.insert(self.copier.value(&mut self.code.function, old), offset);
        }
        if let Some(&slot) = self.split.slots.get(&old) {
            self.write_slot(old, slot);
        }
    }
}
