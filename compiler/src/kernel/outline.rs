//! Makes each task a kernel of its own, whose parameters are the values that it uses, and makes the plan.
//!
//! A scalar from an earlier task is read from the array `state`, as `u64` bits. A private array that several tasks
//! use lives in the state buffer too, and is a parameter of each but the one that declares it. So do the large arrays
//! of a serial task, for which a GPU's stack has no room.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Array, Function, Input, InstId, InstKind, Space, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Plan, ROW_ALIGNMENT, Task};
use wavefit_ir::{Module, Scalar, Signature};

use super::TaskIr;
use super::split::Split;
use crate::analysis::{Interval, Intervals, free_values};
use crate::traits::Traits;
use crate::transform::Copier;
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
    let free: Vec<_> = tasks.iter().map(|(insts, _)| free_values(kernel, insts)).collect();
    for &value in free.iter().flatten() {
        if kernel.array(value).is_none() && !split.host.contains_key(&value) {
            split.slot(value);
        }
    }
    let mut kept_bytes = split.slots.len() as u64 * SLOT_BYTES;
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
    };
    let (mut planned, mut codes) = (Vec::new(), Vec::new());
    for (number, ((insts, range), free)) in tasks.into_iter().zip(free).enumerate() {
        let mut function = Function::new(format!("{}_{number}", kernel.name), true);
        function.location = kernel.location(insts[0]).cloned();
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
        outliner.fill(&insts, &free);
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
        planned.push(Task { symbol, location, range, ..Task::default() });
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
            choices: Vec::new(),
            state_slots: slots.len(),
            state_bytes,
        },
        codes,
    )
}

/// The kernel's parameters and sizes, indexed so that a task's cost does not grow with those that it leaves unused.
struct Inputs<'a> {
    places: HashMap<ValueId, (usize, &'a Input)>,
    names: HashSet<&'a str>,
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
    fn fill(&mut self, insts: &[InstId], free: &[ValueId]) {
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
        for &value in free.iter().filter(|value| !inputs.places.contains_key(*value)) {
            match (self.split.host.get(&value), self.split.slots.get(&value)) {
                (Some(&register), _) => {
                    let value = self.take(value, ArgumentSource::Register(register));
                    self.add_parameter("host", value);
                }
                (None, Some(&slot)) => self.read_slot(value, slot),
                (None, None) => self.take_kept_array(value),
            }
        }

        let is_serial = !insts.iter().any(|&inst| matches!(kernel.kind(inst), InstKind::Parallel(_)));
        for &inst in insts {
            self.copier.insts(&mut self.code.function, body, &[inst]);
            // A merged loop keeps to itself what its serial form hands on.
            kernel.results(inst).iter().filter(|_| is_serial).for_each(|&result| self.hand_on(result));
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
        while self.inputs.names.contains(name.as_str()) || !self.taken.insert(name.clone()) {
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

    fn take_kept_array(&mut self, old: ValueId) {
        let dims = self.kernel.dims(old).iter().map(|&dim| self.copier.value(&mut self.code.function, dim)).collect();
        let name = self.kernel.array(old).map(|array| array.name.clone()).unwrap_or_default();
        let array = Array { name, element: self.kernel.ty(old), dims, space: Space::Parameter, mutable: true };
        let new = self.add_state_array(array, self.kept_arrays[&old]);
        self.copier.bind(old, new);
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
    fn hand_on(&mut self, old: ValueId) {
        if let Some(&offset) = self.kept_arrays.get(&old) {
            self.code.in_state.insert(self.copier.value(&mut self.code.function, old), offset);
        }
        let Some(&slot) = self.split.slots.get(&old) else { return };
        let (ty, value) = (self.kernel.ty(old), self.copier.value(&mut self.code.function, old));
        let bits = self.compute(if ty.is_float() { Op::ToBits } else { Op::Cast }, &[value], ty.unsigned());
        let word = self.compute(Op::Cast, &[bits], Scalar::U64);
        let [state, index] = self.slot_place(slot);
        let function = &mut self.code.function;
        function.append(function.body, InstKind::Op(Op::Store), &[state, index, word], &[], None);
    }
}
