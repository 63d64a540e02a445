//! What a run must do because of its stream: change its state, be captured, or wait.

use std::sync::Arc;

use wavefit_ir::Constant;
use wavefit_ir::plan::{Plan, Provider};

use super::{Arguments, Launcher};
use crate::buffer::Buffer;
use crate::driver::DeviceError;
use crate::streams::{Command, Recording};
use crate::{Argument, Array, Replay, RunError, Session, Stream};

fn buffers<'a>(plan: &Plan, argument: Arguments<'_, 'a>) -> impl Iterator<Item = &'a Arc<Buffer>> {
    (0..plan.signature.parameters.len()).filter_map(move |parameter| match argument(parameter) {
        Argument::Array(array) => Some(array.buffer()),
        Argument::Scalar(_) => None,
    })
}

impl<T> Launcher<T> {
    /// Gets ready for a run with other arrays or on another stream than the last.
    pub(super) fn prepare(
        &mut self,
        plan: &Plan,
        argument: Arguments<'_, '_>,
        stream: &Stream,
        capture: Option<u64>,
    ) -> Result<(), DeviceError> {
        stream.check_device(&self.driver)?;
        (self.prepared_for, self.captured) = (None, None);
        self.state = Some(self.states.of(&self.driver, stream, capture)?);
        let short_blocks = self.short_blocks && stream.allows_short_blocks();
        if std::mem::replace(&mut self.policy.short_blocks, short_blocks) != short_blocks {
            self.tasks.iter_mut().for_each(|task| task.launch = None);
        }
        if capture.is_none() {
            buffers(plan, argument).for_each(|buffer| buffer.note_use(stream));
            self.prepared_for = Some((stream.identity(), None));
        }
        Ok(())
    }

    /// Adds all of a run's launches to a capture, or none.
    #[cold]
    pub(super) fn run_captured<S: Session<T>>(
        &mut self,
        plan: &Plan,
        argument: Arguments<'_, '_>,
        stream: &Stream,
        capture: u64,
        session: &mut S,
    ) -> Result<Vec<Constant>, S::Error> {
        self.captured = Some(Recording::default());
        let outcome = self.run_steps(plan, argument, stream, session);
        let (mut recording, state) = (self.captured.take().unwrap_or_default(), self.state.take());
        let results = outcome?;
        let provided = self.provisions.all().iter().map(Array::buffer);
        recording.buffers.extend(buffers(plan, argument).cloned().chain(provided.cloned()).chain(state));
        recording.has_state =
            plan.state_bytes > 0 || plan.provided.iter().any(|own| matches!(own.provider, Provider::Pool));
        stream.append(capture, recording).map_err(RunError::from)?;
        Ok(results)
    }

    /// Whether a graph holds a run whole, as its loop goes by the device. It can neither return nor report anything.
    pub fn is_replayed_whole(plan: &Plan) -> bool {
        plan.signature.results.is_empty()
            && plan.tasks.iter().all(|task| task.reports.is_empty())
            && plan.loops_on_device()
    }

    /// Checks the arguments of such a run, and adds it to the stream's capture.
    pub fn capture_whole(
        &mut self,
        plan: &Plan,
        arguments: &[Argument<'_>],
        stream: &Stream,
        replay: Replay,
    ) -> Result<(), RunError> {
        self.bind(plan, arguments.iter().copied())?;
        stream.check_device(&self.driver)?;
        let mut recording = Recording::default();
        recording.commands.push(Command::Replay(replay));
        Ok(stream.append(stream.capture().ok_or(DeviceError::NotCapturing)?, recording)?)
    }

    /// Refuses to wait for a stream that is being captured, by us or by the host.
    pub(super) fn check_wait(&self, plan: &Plan, stream: &Stream, need: &str) -> Result<(), DeviceError> {
        if self.captured.is_none() && !stream.is_captured_by_host()? {
            return Ok(());
        }
        let what = format!("launching `{}`, which makes the host wait {need},", plan.signature.kernel);
        Err(DeviceError::Capturing { what })
    }

    /// The state slots, once the tasks so far have ended.
    pub(super) fn fetch(
        &mut self,
        plan: &Plan,
        stream: &Stream,
        session: &mut impl Session<T>,
    ) -> Result<Vec<u64>, DeviceError> {
        if let Some(slots) = &self.fetched {
            return Ok(slots.clone());
        }
        self.check_wait(plan, stream, "for a result, a bound or a condition in device memory")?;
        let slots = self.state.as_ref().expect("the run was prepared").read_words(stream, 0, plan.state_slots)?;
        session.waited();
        Ok(self.fetched.insert(slots).clone())
    }
}
