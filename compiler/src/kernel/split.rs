//! Divides a kernel between the host and the device.
//!
//! The host takes what follows from the arguments alone, and the control flow around parallel loops. Each parallel
//! loop is a task, and so is each run of other statements between two. A value that the device computes stays there,
//! in a slot of the state buffer, unless the host needs it for a branch, a bound or a result.
//!
//! The host's work may go ahead of the device's, since no pure operation can fail. But a loop may never end, so it waits
//! for the asserts and prints before it.

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Axis, Range, Register, Step};
use wavefit_ir::{Constant, Scalar};

use super::placement::launches;
use crate::analysis::{escapes, free_values};

/// The host's program, and the instructions of each task.
#[derive(Default)]
pub struct Split {
    pub registers: Vec<u64>,
    pub steps: Vec<Step>,
    pub tasks: Vec<(Vec<InstId>, Option<Range>)>,
    /// The register of each value that the host computes.
    pub host: HashMap<ValueId, Register>,
    /// The state slot of each value that leaves the task that computes it.
    pub slots: HashMap<ValueId, usize>,
}

impl Split {
    pub fn slot(&mut self, value: ValueId) -> usize {
        let next = self.slots.len();
        *self.slots.entry(value).or_insert(next)
    }
}

/// The instructions that every thread of a loop may repeat, to save a serial task.
const MOST_REPEATED: usize = 16;

/// With `merges`, a few reads before a parallel loop may be done by its own threads.
pub fn split(kernel: &Function, merges: bool) -> Split {
    let mut uses = SecondaryMap::new();
    kernel.all_insts().flat_map(|inst| kernel.operands(inst)).for_each(|&value| uses[value] += 1);
    let mut splitter =
        Splitter { kernel, merges, uses, split: Split::default(), constants: HashMap::new(), loops: HashMap::new() };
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
    split: Split,
    constants: HashMap<u64, Register>,
    /// Where `continue` and `break` lead in each open loop.
    loops: HashMap<RegionId, [Exit; 2]>,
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

    fn define(&mut self, values: &[ValueId]) -> Vec<Register> {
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

    fn launch(&mut self, insts: Vec<InstId>, range: Option<Range>) {
        if !insts.is_empty() {
            self.push(Step::Launch(self.split.tasks.len()));
            self.split.tasks.push((insts, range));
        }
    }

    /// Whether the loop's threads would all read what the serial task does, and nothing else needs that.
    fn can_merge(&self, serial: &[InstId], parallel: InstId, body: RegionId) -> bool {
        let kernel = self.kernel;
        let operands = kernel.parallel(parallel, body);
        let host_knows_range = self.stays_on_device(parallel, body)
            || operands.bounds.as_flattened().iter().all(|&bound| self.is_on_host(bound));
        if !self.merges
            || !(1..=MOST_REPEATED).contains(&serial.len())
            || !host_knows_range
            || !self.is_on_host(operands.cap)
        {
            return false;
        }
        let both: Vec<_> = kernel.walk(&[serial, &[parallel]].concat()).collect();
        let is_written = |array: ValueId| {
            both.iter().any(|&inst| {
                kernel.kind(inst).effect().is_some_and(Effect::writes) && kernel.operands(inst)[0] == array
            })
        };
        let is_own = |value: ValueId| {
            both.iter().flat_map(|&inst| kernel.operands(inst)).filter(|&&operand| operand == value).count()
                == self.uses[value]
        };
        serial.iter().all(|&inst| match kernel.kind(inst).effect() {
            Some(Effect::Pure) => is_own(kernel.results(inst)[0]),
            Some(Effect::Read) => is_own(kernel.results(inst)[0]) && !is_written(kernel.operands(inst)[0]),
            _ => false,
        })
    }

    fn launch_merged(&mut self, serial: Vec<InstId>, parallel: InstId, body: RegionId) {
        let (range, merged) = (self.range(parallel, body), self.split.tasks.len());
        self.push(Step::LaunchMerged { merged, otherwise: [merged + 1, merged + 2] });
        self.split.tasks.extend([
            ([&serial[..], &[parallel]].concat(), Some(range.clone())),
            (serial, None),
            (vec![parallel], Some(range)),
        ]);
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
        let (mut serial, mut reports) = (Vec::new(), false);
        for &inst in &kernel.regions[region].insts {
            let steers =
                kernel.kind(inst).is_terminator() || launches(kernel, inst) || !escapes(kernel, inst).is_empty();
            if let InstKind::Parallel(body) = kernel.kind(inst)
                && self.can_merge(&serial, inst, body)
            {
                self.launch_merged(std::mem::take(&mut serial), inst, body);
                continue;
            }
            let inside = || kernel.walk(&[inst]).map(|inst| kernel.kind(inst));
            if !steers && !self.follows_from_host(inst) {
                reports |= inside().any(|kind| matches!(kind, InstKind::Assert(_) | InstKind::Print(_)));
                serial.push(inst);
                continue;
            }
            if steers || (reports && inside().any(|kind| matches!(kind, InstKind::Continue(_)))) {
                self.launch(std::mem::take(&mut serial), None);
                reports = false;
            }
            self.on_host(inst, yields_to);
        }
    }

    fn on_host(&mut self, inst: InstId, yields_to: &mut Exit) {
        let kernel = self.kernel;
        if let InstKind::Parallel(body) = kernel.kind(inst) {
            let range = self.range(inst, body);
            return self.launch(vec![inst], Some(range));
        }
        let operands = self.read(kernel.operands(inst));
        let results = self.define(kernel.results(inst));
        match kernel.kind(inst) {
            InstKind::Op(op) => {
                let operands =
                    operands.into_iter().zip(kernel.operands(inst).iter().map(|&value| kernel.ty(value))).collect();
                self.push(Step::Compute { op, operands, result: (results[0], kernel.ty(kernel.results(inst)[0])) });
            }
            InstKind::If(then, otherwise) => {
                let mut merge = Exit { registers: results, jumps: Vec::new() };
                let skip = self.push(Step::JumpUnless(operands[0], 0));
                self.region(then, &mut merge);
                self.land(&[skip]);
                self.region(otherwise, &mut merge);
                self.land(&merge.jumps);
            }
            InstKind::For(body) => self.repeat(body, &operands[2..], results, Some([operands[0], operands[1]])),
            InstKind::Loop(body) => self.repeat(body, &operands, results, None),
            InstKind::Yield => self.jump(&operands, yields_to),
            kind @ (InstKind::Continue(body) | InstKind::Break(body)) => {
                let mut exits = self.loops.remove(&body).unwrap_or_default();
                self.jump(&operands, &mut exits[usize::from(kind == InstKind::Break(body))]);
                self.loops.insert(body, exits);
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
            InstKind::View(_) | InstKind::SelectArray | InstKind::Length(_) => unreachable!("views are resolved"),
        }
    }

    fn jump(&mut self, values: &[Register], exit: &mut Exit) {
        self.copy(values, &exit.registers);
        exit.jumps.push(self.push(Step::Jump(0)));
    }

    /// A `for` if it has bounds, else a `loop`.
    fn repeat(&mut self, body: RegionId, initial: &[Register], results: Vec<Register>, bounds: Option<[Register; 2]>) {
        let params = &self.kernel.regions[body].params;
        let registers = self.define(params);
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
        self.loops.insert(body, [carried, results].map(|registers| Exit { registers, jumps: Vec::new() }));
        self.region(body, &mut Exit::default());
        let [next, left] = self.loops.remove(&body).unwrap_or_default();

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

    fn needs_whole_blocks(&self, parallel: InstId) -> bool {
        self.kernel.walk(&[parallel]).any(|inst| self.kernel.kind(inst).effect().is_some_and(Effect::is_cooperative))
    }

    /// A grid-stride loop over one axis suits any extent, so the host need not wait to learn it.
    fn stays_on_device(&self, parallel: InstId, body: RegionId) -> bool {
        let is_on_device = |bounds: &[ValueId; 2]| !bounds.iter().all(|&bound| self.is_on_host(bound));
        matches!(self.kernel.parallel(parallel, body).bounds, [bounds] if is_on_device(bounds) && !self.needs_whole_blocks(parallel))
    }

    fn range(&mut self, inst: InstId, body: RegionId) -> Range {
        let (kernel, needs_whole_blocks) = (self.kernel, self.needs_whole_blocks(inst));
        let operands = kernel.parallel(inst, body);
        let bounds = if self.stays_on_device(inst, body) { &[] } else { operands.bounds };
        let registers = self.read(&[bounds.as_flattened(), &[operands.cap]].concat());
        let axes = bounds.iter().zip(registers.as_chunks().0).map(|(&bounds, &[start, end])| Axis {
            start,
            end,
            is_constant: kernel.constant_extent(bounds).is_some(),
        });
        Range {
            axes: axes.collect(),
            block: kernel.block(operands),
            cap: registers[registers.len() - 1],
            needs_whole_blocks,
            ..Range::default()
        }
    }
}
