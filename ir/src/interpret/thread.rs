//! One thread of the interpreter. Its whole state is data, so it can stop at a barrier and go on later.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::Machine;
use super::memory::Memory;
use crate::eval::{compare, evaluate};
use crate::function::{Function, InstId, InstKind, RegionId, Space, ValueData, ValueId};
use crate::op::{Effect, Op};
use crate::rules::Checked;
use crate::{Constant, ErrorKind, Location, Message, Result, Scalar};

/// What a value holds: a scalar, or one of the memory's views.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Scalar(Constant),
    Array(usize),
}

/// Why a thread is not running.
pub(super) enum Stop {
    Returned(Vec<Constant>),
    Parallel(InstId, RegionId),
    /// At a block or wave operation.
    Waiting(Op),
    /// Its iteration is over.
    Ended,
}

/// Where a thread stands in a parallel range.
#[derive(Clone, Default)]
pub(super) struct Ids {
    pub number: usize,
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
}

type Slots = SmallVec<[Slot; 4]>;

impl Slot {
    fn scalar(self) -> Constant {
        match self {
            Slot::Scalar(value) => value,
            Slot::Array(_) => unreachable!("the verifier keeps arrays from where scalars are needed"),
        }
    }
}

impl<'a> Frame<'a> {
    fn enter(function: &'a Function, arguments: &[Slot], memory: &Memory<'_>) -> Checked<Self> {
        let known =
            |(_, data)| Slot::Scalar(if let ValueData::Constant(constant) = data { constant } else { false.into() });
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
                frame.slots[dim.index()] = Slot::Scalar(length);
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
            self.open(body, &[Slot::Scalar(index)]);
            self.set(&self.function.regions[body].params[1..], carried);
        } else {
            self.set(self.function.results(inst), carried);
        }
    }
}

impl<'a> Thread<'a> {
    pub fn new(kernel: &'a Function, arguments: &[Slot], memory: &Memory<'_>) -> Checked<Self> {
        Ok(Thread { frame: Frame::enter(kernel, arguments, memory)?, callers: Vec::new(), ids: None })
    }

    pub fn scalar(&self, value: ValueId) -> Constant {
        self.frame.scalar(value)
    }

    /// Makes this copy of the serial thread run one iteration, or none if there is no `body`.
    pub fn start_iteration(&mut self, body: Option<RegionId>, indices: impl Iterator<Item = i64>, ids: Ids) {
        self.frame.cursors.clear();
        self.ids = Some(ids);
        if let Some(body) = body {
            self.frame.open(body, &indices.map(|index| Slot::Scalar(index.into())).collect::<Slots>());
        }
    }

    /// The instruction that it is at, after the calls that lead there.
    pub fn path(&self) -> Vec<InstId> {
        self.callers.iter().chain([&self.frame]).filter_map(Frame::current).collect()
    }

    pub fn location(&self) -> Option<&'a Location> {
        self.frame.function.location(self.frame.current()?)
    }

    /// An operand of the operation that it waits at.
    pub fn operand(&self, index: usize) -> Constant {
        let operand = self.frame.current().map(|inst| self.frame.function.operands(inst)[index]);
        operand.map_or(false.into(), |operand| self.scalar(operand))
    }

    /// Gives the operation that it is at its results.
    pub fn finish(&mut self, results: &[Slot]) {
        if let Some(inst) = self.frame.current() {
            self.frame.set(self.frame.function.results(inst), results);
        }
    }

    pub fn run(&mut self, machine: &mut Machine<'a>) -> Result<Stop> {
        while let Some((region, started)) = self.frame.cursors.last_mut() {
            let (function, region) = (self.frame.function, *region);
            let inst = function.regions[region].insts[*started];
            *started += 1;
            if let Some(stop) = self.step(machine, region, inst).map_err(|kind| kind.at(function.location(inst)))? {
                return Ok(stop);
            }
        }
        Ok(Stop::Ended)
    }

    fn step(&mut self, machine: &mut Machine<'a>, region: RegionId, inst: InstId) -> Checked<Option<Stop>> {
        let runaway = || ErrorKind::failed("the code ran past its limit of steps; a loop may never end".into());
        machine.steps_left = machine.steps_left.checked_sub(1).ok_or_else(runaway)?;
        let function = self.frame.function;
        let operands: Slots = function.operands(inst).iter().map(|value| self.frame.slots[value.index()]).collect();
        let scalars = |from: usize| operands[from..].iter().map(|slot| slot.scalar());
        match function.kind(inst) {
            InstKind::Op(op) if op.effect().is_cooperative() => return Ok(Some(Stop::Waiting(op))),
            InstKind::Op(op) => {
                let result = self.operate(machine, op, inst, &operands)?;
                self.finish(result.map(Slot::Scalar).as_slice());
            }
            InstKind::Local => {
                let array = function.results(inst)[0];
                let is_private = function.array(array).is_some_and(|array| array.space == Space::Private);
                let owner = self.ids.as_ref().filter(|_| is_private).map(|ids| ids.number);
                self.finish(&[Slot::Array(machine.memory.declare((owner, self.path()), function, array))]);
            }
            InstKind::Call(callee) => {
                let frame = Frame::enter(machine.module.function(callee), &operands, &machine.memory)?;
                self.callers.push(std::mem::replace(&mut self.frame, frame));
            }
            InstKind::Print(message) => machine.printed.push(function.messages[message].fill(scalars(0))),
            InstKind::Assert(_) if operands[0].scalar() == true.into() => {}
            InstKind::Assert(message) => return Err(ErrorKind::failed(function.messages[message].failure(scalars(1)))),
            InstKind::If(then, otherwise) => {
                self.frame.open(if operands[0].scalar() == true.into() { then } else { otherwise }, &[])
            }
            InstKind::For(body) => self.frame.iterate(inst, body, operands[0].scalar(), &operands[2..]),
            InstKind::Loop(body) => self.frame.open(body, &operands),
            InstKind::Parallel(body) => return Ok(Some(Stop::Parallel(inst, body))),
            InstKind::Yield => {
                self.frame.leave(region);
                self.finish(&operands);
            }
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
                let Some(caller) = self.callers.pop() else { return Ok(Some(Stop::Returned(scalars(0).collect()))) };
                self.frame = caller;
                self.finish(&operands);
            }
            InstKind::Unreachable => return Err(ErrorKind::Malformed { problem: "unreachable code was reached" }),
        }
        Ok(None)
    }

    fn operate(&self, machine: &mut Machine<'_>, op: Op, inst: InstId, operands: &[Slot]) -> Checked<Option<Constant>> {
        let function = self.frame.function;
        let scalars: SmallVec<[Constant; 4]> =
            operands.iter().skip(op.effect().has_place().into()).map(|slot| slot.scalar()).collect();
        if let Some(&Slot::Array(view)) = operands.first() {
            let (array, indices, _) = function.place(inst);
            let (indices, values) = scalars.split_at(indices.len());
            let element =
                machine.memory.element(view, indices, function.array(array).map_or("", |array| &array.name))?;
            return Ok(Some(access(op, element, function.ty(array), values)));
        }
        Ok(match (op.effect(), &self.ids) {
            (Effect::Id, Some(ids)) => {
                let along = |ids: &[u64]| {
                    usize::try_from(scalars[0].integer()).ok().and_then(|axis| ids.get(axis).copied()).unwrap_or(0)
                };
                let id = match op {
                    Op::ThreadId => along(&ids.thread),
                    Op::BlockId => along(&ids.block),
                    Op::LaneId => ids.number as u64 % u64::from(machine.wave_size),
                    _ => machine.wave_size.into(),
                };
                Some((id as i64).into())
            }
            // A fence has nothing to order here.
            _ => function.results(inst).first().and_then(|&result| evaluate(op, &scalars, function.ty(result))),
        })
    }
}

/// Applies an operation to an element, and gives its old value.
fn access(op: Op, element: &mut [u8], ty: Scalar, values: &[Constant]) -> Constant {
    let mut bytes = [0; 8];
    bytes[..element.len()].copy_from_slice(element);
    let bits = u64::from_le_bytes(bytes);
    let old = if ty == Scalar::Bool { (bits != 0).into() } else { Constant::from_bits(ty, bits) };
    let combined = |op: Op| evaluate(op, &[old, values[0]], ty);
    let new = match op {
        Op::AtomicAdd => combined(Op::Add),
        Op::AtomicSub => combined(Op::Sub),
        Op::AtomicMin => combined(Op::Min),
        Op::AtomicMax => combined(Op::Max),
        Op::AtomicAnd => combined(Op::And),
        Op::AtomicOr => combined(Op::Or),
        Op::AtomicXor => combined(Op::Xor),
        Op::AtomicCas => (old == values[0]).then(|| values[1]),
        _ => values.first().copied(),
    };
    if let Some(new) = new {
        element.copy_from_slice(&new.bits().to_le_bytes()[..ty.bytes()]);
    }
    old
}
