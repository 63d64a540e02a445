//! Why a bundle cannot be made or used.

use wavefit_amdgpu::OffloadError;
use wavefit_targets::Target;

use crate::envelope::VERSION;

/// Why a bundle cannot be made, read or used. Match its variants with `{ .. }`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum BundleError {
    #[error("the bundle cannot be read: {reason}")]
    Unreadable { reason: String },
    #[error("not a Wavefit bundle")]
    NotABundle,
    #[error("the bundle is truncated: it ends after {length} bytes")]
    Truncated { length: u64 },
    #[error("the bundle has been altered: {evidence}")]
    Altered { evidence: &'static str },
    #[error("the bundle needs a newer Wavefit: its format has version {version}, and this one reads up to {VERSION}")]
    Newer { version: u32 },
    #[error("the bundle is invalid: {problem}")]
    Invalid { problem: String },
    #[error("the bundle has no code for {device}; it has {}", targets.join(", "))]
    NoCode { device: Target, targets: Vec<String> },
    #[error("the bundle has no kernel `{name}`; it has `{}`", kernels.join("`, `"))]
    NoSuchKernel { name: String, kernels: Vec<String> },
    #[error("the bundle cannot be made: {reason}")]
    BadRequest { reason: String },
}

impl BundleError {
    pub(crate) fn invalid(problem: impl ToString) -> BundleError {
        BundleError::Invalid { problem: problem.to_string() }
    }
}

#[doc(hidden)]
impl From<std::io::Error> for BundleError {
    fn from(error: std::io::Error) -> BundleError {
        BundleError::Unreadable { reason: error.to_string() }
    }
}

#[doc(hidden)]
impl From<OffloadError> for BundleError {
    fn from(error: OffloadError) -> BundleError {
        BundleError::BadRequest { reason: error.to_string() }
    }
}
