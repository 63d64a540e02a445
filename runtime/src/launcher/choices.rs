//! Takes a mapping at each [`Choice`], and keeps it until the sizes or the arrays change.

use wavefit_ir::plan::{Choice, Plan};

use super::tuning::Trial;
use super::{Arguments, Launcher};
use crate::host::Candidates;
use crate::{RunError, Session, Stream};

/// What was worked out at a choice.
#[derive(Clone, Default)]
pub(super) struct Chosen {
    /// The values of its inputs, unless it has to be worked out again.
    pub inputs: Option<Vec<u64>>,
    candidates: Candidates,
    /// Whether the first candidate is final.
    is_settled: bool,
}

impl<T> Launcher<T> {
    /// The mapping to take, or `None` for the loops as written. While tuning, it may start a trial.
    pub(super) fn choose<S: Session<T>>(
        &mut self,
        plan: &Plan,
        number: usize,
        argument: Arguments<'_, '_>,
        (stream, trial): (&Stream, &mut Option<Trial>),
        session: &mut S,
    ) -> Result<Option<usize>, RunError> {
        let choice = &plan.choices[number];
        let inputs = choice.inputs.iter().map(|&register| self.registers.get(register));
        if !self.chosen[number].inputs.as_ref().is_some_and(|known| inputs.eq(known.iter().copied())) {
            self.reconsider(plan, choice, number, argument);
        }
        let chosen = &mut self.chosen[number];
        // A capture times nothing, one trial must not upset another, and after a wrong guess a task does nothing.
        if !chosen.is_settled && trial.is_none() && !self.open.any() && self.captured.is_none() {
            let inputs = chosen.inputs.as_deref().unwrap_or_default();
            let (place, started) = self.tunings.next(number, inputs, &chosen.candidates, session)?;
            match started {
                Some(key) => *trial = Some(Trial { key, place, end: choice.end, start: stream.record()? }),
                None => {
                    chosen.candidates.swap(0, place);
                    chosen.is_settled = true;
                    return Ok(chosen.candidates[0]);
                }
            }
            return Ok(chosen.candidates[place]);
        }
        Ok(chosen.candidates[0])
    }

    #[cold]
    fn reconsider(&mut self, plan: &Plan, choice: &Choice, number: usize, argument: Arguments<'_, '_>) {
        let facts = self.facts(plan, choice.first_task(), argument);
        let candidates = self.registers.candidates(plan, choice, self.policy, &facts);
        let chosen = &mut self.chosen[number];
        let mut inputs = chosen.inputs.take().unwrap_or_default();
        inputs.clear();
        inputs.extend(choice.inputs.iter().map(|&register| self.registers.get(register)));
        *chosen = Chosen { inputs: Some(inputs), is_settled: !self.tunes || candidates.len() == 1, candidates };
    }
}
