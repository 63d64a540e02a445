//! Why an array cannot be made, or a kernel cannot be run.

use wavefit_ir::{Location, Scalar};

use crate::driver::DeviceError;

/// Why an array or a view of one cannot be made or used. Match its variants with `{ .. }`: they may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum ArrayError {
    #[error("an array of shape {shape:?} has {expected} bytes, but {found} were given")]
    #[non_exhaustive]
    Length { shape: Vec<usize>, expected: usize, found: usize },
    #[error("an array of shape {shape:?} is too large")]
    #[non_exhaustive]
    TooLarge { shape: Vec<usize> },
    #[error("the array holds `{actual}`, not `{asked}`")]
    #[non_exhaustive]
    Type { actual: Scalar, asked: Scalar },
    #[error("the view is not valid: {reason}")]
    #[non_exhaustive]
    View { reason: String },
    #[error("the array for `{name}` is on another device than the kernel")]
    #[non_exhaustive]
    OtherDevice { name: String },
    #[error("a stream cannot make this copy: {reason}")]
    #[non_exhaustive]
    Copy { reason: String },
    #[error("the pinned array is locked: its guard must be dropped first")]
    #[non_exhaustive]
    Locked,
}

/// Why something asked of the runtime failed.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the variants only wrap")]
pub enum RunError {
    #[error(transparent)]
    Kernel(#[from] wavefit_ir::Error),
    #[error(transparent)]
    Array(#[from] ArrayError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The device failed in the task that starts at this place.
    #[error("{0}")]
    Task(DeviceError, Option<Location>),
    /// What a graph's [`Replay`](crate::Replay) failed with.
    #[error(transparent)]
    Replay(std::sync::Arc<dyn std::error::Error + Send + Sync>),
}
