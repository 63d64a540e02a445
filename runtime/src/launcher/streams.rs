//! What a run must do because of its stream: change its state, be captured, or wait.

use std::sync::Arc;

use wavefit_ir::Constant;
use wavefit_ir::plan::Plan;

use super::{Arguments, Launcher};
use crate::buffer::Buffer;
use crate::driver::DeviceError;
use crate::streams::Recording;
use crate::{Argument, RunError, Session, Stream};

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
        recording.buffers.extend(buffers(plan, argument).cloned().chain(state));
        recording.has_state = plan.state_bytes > 0;
        stream.append(capture, recording).map_err(RunError::from)?;
        Ok(results)
    }

    /// Refuses to wait for a stream that is being captured, by us or by the host.
    pub(super) fn check_wait(&self, plan: &Plan, stream: &Stream, need: &str) -> Result<(), DeviceError> {
        if self.captured.is_none() && !stream.is_captured_by_host()? {
            return Ok(());
        }
        let what = format!("launching `{}`, which makes the host wait {need},", plan.signature.kernel);
        Err(DeviceError::Capturing { what })
    }

    pub(super) fn fetch(&self, plan: &Plan, stream: &Stream) -> Result<Vec<u64>, DeviceError> {
        self.check_wait(plan, stream, "for a result, a bound or a condition in device memory")?;
        self.state.as_ref().expect("the run was prepared").read_words(stream, 0, plan.state_slots)
    }
}
