//! One thread of the interpreter. Its whole state is data, so it can stop at a barrier and go on later.

mod branches;
mod internal;
mod views;

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::Machine;
use super::bounds::{Bound, Bounded};
use super::doubts::Access;
use super::memory::{Memory, View, decode};
use crate::eval::{compare, evaluate};
use crate::function::{Function, InstId, InstKind, RegionId, Space, ValueData, ValueId};
use crate::op::{Effect, Op};
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Location, Message, Result, Scalar};

/// What counts as one more step, so that a limit on steps bounds time and memory: an instruction's operands, the
/// values of a function that is entered, and the bytes that stay taken.
const OPERANDS_OF_A_STEP: usize = 8;
const SLOTS_OF_A_STEP: usize = 32;
const BYTES_OF_A_STEP: usize = 16;

/// What a value holds: a scalar, one of the machine's fragments, or one of the memory's views.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Scalar(Bounded),
    Fragment(usize),
    Array(usize),
}

/// Why a thread is not running.
pub(super) enum Stop {
    Returned(Vec<Bounded>),
    Parallel(InstId, RegionId),
    /// At a block or wave operation.
    Waiting(InstKind),
    /// At the end of a map's body, with an element.
    Mapped(Bounded),
    /// Its iteration is over.
    Ended,
    /// Thread IR has reported a failed assert.
    Failed,
}

/// Where a thread stands in a parallel range. For thread IR, the axes are x, y and z.
#[derive(Clone, Default)]
pub(super) struct Ids {
    pub number: usize,
    /// A number that no other iteration of the run has.
    pub iteration: u64,
    pub thread: SmallVec<[u64; 3]>,
    pub block: SmallVec<[u64; 3]>,
}

#[derive(Clone)]
struct Frame<'a> {
    function: &'a Function,
    slots: Vec<Slot>,
    /// The open regions, each with the number of its instructions that have been started.
    cursors: Vec<(RegionId, usize)>,
}

#[derive(Clone)]
pub(super) struct Thread<'a> {
    frame: Frame<'a>,
    callers: Vec<Frame<'a>>,
    /// `None` outside parallel loops.
    ids: Option<Ids>,
    /// The instruction under way through which a device may take another path.
    doubted: Option<branches::Depth>,
}

pub(super) type Slots = SmallVec<[Slot; 4]>;

impl Slot {
    pub fn exact(value: Constant) -> Slot {
        Slot::Scalar((value, Bound::default()))
    }

    pub fn scalar(self) -> Constant {
        self.bounded().0
    }

    pub fn is_exact(self) -> bool {
        !matches!(self, Slot::Scalar((_, bound)) if !bound.is_exact())
    }

    pub fn bounded(self) -> Bounded {
        match self {
            Slot::Scalar(value) => value,
            Slot::Fragment(_) | Slot::Array(_) => {
                unreachable!("the verifier keeps all else from where scalars are needed")
            }
        }
    }
}

impl<'a> Frame<'a> {
    fn enter(function: &'a Function, arguments: &[Slot], memory: &Memory<'_>) -> Checked<Self> {
        let known =
            |(_, data)| Slot::exact(if let ValueData::Constant(constant) = data { constant } else { false.into() });
        let mut frame =
            Frame { function, slots: function.values().map(known).collect(), cursors: vec![(function.body, 0)] };
        for (param, &argument) in function.params.iter().zip(arguments) {
            frame.slots[param.value.index()] = argument;
            let Slot::Array(view) = argument else { continue };
            for (axis, (&dim, &length)) in function.dims(param.value).iter().zip(memory.shape(view)).enumerate() {
                let (needed, length) = (frame.scalar(dim), Constant::from(length as i64));
                if needed.ty() == Scalar::I64 && needed != length {
                    return Err(ErrorKind::failed(
                        Message::size_mismatch(&function.name, &param.name, axis).fill([length, needed]),
                    ));
                }
                frame.slots[dim.index()] = Slot::exact(length);
            }
        }
        Ok(frame)
    }

    fn scalar(&self, value: ValueId) -> Constant {
        self.slots[value.index()].scalar()
    }

    fn set(&mut self, values: &[ValueId], slots: &[Slot]) {
        values.iter().zip(slots).for_each(|(value, &slot)| self.slots[value.index()] = slot);
    }

    /// The instruction last started in the innermost region.
    fn current(&self) -> Option<InstId> {
        self.cursors.last().map(|&(region, started)| self.function.regions[region].insts[started - 1])
    }

    /// Closes the regions up to and with `region`, and gives the instruction that owns it.
    fn leave(&mut self, region: RegionId) -> Option<InstId> {
        while self.cursors.pop().is_some_and(|(open, _)| open != region) {}
        self.current()
    }

    fn open(&mut self, region: RegionId, params: &[Slot]) {
        self.set(&self.function.regions[region].params, params);
        self.cursors.push((region, 0));
    }

    /// Starts the iteration `index` of a `for`, or ends the loop.
    fn iterate(&mut self, inst: InstId, body: RegionId, index: Constant, carried: &[Slot]) {
        if compare(index, self.scalar(self.function.operands(inst)[1])).is_some_and(|order| order.is_lt()) {
            self.open(body, &[Slot::exact(index)]);
            self.set(&self.function.regions[body].params[1..], carried);
        } else {
            self.set(self.function.results(inst), carried);
        }
    }
}

impl<'a> Thread<'a> {
    pub fn new(kernel: &'a Function, arguments: &[Slot], memory: &Memory<'_>) -> Checked<Self> {
        Ok(Thread { frame: Frame::enter(kernel, arguments, memory)?, callers: Vec::new(), ids: None, doubted: None })
    }

    pub fn scalar(&self, value: ValueId) -> Constant {
        self.frame.scalar(value)
    }

    /// Makes this copy of the serial thread run one iteration, or none if there is no `body`.
    pub fn start_iteration(
        &mut self,
        outer: &Thread<'_>,
        body: Option<RegionId>,
        indices: impl Iterator<Item = i64>,
        ids: Ids,
    ) {
        self.frame.cursors.clear();
        self.ids = Some(ids);
        self.doubted = outer.doubted.and(Some(branches::TO_THE_END));
        if let Some(body) = body {
            self.frame.open(body, &indices.map(|index| Slot::exact(index.into())).collect::<Slots>());
        }
    }

    /// A copy of a thread that has not started, at another place in a launch.
    pub fn placed(&self, ids: Ids) -> Self {
        Thread { ids: Some(ids), ..self.clone() }
    }

    /// The instruction that it is at, after the calls that lead there.
    pub fn path(&self) -> Vec<InstId> {
        self.callers.iter().chain([&self.frame]).filter_map(Frame::current).collect()
    }

    pub fn location(&self) -> Option<&'a Location> {
        self.frame.function.location(self.frame.current()?)
    }

    pub fn slot(&self, value: ValueId) -> Slot {
        self.frame.slots[value.index()]
    }

    /// The instruction that it carries out or waits at.
    pub fn instruction(&self) -> (&'a Function, InstId) {
        (self.frame.function, self.frame.current().expect("the thread has started an instruction"))
    }

    /// That one's operands.
    pub fn operands(&self) -> Slots {
        let (function, inst) = self.instruction();
        function.operands(inst).iter().map(|&value| self.slot(value)).collect()
    }

    pub fn operand(&self, index: usize) -> Bounded {
        let (function, inst) = self.instruction();
        self.slot(function.operands(inst)[index]).bounded()
    }

    /// The name and the element type of the array that it accesses.
    pub fn array(&self) -> (&'a str, Scalar) {
        let (function, inst) = self.instruction();
        let array = function.operands(inst)[0];
        (function.array(array).map_or("", |array| &array.name), function.ty(array))
    }

    /// Works out one element of the map that it waits at.
    pub fn run_map(&mut self, machine: &mut Machine<'a>, body: RegionId, arguments: &[Slot]) -> Result<Bounded> {
        self.frame.open(body, arguments);
        match self.run(machine)? {
            Stop::Mapped(element) => Ok(element),
            _ => Err(ErrorKind::Malformed { problem: "a map's body does not run to its end" }.at(self.location())),
        }
    }

    /// Gives the operation that it is at its results.
    pub fn finish(&mut self, results: &[Slot]) {
        if let Some(inst) = self.frame.current() {
            self.frame.set(self.frame.function.results(inst), results);
        }
    }

    pub fn run(&mut self, machine: &mut Machine<'a>) -> Result<Stop> {
        self.settle_doubt(machine);
        while let Some((region, started)) = self.frame.cursors.last_mut() {
            let (function, region) = (self.frame.function, *region);
            let inst = function.regions[region].insts[*started];
            *started += 1;
            if let Some(stop) = self.step(machine, region, inst).map_err(|kind| kind.at(function.location(inst)))? {
                return Ok(stop);
            }
            self.settle_doubt(machine);
        }
        Ok(Stop::Ended)
    }

    fn step(&mut self, machine: &mut Machine<'a>, region: RegionId, inst: InstId) -> Checked<Option<Stop>> {
        let function = self.frame.function;
        machine.charge(1 + function.operands(inst).len() / OPERANDS_OF_A_STEP)?;
        let operands: Slots = function.operands(inst).iter().map(|value| self.frame.slots[value.index()]).collect();
        let scalars = |from: usize| operands[from..].iter().map(|slot| slot.scalar());
        if let Some(doubts) = &mut machine.doubts {
            self.note_doubts(doubts, &machine.memory, inst, &operands);
        }
        match function.kind(inst) {
            InstKind::Op(op) if op.effect().is_cooperative() || op.effect() == Effect::Vote => {
                return Ok(Some(Stop::Waiting(InstKind::Op(op))));
            }
            kind @ InstKind::Map(_) => return Ok(Some(Stop::Waiting(kind))),
            InstKind::Op(op) if op.is_external() => {
                return Err(ErrorKind::misplaced(
                    "an external function",
                    "runs only on a device, and cannot be interpreted",
                ));
            }
            InstKind::Op(Op::Stop) => return Ok(Some(Stop::Failed)),
            InstKind::Op(op) if op.is_internal() && op.effect() != Effect::Pure => {
                let results = self.operate_internally(machine, op, inst, &operands)?;
                self.finish(&results);
            }
            InstKind::Op(op) => {
                let result = self.operate(machine, op, inst, &operands)?;
                self.finish(result.map(Slot::Scalar).as_slice());
            }
            InstKind::Local => {
                let array = function.array(function.results(inst)[0]).expect("the verifier has seen an array");
                let (is_private, shape) =
                    (array.space == Space::Private, array.dims.iter().map(|&dim| self.scalar(dim)));
                let shape: SmallVec<[usize; 4]> = shape.map(|length| length.bits() as usize).collect();
                let owner = self.ids.as_ref().filter(|_| is_private).map(|ids| ids.number);
                let (view, bytes) = machine.memory.declare((owner, self.path()), array, &shape);
                machine.charge(self.callers.len() / OPERANDS_OF_A_STEP + bytes / BYTES_OF_A_STEP)?;
                if let Some(doubts) = machine.doubts.as_mut().filter(|_| is_private) {
                    doubts.forget(machine.memory.buffer(view));
                }
                self.finish(&[Slot::Array(view)]);
            }
            InstKind::Reinterpret => {
                machine.charge(size_of::<View>() / BYTES_OF_A_STEP)?;
                self.finish(&[views::reinterpret(machine, function, inst, operands[0])?]);
            }
            InstKind::View(_) | InstKind::SelectArray | InstKind::Length(_) => {
                machine.charge(size_of::<View>() / BYTES_OF_A_STEP + operands.len())?;
                self.finish(&[views::operate(&mut machine.memory, function, inst, &operands)?]);
            }
            InstKind::Call(callee) => {
                let frame = Frame::enter(machine.module.function(callee), &operands, &machine.memory)?;
                machine.charge(frame.slots.len() / SLOTS_OF_A_STEP)?;
                self.callers.push(std::mem::replace(&mut self.frame, frame));
            }
            InstKind::Print(message) => {
                let line = function.messages[message].fill(scalars(0));
                machine.charge(operands.len() + (size_of::<String>() + line.len()) / BYTES_OF_A_STEP)?;
                machine.printed.push(line);
            }
            InstKind::Assert(_) if operands[0].scalar() == true.into() => {}
            InstKind::Assert(message) => return Err(ErrorKind::failed(function.messages[message].failure(scalars(1)))),
            InstKind::If(then, otherwise) => {
                self.frame.open(if operands[0].scalar() == true.into() { then } else { otherwise }, &[])
            }
            InstKind::For(body) => self.frame.iterate(inst, body, operands[0].scalar(), &operands[2..]),
            InstKind::Loop(body) => self.frame.open(body, &operands),
            InstKind::Parallel(body) => return Ok(Some(Stop::Parallel(inst, body))),
            InstKind::Yield => match self.frame.leave(region) {
                Some(owner) if function.kind(owner) == InstKind::Map(region) => {
                    return Ok(Some(Stop::Mapped(operands[0].bounded())));
                }
                _ => self.finish(&operands),
            },
            InstKind::Break(body) => {
                self.frame.leave(body);
                self.finish(&operands);
            }
            InstKind::Continue(body) => match self.frame.leave(body) {
                Some(owner) if function.kind(owner) == InstKind::For(body) => {
                    let index = self.scalar(function.regions[body].params[0]);
                    self.frame.iterate(
                        owner,
                        body,
                        Constant::from_bits(index.ty(), index.bits().wrapping_add(1)),
                        &operands,
                    );
                }
                Some(_) => self.frame.open(body, &operands),
                None => {}
            },
            InstKind::Return => {
                let Some(caller) = self.callers.pop() else {
                    let result =
                        |slot: &Slot| (slot.scalar(), self.doubted.map_or(slot.bounded().1, |_| Bound::UNKNOWN));
                    self.frame.cursors.clear();
                    return Ok(Some(Stop::Returned(operands.iter().map(result).collect())));
                };
                self.frame = caller;
                self.finish(&operands);
            }
            InstKind::Unreachable => return Err(ErrorKind::Malformed { problem: "unreachable code was reached" }),
        }
        Ok(None)
    }

    /// Applies an operation to an element of the instruction's array, and gives its old value.
    pub fn access(&self, machine: &mut Machine<'_>, op: Op, operands: &[Slot]) -> Checked<Bounded> {
        let ((function, inst), (name, ty)) = (self.instruction(), self.array());
        let Slot::Array(view) = operands[0] else { unreachable!("an access has a place") };
        let scalars: SmallVec<[Bounded; 4]> = operands[1..].iter().map(|slot| slot.bounded()).collect();
        let (indices, values) = scalars.split_at(function.place(inst).1.len());
        let (cell, element) = machine.memory.element(view, indices, name)?;
        let (old, new) = access(op, element, ty, values);
        let Some(doubts) = &mut machine.doubts else { return Ok((old, Bound::default())) };
        if !are_exact(indices) {
            if op.effect().writes() {
                doubts.spoil(cell.0);
            }
            return Ok((old, Bound::UNKNOWN));
        }
        let iteration = self.ids.as_ref().map(|ids| ids.iteration);
        Ok((old, doubts.access(&Access { op, site: (function, inst), cell, values, old, new, iteration })))
    }

    fn operate(&self, machine: &mut Machine<'_>, op: Op, inst: InstId, operands: &[Slot]) -> Checked<Option<Bounded>> {
        if op.effect().has_place() {
            return self.access(machine, op, operands).map(Some);
        }
        let function = self.frame.function;
        let scalars: SmallVec<[Bounded; 4]> = operands.iter().map(|slot| slot.bounded()).collect();
        Ok(match (op.effect(), &self.ids) {
            _ if op == Op::WaveSize => {
                Some((i64::from(machine.wave_size).into(), machine.by_wave_size(Bound::default())))
            }
            (Effect::Id, Some(ids)) => {
                let along = |ids: &[u64]| {
                    usize::try_from(scalars[0].0.integer()).ok().and_then(|axis| ids.get(axis).copied()).unwrap_or(0)
                };
                let id = match op {
                    Op::ThreadId => along(&ids.thread),
                    Op::BlockId => along(&ids.block),
                    _ => ids.number as u64 % u64::from(machine.wave_size),
                };
                let bound = Bound::unless(are_exact(&scalars));
                Some(((id as i64).into(), if scalars.is_empty() { machine.by_wave_size(bound) } else { bound }))
            }
            // A fence has nothing to order here.
            _ => function.results(inst).first().and_then(|&result| machine.evaluate(op, &scalars, function.ty(result))),
        })
    }
}

fn are_exact(values: &[Bounded]) -> bool {
    values.iter().all(|(_, bound)| bound.is_exact())
}

/// Applies an operation to an element, and gives its old and its new value.
fn access(op: Op, element: &mut [u8], ty: Scalar, values: &[Bounded]) -> (Constant, Constant) {
    let old = decode(ty, element);
    let new = match op.facts().combiner {
        Some(op) => evaluate(op, &[old, values[0].0], ty),
        None if op == Op::AtomicCas => (old == values[0].0).then(|| values[1].0),
        None => values.first().map(|&(value, _)| value),
    };
    if let Some(new) = new {
        element.copy_from_slice(&new.bits().to_le_bytes()[..ty.bytes()]);
    }
    (old, new.unwrap_or(old))
}
