//! The host's side of the buffer through which a task prints and fails.

use std::sync::Arc;

use wavefit_ir::plan::reports::{CAPACITY, DROPPED, FAILURE, PRINTS, REQUESTED};
use wavefit_ir::plan::{Report, Task};
use wavefit_ir::{Constant, ErrorKind};

use crate::Stream;
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Driver};

pub(crate) struct ReportBuffer {
    pub buffer: Buffer,
    /// The words that print records may take.
    capacity: u64,
}

/// What one launch of a task reported.
pub(crate) struct Reported {
    pub lines: Vec<String>,
    pub dropped: u64,
    pub failure: Option<wavefit_ir::Error>,
}

impl ReportBuffer {
    pub fn allocate(driver: &Arc<dyn Driver>, print_bytes: u64) -> Result<Self, DeviceError> {
        let capacity = print_bytes / 8;
        Ok(ReportBuffer { buffer: Buffer::allocate(driver, (PRINTS + capacity).saturating_mul(8))?, capacity })
    }

    pub fn reset(&self, stream: &Stream) -> Result<(), DeviceError> {
        let mut header = [[0; 8]; FAILURE as usize + 1];
        header[CAPACITY as usize] = self.capacity.to_le_bytes();
        self.buffer.write_on(stream, header.as_flattened())
    }

    /// Waits for the task.
    pub fn read(&self, stream: &Stream, task: &Task) -> Result<Reported, DeviceError> {
        let header = self.buffer.read_words(stream, 0, PRINTS as usize)?;
        let records = self.buffer.read_words(stream, PRINTS, header[REQUESTED as usize].min(self.capacity) as usize)?;
        let (mut lines, mut rest) = (Vec::new(), &records[..]);
        while let Some((report, values)) = record(task, rest) {
            rest = &rest[1 + values.len()..];
            lines.push(report.message.fill(values));
        }
        let failure = record(task, &header[FAILURE as usize..]);
        let failure = failure
            .map(|(report, values)| ErrorKind::failed(report.message.failure(values)).at(report.location.as_ref()));
        Ok(Reported { lines, dropped: header[DROPPED as usize], failure })
    }
}

/// The record at the start of `words`, if there is one.
fn record<'t>(task: &'t Task, words: &[u64]) -> Option<(&'t Report, Vec<Constant>)> {
    let report = task.reports.get(usize::try_from(words.first()?.checked_sub(1)?).ok()?)?;
    let values = words[1..].get(..report.types.len())?.iter().zip(&report.types);
    Some((report, values.map(|(&bits, &ty)| Constant::from_bits(ty, bits)).collect()))
}
