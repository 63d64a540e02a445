//! Runs a launch plan on a device.

use std::sync::Arc;

use wavefit_ir::plan::{ArgumentSource, KernelArgument, Plan, Shape, Step, Variant};
use wavefit_ir::{Constant, ErrorKind, Given};

use crate::buffer::Buffer;
use crate::driver::{Dispatch, Driver, Executed, LoadedFunction};
use crate::geometry::Geometry;
use crate::host::Registers;
use crate::reports::ReportBuffer;
use crate::{Array, ArrayError, RunError, facts};

/// What a launch counts for against the limit on the host's steps, beside what the emulator executes for it.
const STEPS_OF_A_LAUNCH: u64 = 64;

/// An argument of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A scalar.
    Scalar(Constant),
    /// An array.
    Array(&'a Array),
}

/// A variant of a task, ready to load.
pub struct Code<T> {
    /// The linked code object.
    pub image: Arc<[u8]>,
    /// The entry point in it.
    pub symbol: String,
    /// What its kernarg segment holds, in order.
    pub arguments: Vec<KernelArgument>,
    /// Whatever the session wants back with each launch of it.
    pub tag: T,
}

/// A launch of a task that took place.
pub struct Launched<'a, T> {
    /// The tag of its code.
    pub tag: &'a T,
    /// Its blocks along x, y and z.
    pub grid: [u32; 3],
    /// What the emulator executed.
    pub executed: Option<Executed>,
}

/// The launcher's caller, for the length of one run of the plan.
pub trait Session<T> {
    /// Its errors.
    type Error: From<RunError>;

    /// Supplies a variant that has not been loaded yet.
    fn code(&mut self, task: usize, variant: Variant) -> Result<Code<T>, Self::Error>;
    /// Hears of each launch.
    fn launched(&mut self, launch: Launched<'_, T>);
    /// Takes the lines that a task printed, and the number of those that did not fit.
    fn printed(&mut self, lines: &[String], dropped: u64);
}

struct Loaded<T> {
    variant: Variant,
    function: Box<dyn LoadedFunction>,
    code: Code<T>,
}

/// A plan on a device, with the variants loaded so far. A repeated run allocates nothing and looks no name up.
pub struct Launcher<T> {
    /// The leanest shape that a task may take.
    pub leanest: Shape,
    /// The steps after which the host's program is stopped as one that never ends.
    pub step_limit: u64,
    print_bytes: u64,
    driver: Arc<dyn Driver>,
    loaded: Vec<Vec<Loaded<T>>>,
    state: Buffer,
    reports: Option<ReportBuffer>,
    registers: Registers,
    kernarg: Vec<u8>,
}

impl<T> Launcher<T> {
    /// The room for what one launch of a task prints, unless [`Launcher::set_print_bytes`] is called.
    pub const PRINT_BYTES: u64 = 4 << 20;

    /// A launcher for this plan alone.
    pub fn new(driver: &Arc<dyn Driver>, plan: &Plan) -> Result<Self, RunError> {
        Ok(Launcher {
            leanest: Shape::Exact,
            step_limit: u64::MAX,
            print_bytes: Self::PRINT_BYTES,
            driver: Arc::clone(driver),
            loaded: plan.tasks.iter().map(|_| Vec::new()).collect(),
            state: Buffer::allocate(driver, plan.state_bytes)?,
            reports: None,
            registers: Registers::default(),
            kernarg: Vec::new(),
        })
    }

    /// Sets the room for what one launch of a task prints.
    pub fn set_print_bytes(&mut self, bytes: u64) {
        (self.print_bytes, self.reports) = (bytes, None);
    }

    /// Runs the plan, and gives the kernel's results. Its last tasks may still be running.
    pub fn run<'a, S: Session<T>>(
        &mut self,
        plan: &Plan,
        arguments: &[impl Copy + Into<Argument<'a>>],
        session: &mut S,
    ) -> Result<Vec<Constant>, S::Error> {
        let argument = |parameter: usize| arguments[parameter].into();
        self.bind(plan, (0..arguments.len()).map(argument))?;
        let (mut next, mut steps) = (0, 0);
        while steps <= self.step_limit {
            let step = &plan.steps[next];
            (next, steps) = (next + 1, steps + 1);
            match step {
                Step::Compute { op, operands, result } => self.registers.compute(*op, operands, *result),
                Step::Move { from, to } => self.registers.copy(from, to),
                Step::JumpUnless(condition, _) if self.registers.get(*condition) != 0 => {}
                Step::Jump(target) | Step::JumpUnless(_, target) => next = *target,
                Step::Launch(task) => {
                    self.launch(plan, *task, &argument, session)?;
                    steps += STEPS_OF_A_LAUNCH;
                }
                Step::Fetch(slots) => {
                    let state = self.state.read_words(0, plan.state_slots).map_err(RunError::from)?;
                    slots.iter().for_each(|&(slot, register)| self.registers.set(register, state[slot]));
                }
                Step::Return(registers) => {
                    let results = registers.iter().zip(&plan.signature.results);
                    return Ok(results
                        .map(|(&register, &ty)| Constant::from_bits(ty, self.registers.get(register)))
                        .collect());
                }
            }
        }
        let message = format!(
            "`{}` ran past the limit of {} steps on the host: a loop outside its parallel loops may never end; \
             `--instruction-limit` raises the limit",
            plan.signature.kernel, self.step_limit
        );
        Err(RunError::from(ErrorKind::failed(message).at(None)).into())
    }

    fn bind<'a>(
        &mut self,
        plan: &Plan,
        arguments: impl ExactSizeIterator<Item = Argument<'a>> + Clone,
    ) -> Result<(), RunError> {
        let signature = &plan.signature;
        self.registers.0.clone_from(&plan.registers);
        let given = arguments.clone().map(|argument| match argument {
            Argument::Scalar(value) => Given { ty: value.ty(), shape: None },
            Argument::Array(array) => Given { ty: array.ty(), shape: Some(array.shape()) },
        });
        let sizes = &mut self.registers.0[signature.parameters.len()..][..signature.sizes.len()];
        signature.bind(given, sizes).map_err(|error| ErrorKind::Argument(error).at(None))?;
        for ((register, argument), parameter) in (0..).zip(arguments).zip(&signature.parameters) {
            match argument {
                Argument::Scalar(value) => self.registers.set(register, value.bits()),
                Argument::Array(array) if array.is_on(&self.driver) => {}
                Argument::Array(_) => return Err(ArrayError::OtherDevice { name: parameter.name.clone() }.into()),
            }
        }
        Ok(())
    }

    fn launch<'a, S: Session<T>>(
        &mut self,
        plan: &Plan,
        number: usize,
        argument: &impl Fn(usize) -> Argument<'a>,
        session: &mut S,
    ) -> Result<(), S::Error> {
        let task = &plan.tasks[number];
        let Some(geometry) = self.registers.geometry(task, self.leanest).map_err(RunError::from)? else {
            return Ok(());
        };
        let array = |parameter: usize| match argument(parameter) {
            Argument::Array(array) => array,
            Argument::Scalar(_) => unreachable!("the arguments were checked against the signature"),
        };
        let variant = facts::variant(&geometry, &task.arrays, |parameter| &array(parameter).facts);
        let place = match self.loaded[number].iter().position(|loaded| loaded.variant == variant) {
            Some(place) => place,
            None => self.load(number, variant, session.code(number, variant)?)?,
        };
        if !task.reports.is_empty() {
            self.reset_reports()?;
        }
        self.fill_kernarg(number, place, &geometry, array);

        let loaded = &self.loaded[number][place];
        let dispatch = Dispatch {
            grid: geometry.grid,
            block: geometry.block,
            items: None,
            dynamic_lds_bytes: 0,
            arguments: &self.kernarg,
        };
        // SAFETY: the arguments are laid out as the code's compiler said, for the variant whose facts were just
        // checked. Their memory is live now, and freeing it waits for the launch.
        let outcome = unsafe { loaded.function.launch(&dispatch) };
        if let Ok(executed) = outcome {
            session.launched(Launched { tag: &loaded.code.tag, grid: geometry.grid, executed });
        }
        let mut outcome = outcome.map(drop);
        // A failed assert ends its wave, which can upset the others. The assert is the cause, so it is read first.
        match self.reports.as_ref().filter(|_| !task.reports.is_empty()).map(|reports| reports.read(task)) {
            Some(Ok(reported)) => {
                session.printed(&reported.lines, reported.dropped);
                reported.failure.map_or(Ok(()), |failure| Err(RunError::from(failure)))?;
            }
            Some(Err(error)) => outcome = outcome.and(Err(error)),
            None => {}
        }
        Ok(outcome.map_err(|error| RunError::Task(error, task.location.clone()))?)
    }

    #[cold]
    fn load(&mut self, task: usize, variant: Variant, code: Code<T>) -> Result<usize, RunError> {
        let function = self.driver.load(&code.image)?.function(&code.symbol)?;
        self.loaded[task].push(Loaded { variant, function, code });
        Ok(self.loaded[task].len() - 1)
    }

    fn reset_reports(&mut self) -> Result<(), RunError> {
        let reports = self.reports.take().map_or_else(|| ReportBuffer::allocate(&self.driver, self.print_bytes), Ok)?;
        Ok(self.reports.insert(reports).reset()?)
    }

    fn fill_kernarg<'a>(&mut self, task: usize, place: usize, geometry: &Geometry, array: impl Fn(usize) -> &'a Array) {
        self.kernarg.clear();
        for argument in &self.loaded[task][place].code.arguments {
            let bits = match argument.source {
                ArgumentSource::Register(register) => self.registers.get(register),
                ArgumentSource::Address(parameter) => array(parameter).address(),
                ArgumentSource::Stride(parameter, axis) => array(parameter).strides()[axis] as u64,
                ArgumentSource::State(offset) => self.state.address + offset,
                ArgumentSource::Reports => self.reports.as_ref().map_or(0, |reports| reports.buffer.address),
                ArgumentSource::Extent(axis) => geometry.extents[axis],
                ArgumentSource::Blocks(axis) => geometry.blocks[axis],
                ArgumentSource::Grid(axis) => geometry.grid[axis].into(),
            };
            self.kernarg.resize(argument.offset as usize, 0);
            self.kernarg.extend_from_slice(&bits.to_le_bytes()[..argument.size as usize]);
        }
    }
}
