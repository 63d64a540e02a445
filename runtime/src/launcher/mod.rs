//! Runs a launch plan on a device.
//!
//! What follows from the arrays is kept until other arrays are passed, and a task's geometry and packed arguments until
//! its bounds change too. So a repeated run checks little, allocates nothing and looks no name up.

mod choices;
mod guesses;
mod kernarg;
mod provided;
mod rehearsal;
mod state;
mod streams;
mod tuning;

use std::sync::Arc;

use wavefit_ir::plan::{Facts, KernelArgument, Plan, Step, Variant};
use wavefit_ir::{Constant, ErrorKind, Given};

use self::choices::Chosen;
use self::guesses::OpenGuesses;
use self::provided::Provisions;
pub use self::rehearsal::Rehearsal;
use self::state::States;
use self::tuning::{Trial, Tunings};
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Dispatch, Driver, LoadedFunction, LoadedModule};
use crate::facts::{self, ArrayFacts, TaskFacts};
use crate::geometry::{Geometry, Policy};
use crate::host::Registers;
use crate::reports::ReportBuffer;
use crate::streams::{Command, Recording};
use crate::{
    Argument, Array, ArrayError, Code, Entry, Launched, Pool, RunError, Session, Stream, interruption, predict,
};

/// What a launch counts for against the limit on the host's steps, beside what the emulator executes for it.
const STEPS_OF_A_LAUNCH: u64 = 64;
/// The room for what one launch of a task prints, unless [`Launcher::set_print_bytes`] is called.
const PRINT_BYTES: u64 = 4 << 20;

struct Loaded<T> {
    variant: Variant,
    function: Arc<dyn LoadedFunction>,
    /// How many of its blocks the device runs at once.
    resident_blocks: u64,
    entry: Entry<T>,
    /// Those of its arguments that can change while the arrays and the geometry stay.
    changing: Vec<KernelArgument>,
    /// Its image, while it has yet to be verified.
    unverified: Option<Arc<[u8]>>,
}

/// An image, and what the device made of it.
type Module = (Arc<[u8]>, Arc<dyn LoadedModule>);

struct TaskState<T> {
    loaded: Vec<Loaded<T>>,
    /// For the arrays of the last run.
    facts: Option<TaskFacts>,
    /// The last launch, with the place of its variant in `loaded`, and the bounds and the cap that it was for.
    launch: Option<(Geometry, usize)>,
    range_numbers: Vec<i64>,
    /// The arguments of that launch. It is empty until they have been packed once.
    kernarg: Vec<u8>,
}

/// A plan on a device, with the variants loaded so far.
pub struct Launcher<T> {
    /// The steps after which the host's program is stopped as one that never ends.
    pub step_limit: u64,
    /// Whether its code may have short last blocks, where the device and the stream allow them.
    pub short_blocks: bool,
    /// The device on which each variant is tried before its first launch, for [`Session::verify`].
    pub rehearses_on: Option<Arc<dyn Driver>>,
    /// Whether mappings are timed, and the fastest kept. The device must have a clock.
    pub tunes: bool,
    /// Where its temporaries come from.
    pub pool: Arc<Pool>,
    tunings: Tunings,
    provisions: Provisions,
    open: OpenGuesses,
    /// The state slots, while no task has been launched since they were read.
    fetched: Option<Vec<u64>>,
    chosen: Vec<Chosen>,
    print_bytes: u64,
    driver: Arc<dyn Driver>,
    policy: Policy,
    tasks: Vec<TaskState<T>>,
    /// The image that was loaded last. A bundle gives the same one for every variant.
    module: Option<Module>,
    states: States,
    /// That of the current run.
    state: Option<Arc<Buffer>>,
    /// The stream and the capture that `policy` and `state` are for, and that the arguments' memory has been told of.
    prepared_for: Option<(u64, Option<u64>)>,
    /// The launches of the current run, if it is being captured.
    captured: Option<Recording>,
    /// A run reads it back before it ends, so one serves all streams.
    reports: Option<ReportBuffer>,
    /// What tells the arguments that were last checked from others.
    checked: Option<Vec<u64>>,
    registers: Registers,
}

type Arguments<'f, 'a> = &'f dyn Fn(usize) -> Argument<'a>;

fn array(argument: Argument<'_>) -> &Array {
    match argument {
        Argument::Array(array) => array,
        Argument::Scalar(_) => unreachable!("the arguments were checked against the signature"),
    }
}

fn input_count(plan: &Plan) -> usize {
    plan.signature.parameters.len() + plan.signature.sizes.len()
}

impl<T> Launcher<T> {
    /// A launcher for this plan alone.
    pub fn new(driver: &Arc<dyn Driver>, plan: &Plan) -> Result<Self, RunError> {
        Ok(Launcher {
            step_limit: u64::MAX,
            short_blocks: true,
            rehearses_on: None,
            tunes: false,
            pool: Arc::default(),
            tunings: Tunings::default(),
            provisions: Provisions::new(driver, plan)?,
            open: OpenGuesses::default(),
            fetched: None,
            chosen: vec![Chosen::default(); plan.choices.len()],
            print_bytes: PRINT_BYTES,
            driver: Arc::clone(driver),
            policy: Policy { leanest: plan.leanest, short_blocks: driver.info().short_blocks },
            tasks: plan
                .tasks
                .iter()
                .map(|_| TaskState {
                    loaded: Vec::new(),
                    facts: None,
                    launch: None,
                    range_numbers: Vec::new(),
                    kernarg: Vec::new(),
                })
                .collect(),
            module: None,
            states: States::new(driver, plan, &Stream::default_of(driver))?,
            state: None,
            prepared_for: None,
            captured: None,
            reports: None,
            checked: None,
            // Each register is written before it is read, so none needs resetting between runs.
            registers: Registers(plan.registers.clone()),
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
        stream: &Stream,
        session: &mut S,
    ) -> Result<Vec<Constant>, S::Error> {
        self.bind(plan, arguments.iter().map(|&argument| argument.into()))?;
        let argument = |parameter: usize| arguments[parameter].into();
        let capture = stream.capture();
        if self.prepared_for != Some((stream.identity(), capture)) || stream.is_per_thread() {
            self.prepare(plan, &argument, stream, capture).map_err(RunError::from)?;
        }
        let outcome = match capture {
            None => self.run_steps(plan, &argument, stream, session),
            Some(capture) => self.run_captured(plan, &argument, stream, capture, session),
        };
        self.provisions.end_run();
        outcome
    }

    #[inline]
    fn run_steps<S: Session<T>>(
        &mut self,
        plan: &Plan,
        argument: Arguments<'_, '_>,
        stream: &Stream,
        session: &mut S,
    ) -> Result<Vec<Constant>, S::Error> {
        let (mut next, mut steps) = (0, 0);
        self.fetched = None;
        plan.guesses.into_iter().for_each(|guesses| self.begin_guessing(guesses));
        loop {
            match self.run_from(plan, (next, &mut steps), argument, stream, session) {
                // It counts only if the device came that way too.
                Err(error) if self.open.any() => next = self.look(plan, stream, session).ok().flatten().ok_or(error)?,
                outcome => return outcome,
            }
        }
    }

    #[inline]
    fn run_from<S: Session<T>>(
        &mut self,
        plan: &Plan,
        (mut next, steps): (usize, &mut u64),
        argument: Arguments<'_, '_>,
        stream: &Stream,
        session: &mut S,
    ) -> Result<Vec<Constant>, S::Error> {
        let mut trial = None::<Trial>;
        while *steps <= self.step_limit {
            if let Some(trial) = trial.take_if(|trial| trial.end == next) {
                self.tunings.end(trial, stream.record().map_err(RunError::from)?);
            }
            if self.open.any() && self.must_look(plan, &plan.steps[next], *steps) {
                next = self.look(plan, stream, session).map_err(RunError::from)?.unwrap_or(next);
            }
            let step = &plan.steps[next];
            (next, *steps) = (next + 1, *steps + 1);
            let mut launched: &[usize] = &[];
            match step {
                Step::Compute { op, operands, result } => self.registers.compute(*op, operands, *result),
                Step::Move { from, to } => self.registers.copy(from, to),
                Step::JumpUnless(condition, _) if self.registers.get(*condition) != 0 => {}
                Step::Jump(target) if *target < next && interruption::is_requested() => {
                    return Err(RunError::from(DeviceError::Interrupted).into());
                }
                Step::Jump(target) | Step::JumpUnless(_, target) => next = *target,
                Step::Launch(task) => launched = std::slice::from_ref(task),
                Step::LaunchMerged { merged, .. } if self.facts(plan, *merged, argument).has(Facts::NO_ALIAS) => {
                    launched = std::slice::from_ref(merged)
                }
                Step::LaunchMerged { otherwise, .. } => launched = otherwise,
                &Step::Choose(number) => {
                    if let Some(mapping) = self.choose(plan, number, argument, (stream, &mut trial), session)? {
                        let choice = &plan.choices[number];
                        (launched, next) = (&choice.mappings[mapping].tasks, choice.end);
                    }
                }
                Step::Provide(number, shape) => self.provide(plan, (*number, shape), argument, stream)?,
                &Step::Guess { result, holds } => self.guess(plan, (result, holds), next, *steps),
                Step::Fetch(slots) => {
                    let state = self.fetch(plan, stream, session).map_err(RunError::from)?;
                    slots.iter().for_each(|&(slot, register)| self.registers.set(register, state[slot]));
                }
                Step::Return(registers) => {
                    let results = registers.iter().zip(&plan.signature.results);
                    return Ok(results
                        .map(|(&register, &ty)| Constant::from_bits(ty, self.registers.get(register)))
                        .collect());
                }
            }
            for &task in launched {
                self.fetched = None;
                self.launch(plan, task, argument, stream, session)?;
                *steps += STEPS_OF_A_LAUNCH;
            }
        }
        let message = format!(
            "`{}` ran past the limit of {} steps on the host: a loop outside its parallel loops may never end; \
             `--instruction-limit` raises the limit",
            plan.signature.kernel, self.step_limit
        );
        Err(RunError::from(ErrorKind::failed(message).at(None)).into())
    }

    /// The arrays are others.
    fn forget_facts(&mut self) {
        self.tasks.iter_mut().for_each(|task| (task.facts, task.launch) = (None, None));
        self.chosen.iter_mut().for_each(|chosen| chosen.inputs = None);
    }

    fn bind<'a>(
        &mut self,
        plan: &Plan,
        arguments: impl ExactSizeIterator<Item = Argument<'a>> + Clone,
    ) -> Result<(), RunError> {
        let identities = arguments.clone().map(|argument| match argument {
            Argument::Scalar(value) => value.ty() as u64,
            Argument::Array(array) => array.identity,
        });
        if !self.checked.as_ref().is_some_and(|checked| identities.clone().eq(checked.iter().copied())) {
            let mut checked = self.checked.take().unwrap_or_default();
            self.check(plan, arguments.clone())?;
            checked.clear();
            checked.extend(identities);
            (self.checked, self.prepared_for) = (Some(checked), None);
            self.forget_facts();
        }
        for (register, argument) in (0..).zip(arguments) {
            if let Argument::Scalar(value) = argument {
                self.registers.set(register, value.bits());
            }
        }
        match plan.pinned.iter().find(|&&(place, value)| self.registers.0[place] != value.bits()) {
            Some(&(place, value)) => {
                let (name, given) =
                    (&plan.signature.parameters[place].name, Constant::from_bits(value.ty(), self.registers.0[place]));
                Err(ErrorKind::failed(format!("`{name}` is pinned to {value}, but the launch gives {given}"))
                    .at(None)
                    .into())
            }
            None => Ok(()),
        }
    }

    /// Checks the arguments' types and shapes, and puts the sizes in their registers.
    fn check<'a>(
        &mut self,
        plan: &Plan,
        arguments: impl ExactSizeIterator<Item = Argument<'a>> + Clone,
    ) -> Result<(), RunError> {
        let signature = &plan.signature;
        let given = arguments.clone().map(|argument| match argument {
            Argument::Scalar(value) => Given { ty: value.ty(), shape: None },
            Argument::Array(array) => Given { ty: array.ty(), shape: Some(array.shape()) },
        });
        let sizes = &mut self.registers.0[signature.parameters.len()..input_count(plan)];
        signature.bind(given, sizes).map_err(|error| ErrorKind::Argument(error).at(None))?;
        match arguments
            .zip(&signature.parameters)
            .find(|(argument, _)| matches!(argument, Argument::Array(array) if !array.is_on(&self.driver)))
        {
            Some((_, parameter)) => Err(ArrayError::OtherDevice { name: parameter.name.clone() }.into()),
            None => Ok(()),
        }
    }

    fn facts(&mut self, plan: &Plan, task: usize, argument: Arguments<'_, '_>) -> TaskFacts {
        let sizes = &self.registers.0[plan.signature.parameters.len()..input_count(plan)];
        let find = || {
            let may_be_small = plan.narrows && facts::are_small(sizes) && self.provisions.are_small();
            TaskFacts::of(&plan.tasks[task], may_be_small, |place| &self.provisions.array(place, argument).facts)
        };
        *self.tasks[task].facts.get_or_insert_with(find)
    }

    fn launch<S: Session<T>>(
        &mut self,
        plan: &Plan,
        number: usize,
        argument: Arguments<'_, '_>,
        stream: &Stream,
        session: &mut S,
    ) -> Result<(), S::Error> {
        let (task, state) = (&plan.tasks[number], &self.tasks[number]);
        if state.launch.is_none() || !self.registers.range_numbers(task).eq(state.range_numbers.iter().copied()) {
            self.plan_launch(plan, number, argument, session)?;
        }
        if !task.reports.is_empty() {
            let waits = self.check_wait(plan, stream, "for a `print`, an `assert` or a check of checked mode");
            waits.map_err(|error| RunError::Task(error, task.location.clone()))?;
            self.reset_reports(stream)?;
        }
        self.pack(number, argument);
        if self.rehearses_on.is_some() {
            self.rehearse(plan, number, argument, stream, session)?;
        }
        let TaskState { launch: Some((geometry, place)), loaded, kernarg, .. } = &self.tasks[number] else {
            return Ok(());
        };
        let loaded = &loaded[*place];
        let (dispatch, arguments, grid) = (geometry.dispatch(), &kernarg[..], geometry.grid);
        session.launching();
        let outcome = match &mut self.captured {
            // SAFETY: the arguments are laid out as the code's compiler said, for the variant whose facts were just
            // checked. The stream and their memory are live now, and freeing either waits for the launch.
            None => unsafe { loaded.function.launch_on(stream.handle(), &Dispatch { arguments, ..dispatch }) },
            Some(recording) => {
                let function = Arc::clone(&loaded.function);
                recording.commands.push(Command::Launch { function, dispatch, arguments: arguments.into() });
                Ok(None)
            }
        };

        let mut outcome = outcome.map(|executed| session.launched(Launched { tag: &loaded.entry.tag, grid, executed }));
        // A failed assert ends its wave, which can upset the others. The assert is the cause, so it is read first.
        match self.reports.as_ref().filter(|_| !task.reports.is_empty()).map(|reports| reports.read(stream, task)) {
            Some(Ok(reported)) => {
                session.waited();
                session.printed(&reported.lines, reported.dropped);
                reported.failure.map_or(Ok(()), |failure| Err(RunError::from(failure)))?;
            }
            Some(Err(error)) => outcome = outcome.and(Err(error)),
            None => {}
        }
        let Err(mut error) = outcome else { return Ok(()) };
        let location = session.locate(number, &loaded.entry.tag, &mut error).or_else(|| task.location.clone());
        Err(RunError::Task(error, location).into())
    }

    /// Picks the geometry and the variant, and has that compiled if need be. An empty range has none.
    fn plan_launch<S: Session<T>>(
        &mut self,
        plan: &Plan,
        number: usize,
        argument: Arguments<'_, '_>,
        session: &mut S,
    ) -> Result<(), S::Error> {
        let (task, facts) = (&plan.tasks[number], self.facts(plan, number, argument));
        self.tasks[number].launch = None;
        let Some(mut geometry) = self.registers.geometry(task, self.policy, &facts).map_err(RunError::from)? else {
            return Ok(());
        };
        if self.place_of(number, geometry.variant).is_none() {
            self.load_with_others(plan, (number, geometry.variant), argument, session)?;
        }
        let place = self.place_of(number, geometry.variant).expect("the session supplies what it is asked for");
        let state = &mut self.tasks[number];
        geometry.limit_to(state.loaded[place].resident_blocks);
        state.launch = Some((geometry, place));
        state.kernarg.clear();
        state.range_numbers.clear();
        state.range_numbers.extend(self.registers.range_numbers(task));
        Ok(())
    }

    fn place_of(&self, task: usize, variant: Variant) -> Option<usize> {
        self.tasks[task].loaded.iter().position(|loaded| loaded.variant == variant)
    }

    /// Loads a variant, and those that the run will need next, which the session can compile beside it.
    #[cold]
    fn load_with_others<S: Session<T>>(
        &mut self,
        plan: &Plan,
        needed: (usize, Variant),
        argument: Arguments<'_, '_>,
        session: &mut S,
    ) -> Result<(), S::Error> {
        let facts = |parameter: usize| {
            if let Argument::Array(array) = argument(parameter) { array.facts.clone() } else { ArrayFacts::of_any() }
        };
        let arrays = (0..plan.signature.parameters.len()).map(facts).collect();
        let foreseen = predict::foresee(plan, &self.registers.0[..input_count(plan)], arrays, self.policy);
        let others = foreseen
            .iter()
            .map(|pick| (pick.task, pick.variant))
            .filter(|&other| other != needed && self.place_of(other.0, other.1).is_none());
        let wanted: Vec<_> = [needed].into_iter().chain(others).collect();
        let code = session.code(&wanted)?;
        Ok(self.load(&wanted, code).map_err(RunError::from)?)
    }

    fn load(&mut self, variants: &[(usize, Variant)], code: Code<T>) -> Result<(), DeviceError> {
        let module = match &self.module {
            Some((image, module)) if Arc::ptr_eq(image, &code.image) => Arc::clone(module),
            _ => self.driver.load(&code.image)?,
        };
        self.module = Some((Arc::clone(&code.image), Arc::clone(&module)));
        for (&(task, variant), entry) in variants.iter().zip(code.entries) {
            let function: Arc<dyn LoadedFunction> =
                Arc::clone(&module).function_taking(&entry.symbol, &entry.arguments)?.into();
            let resident_blocks = function.resident_blocks(variant.threads());
            let changing = entry.arguments.iter().copied().filter(|own| kernarg::can_change(own.source)).collect();
            let unverified = self.rehearses_on.as_ref().map(|_| Arc::clone(&code.image));
            self.tasks[task].loaded.push(Loaded { variant, function, resident_blocks, entry, changing, unverified });
        }
        Ok(())
    }

    fn reset_reports(&mut self, stream: &Stream) -> Result<(), RunError> {
        let reports = self.reports.take().map_or_else(|| ReportBuffer::allocate(&self.driver, self.print_bytes), Ok)?;
        Ok(self.reports.insert(reports).reset(stream)?)
    }
}
