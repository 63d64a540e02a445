//! The host's side of [`Guesses`]: it goes on in a loop as if the device did, looks now and then, and goes back if it
//! was wrong.

use wavefit_ir::plan::{Guesses, Plan, Register, Step};

use super::Launcher;
use crate::driver::DeviceError;
use crate::{Session, Stream};

/// The guesses between two looks are a part of those that were right before, within these bounds. So a short loop
/// launches little in vain, and a long one seldom waits.
const LEAST_OPEN: usize = 4;
const MOST_OPEN: usize = 32;
const RIGHT_FOR_EACH_OPEN: usize = 4;
/// A loop of the host's own may be long, or endless, only because of a wrong guess.
const MOST_STEPS_UNSEEN: u64 = 100_000;
/// More than one task can check, so that no run meets a number that an earlier one left behind.
const NUMBERS_BETWEEN_RUNS: u64 = 1 << 24;

#[derive(Default)]
pub(super) struct OpenGuesses {
    /// For each, the step after it, its register and its value.
    guesses: Vec<(usize, Register, bool)>,
    /// The registers at each, one copy after the other.
    registers: Vec<u64>,
    /// Those that were right, since the last that was wrong.
    right: usize,
    /// The run's steps at the first.
    since: u64,
}

impl OpenGuesses {
    #[inline]
    pub fn any(&self) -> bool {
        !self.guesses.is_empty()
    }
}

impl<T> Launcher<T> {
    pub(super) fn begin_guessing(&mut self, guesses: Guesses) {
        self.open.right = 0;
        self.close_guesses(guesses, self.registers.get(guesses.next) + NUMBERS_BETWEEN_RUNS);
    }

    fn close_guesses(&mut self, guesses: Guesses, next: u64) {
        self.open.guesses.clear();
        self.open.registers.clear();
        [guesses.next, guesses.first_open].into_iter().for_each(|register| self.registers.set(register, next));
    }

    pub(super) fn guess(&mut self, plan: &Plan, (result, holds): (Register, bool), next_step: usize, steps: u64) {
        let number = plan.guesses.expect("a plan that guesses says how").next;
        if !self.open.any() {
            self.open.since = steps;
        }
        self.open.guesses.push((next_step, result, holds));
        self.open.registers.extend_from_slice(&self.registers.0);
        self.registers.set(result, holds.into());
        self.registers.set(number, self.registers.get(number) + 1);
    }

    /// Whether the host must look before it takes a step, as it has guesses open.
    pub(super) fn must_look(&self, plan: &Plan, step: &Step, steps: u64) -> bool {
        let is_harmless = |task: usize| {
            plan.tasks[task].is_gated && plan.tasks[task].reports.is_empty() && self.rehearses_on.is_none()
        };
        let can_be_undone = match *step {
            Step::Compute { .. } | Step::Move { .. } | Step::Jump(_) | Step::JumpUnless(..) | Step::Guess { .. } => {
                true
            }
            Step::Launch(task) | Step::LaunchMerged { merged: task, .. } => is_harmless(task),
            Step::Choose(choice) => is_harmless(plan.choices[choice].first_task()),
            Step::Provide(number, ref shape) => !self.reshapes(number, shape),
            Step::Fetch(_) | Step::Return(_) => false,
        };
        let most = (self.open.right / RIGHT_FOR_EACH_OPEN).clamp(LEAST_OPEN, MOST_OPEN);
        !can_be_undone || self.open.guesses.len() >= most || steps - self.open.since > MOST_STEPS_UNSEEN
    }

    /// Waits for the device. If a guess was wrong, puts the registers back, and gives the step after that guess.
    pub(super) fn look(
        &mut self,
        plan: &Plan,
        stream: &Stream,
        session: &mut impl Session<T>,
    ) -> Result<Option<usize>, DeviceError> {
        let guesses = plan.guesses.expect("a plan that guesses says how");
        let (first, next) = (self.registers.get(guesses.first_open), self.registers.get(guesses.next));
        let read = self.fetch(plan, stream, session);
        let open = read.inspect_err(|_| self.close_guesses(guesses, next))?[guesses.slot].checked_sub(first);
        // A later number is that of a check whose guess has yet to be made.
        let wrong = open.and_then(|place| Some((place as usize, *self.open.guesses.get(place as usize)?)));
        let Some((place, (resumed, result, holds))) = wrong else {
            self.open.right += self.open.guesses.len();
            self.close_guesses(guesses, next);
            return Ok(None);
        };
        let count = self.registers.0.len();
        self.registers.0.copy_from_slice(&self.open.registers[place * count..][..count]);
        self.registers.set(result, (!holds).into());
        // What a choice has worked out is in the registers too.
        self.chosen.iter_mut().for_each(|chosen| chosen.inputs = None);
        self.open.right = 0;
        self.close_guesses(guesses, next);
        Ok(Some(resumed))
    }
}
