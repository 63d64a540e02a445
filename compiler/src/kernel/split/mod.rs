//! Divides a kernel between the host and the device.
//!
//! The host takes what follows from the arguments alone, and the control flow around parallel loops. Each parallel
//! loop is a task, and so is each run of other statements between two. A value that the device computes stays there,
//! in a slot of the state buffer, unless the host needs it for a branch, a bound or a result.
//!
//! The host's work may go ahead of the device's, since no pure operation can fail. But a loop may never end, so it waits
//! for the asserts and prints before it.

mod guesses;
mod loops;

use cranelift_entity::SecondaryMap;
use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Guesses, Range, Register, Step};
use wavefit_ir::{Constant, Scalar};

use super::placement::{carried_on_device, provides, steers};
use crate::analysis::{flows, free_values, repeats};

/// What a task does.
#[derive(Clone, Debug)]
pub enum Work {
    Inst(InstId),
    /// Checks the host's guess at the condition of this branch, and ends the task if it is wrong.
    Check(InstId, bool),
    /// Hands values on to those that the host's control flow keeps on the device, as this instruction does.
    Carry(InstId, Vec<(ValueId, ValueId)>),
}

impl Work {
    pub fn inst(&self) -> InstId {
        match *self {
            Work::Inst(inst) | Work::Check(inst, _) | Work::Carry(inst, _) => inst,
        }
    }
}

pub struct Piece {
    pub work: Vec<Work>,
    pub range: Option<Range>,
    pub is_gated: bool,
}

/// The host's program, and the instructions of each task.
#[derive(Default)]
pub struct Split {
    pub registers: Vec<u64>,
    pub steps: Vec<Step>,
    pub tasks: Vec<Piece>,
    /// The register of each value that the host computes.
    pub host: HashMap<ValueId, Register>,
    /// The state slot of each value that leaves the task that computes it.
    pub slots: HashMap<ValueId, usize>,
    pub slot_count: usize,
    /// The declarations of the arrays that the launch provides, each with the registers of its shape.
    pub provided: Vec<(InstId, Vec<Register>)>,
    pub guesses: Option<Guesses>,
}

impl Split {
    pub fn slot(&mut self, value: ValueId) -> usize {
        let slot = *self.slots.entry(value).or_insert(self.slot_count);
        self.slot_count = self.slot_count.max(slot + 1);
        slot
    }
}

/// With `merges`, a few reads before a parallel loop may be done by its own threads.
pub fn split(kernel: &Function, merges: bool) -> Split {
    let mut uses = SecondaryMap::new();
    kernel.all_insts().flat_map(|inst| kernel.operands(inst)).for_each(|&value| uses[value] += 1);
    let (carried, flows, (split, constants, loops)) = (carried_on_device(kernel), flows(kernel), Default::default());
    let mut splitter = Splitter { kernel, merges, uses, carried, flows, split, constants, loops };
    kernel.inputs().for_each(|input| _ = splitter.define(&[input.value]));
    splitter.region(kernel.body, &mut Exit::default());
    splitter.split
}

/// A place that several jumps lead to, with the registers that they fill.
#[derive(Default)]
struct Exit {
    registers: Vec<Register>,
    jumps: Vec<usize>,
}

struct Splitter<'a> {
    kernel: &'a Function,
    merges: bool,
    uses: SecondaryMap<ValueId, usize>,
    carried: HashSet<ValueId>,
    flows: HashMap<InstId, Values>,
    split: Split,
    constants: HashMap<u64, Register>,
    /// The outermost first.
    loops: Vec<OpenLoop>,
}

struct OpenLoop {
    body: RegionId,
    /// Where `continue` and `break` lead.
    exits: [Exit; 2],
    /// Whether its body can run twice, and whether the host guesses that it does.
    repeats: bool,
    has_guess: bool,
}

impl Splitter<'_> {
    fn new_register(&mut self, bits: u64) -> Register {
        self.split.registers.push(bits);
        (self.split.registers.len() - 1) as Register
    }

    fn constant(&mut self, constant: Constant) -> Register {
        let known = self.constants.get(&constant.bits()).copied();
        let register = known.unwrap_or_else(|| self.new_register(constant.bits()));
        self.constants.insert(constant.bits(), register);
        register
    }

    /// Registers for those that do not stay on the device.
    fn define(&mut self, values: &[ValueId]) -> Vec<Register> {
        let values = Values::from_iter(values.iter().copied().filter(|own| !self.carried.contains(own)));
        let registers: Vec<_> = values.iter().map(|_| self.new_register(0)).collect();
        self.split.host.extend(values.iter().copied().zip(registers.iter().copied()));
        registers
    }

    fn is_on_host(&self, value: ValueId) -> bool {
        self.kernel.constant(value).is_some() || self.split.host.contains_key(&value)
    }

    /// Registers that hold these values here. Those that the device computed are fetched.
    fn read(&mut self, values: &[ValueId]) -> Vec<Register> {
        let mut fetched = Vec::new();
        let registers = values.iter().map(|&value| match (self.kernel.constant(value), self.split.host.get(&value)) {
            (Some(constant), _) => self.constant(constant),
            (None, Some(&register)) => register,
            (None, None) => {
                let register = self.new_register(0);
                fetched.push((self.split.slot(value), register));
                register
            }
        });
        let registers = registers.collect();
        if !fetched.is_empty() {
            self.push(Step::Fetch(fetched));
        }
        registers
    }

    fn push(&mut self, step: Step) -> usize {
        self.split.steps.push(step);
        self.split.steps.len() - 1
    }

    fn copy(&mut self, from: &[Register], to: &[Register]) {
        if from != to {
            self.push(Step::Move { from: from.to_vec(), to: to.to_vec() });
        }
    }

    /// Makes these jumps lead to the next step.
    fn land(&mut self, jumps: &[usize]) {
        let here = self.split.steps.len();
        for &jump in jumps {
            if let Step::Jump(target) | Step::JumpUnless(_, target) = &mut self.split.steps[jump] {
                *target = here;
            }
        }
    }

    fn add_task(&mut self, work: Vec<Work>, range: Option<Range>) -> usize {
        self.split.tasks.push(Piece { work, range, is_gated: false });
        self.split.tasks.len() - 1
    }

    /// Launches the serial work so far. The host then guesses at each condition that it checks.
    fn flush(&mut self, serial: &mut Vec<Work>) {
        if !serial.is_empty() {
            let task = self.add_task(serial.clone(), None);
            self.push(Step::Launch(task));
        }
        for work in std::mem::take(serial) {
            if let Work::Check(branch, holds) = work {
                self.guess(branch, holds);
            }
        }
    }

    /// Whether the host can run an instruction, with all that is in it, without the device.
    fn follows_from_host(&self, inst: InstId) -> bool {
        let kernel = self.kernel;
        let is_pure = |inst: InstId| match kernel.kind(inst) {
            InstKind::Op(op) => op.effect() == Effect::Pure,
            InstKind::If(..) | InstKind::For(_) | InstKind::Loop(_) => true,
            kind => kind.is_terminator(),
        };
        kernel.walk(&[inst]).all(is_pure)
            && free_values(kernel, &[inst]).into_iter().all(|value| self.is_on_host(value))
    }

    fn region(&mut self, region: RegionId, yields_to: &mut Exit) {
        let kernel = self.kernel;
        let (mut serial, mut may_stop) = (Vec::new(), false);
        for &inst in &kernel.regions[region].insts {
            let (steers, inside) = (steers(kernel, inst), || kernel.walk(&[inst]).map(|inst| kernel.kind(inst)));
            if let InstKind::Parallel(body) = kernel.kind(inst)
                && self.can_merge(&serial, inst, body)
            {
                self.launch_merged(std::mem::take(&mut serial), inst, body);
            } else if let Some(holds) = self.guess_at(inst).filter(|_| steers) {
                serial.push(Work::Check(inst, holds));
                may_stop = true;
                if !self.only_leaves(inst, holds) {
                    self.flush(&mut serial);
                }
            } else if provides(kernel, inst) {
                if may_stop || !kernel.dims(kernel.results(inst)[0]).iter().all(|&dim| self.is_on_host(dim)) {
                    self.flush(&mut serial);
                }
                self.provide(inst);
            } else if !steers && !self.follows_from_host(inst) {
                may_stop |= inside().any(|kind| matches!(kind, InstKind::Assert(_) | InstKind::Print(_)));
                serial.push(Work::Inst(inst));
            } else {
                if steers || (may_stop && inside().any(|kind| matches!(kind, InstKind::Continue(_)))) {
                    serial.extend(self.carry(inst));
                    self.flush(&mut serial);
                }
                self.on_host(inst, yields_to);
            }
            may_stop &= !serial.is_empty();
        }
    }

    fn provide(&mut self, local: InstId) {
        let shape = self.read(self.kernel.dims(self.kernel.results(local)[0]));
        self.push(Step::Provide(self.split.provided.len(), shape.clone()));
        self.split.provided.push((local, shape));
    }

    /// An instruction's last operands, each with the value that takes it, if any does.
    fn handed(&self, inst: InstId) -> impl Iterator<Item = (ValueId, Option<ValueId>)> {
        let (operands, receivers) = (self.kernel.operands(inst), self.flows.get(&inst).map_or(&[][..], |own| own));
        let receivers =
            std::iter::repeat_n(None, operands.len() - receivers.len()).chain(receivers.iter().copied().map(Some));
        operands.iter().copied().zip(receivers)
    }

    /// What the device does at a jump, or before a loop.
    fn carry(&self, inst: InstId) -> Option<Work> {
        let kept = |(from, to): (ValueId, Option<ValueId>)| {
            Some((from, to.filter(|to| self.carried.contains(to) && *to != from)?))
        };
        let moves = Vec::from_iter(self.handed(inst).filter_map(kept));
        (!moves.is_empty()).then_some(Work::Carry(inst, moves))
    }

    fn on_host(&mut self, inst: InstId, yields_to: &mut Exit) {
        let kernel = self.kernel;
        if let InstKind::Parallel(body) = kernel.kind(inst) {
            let range = self.range(inst, body);
            let task = self.add_task(vec![Work::Inst(inst)], Some(range));
            self.push(Step::Launch(task));
            return;
        }
        let needed = self.handed(inst).filter(|(_, to)| to.is_none_or(|to| !self.carried.contains(&to)));
        let operands = self.read(&Values::from_iter(needed.map(|(value, _)| value)));
        let results = self.define(kernel.results(inst));
        match kernel.kind(inst) {
            InstKind::Op(op) => {
                let operands =
                    operands.into_iter().zip(kernel.operands(inst).iter().map(|&value| kernel.ty(value))).collect();
                self.push(Step::Compute { op, operands, result: (results[0], kernel.ty(kernel.results(inst)[0])) });
            }
            InstKind::If(..) => self.branch(inst, operands[0], results),
            InstKind::For(body) => self.repeat(inst, body, &operands[2..], results, Some([operands[0], operands[1]])),
            InstKind::Loop(body) => self.repeat(inst, body, &operands, results, None),
            InstKind::Yield => self.jump(&operands, yields_to),
            kind @ (InstKind::Continue(body) | InstKind::Break(body)) => {
                let depth = self.loops.iter().rposition(|own| own.body == body).expect("a jump is in its loop");
                let mut exits = std::mem::take(&mut self.loops[depth].exits);
                self.jump(&operands, &mut exits[usize::from(kind == InstKind::Break(body))]);
                self.loops[depth].exits = exits;
            }
            InstKind::Return | InstKind::Unreachable => _ = self.push(Step::Return(operands)),
            InstKind::Parallel(_)
            | InstKind::Map(_)
            | InstKind::Local
            | InstKind::Call(_)
            | InstKind::Print(_)
            | InstKind::Assert(_) => {
                unreachable!("only the device runs {:?}", kernel.kind(inst))
            }
            InstKind::View(_) | InstKind::SelectArray | InstKind::Reinterpret | InstKind::Length(_) => {
                unreachable!("views are resolved")
            }
        }
    }

    fn branch(&mut self, inst: InstId, condition: Register, results: Vec<Register>) {
        let (mut merge, mut arms) = (Exit { registers: results, jumps: Vec::new() }, self.kernel.kind(inst).regions());
        let skip = self.push(Step::JumpUnless(condition, 0));
        arms.next().into_iter().for_each(|then| self.region(then, &mut merge));
        self.land(&[skip]);
        arms.for_each(|otherwise| self.region(otherwise, &mut merge));
        self.land(&merge.jumps);
    }

    fn jump(&mut self, values: &[Register], exit: &mut Exit) {
        self.copy(values, &exit.registers);
        exit.jumps.push(self.push(Step::Jump(0)));
    }

    /// A `for` if it has bounds, else a `loop`.
    fn repeat(
        &mut self,
        inst: InstId,
        body: RegionId,
        initial: &[Register],
        results: Vec<Register>,
        bounds: Option<[Register; 2]>,
    ) {
        let params = &self.kernel.regions[body].params;
        let registers = self.define(params);
        // A `for` that runs out gives what it carries.
        for (&param, &result) in params.iter().skip(1).zip(self.kernel.results(inst)).filter(|_| bounds.is_some()) {
            if self.carried.contains(&param) {
                let slot = self.split.slot(param);
                self.split.slots.insert(result, slot);
            }
        }
        let carried = registers[registers.len() - initial.len()..].to_vec();
        self.copy(initial, &carried);
        let counter = bounds.map(|[start, end]| {
            self.copy(&[start], &registers[..1]);
            ((registers[0], self.kernel.ty(params[0])), end)
        });

        let head = self.split.steps.len();
        let finished = counter.map(|(index, end)| {
            let more = self.new_register(0);
            self.push(Step::Compute {
                op: Op::Lt,
                operands: vec![index, (end, index.1)],
                result: (more, Scalar::Bool),
            });
            self.push(Step::JumpUnless(more, 0))
        });
        let (exits, first_task) =
            ([carried, results].map(|registers| Exit { registers, jumps: Vec::new() }), self.split.tasks.len());
        self.loops.push(OpenLoop { body, exits, repeats: repeats(self.kernel, body), has_guess: false });
        self.region(body, &mut Exit::default());
        let OpenLoop { exits: [next, left], has_guess, .. } = self.loops.pop().expect("it was opened above");
        self.split.tasks[first_task..].iter_mut().for_each(|task| task.is_gated |= has_guess);

        self.land(&next.jumps);
        if let Some((index, _)) = counter {
            let one = (self.constant(1u8.into()), index.1);
            self.push(Step::Compute { op: Op::Add, operands: vec![index, one], result: index });
        }
        self.push(Step::Jump(head));
        if let Some(finished) = finished {
            self.land(&[finished]);
            self.copy(&next.registers, &left.registers);
        }
        self.land(&left.jumps);
    }
}
