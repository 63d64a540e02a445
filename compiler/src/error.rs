//! Why a kernel cannot be compiled.

use wavefit_targets::Target;

/// Why a valid kernel cannot be compiled for a target. Match its variants with `{ .. }`: they may gain fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum CompileError {
    #[error("{target} cannot run waves of {lanes} lanes")]
    #[non_exhaustive]
    WaveSize { target: Target, lanes: u32 },
    #[error("this build has no back end for {target}; it is the cargo feature `{feature}`")]
    #[non_exhaustive]
    LeftOut { target: Target, feature: &'static str },
    #[error("math on NVIDIA GPUs needs CUDA's libdevice.10.bc; set WAVEFIT_LIBDEVICE to it (tried {})", tried.join(", "))]
    #[non_exhaustive]
    NoLibdevice { tried: Vec<String> },
    #[error("{message}")]
    #[non_exhaustive]
    External { message: String },
    #[error("LLVM cannot compile the kernel: {message}")]
    #[non_exhaustive]
    Llvm { message: String },
    #[error("a fault in Wavefit itself: {message}")]
    #[non_exhaustive]
    Internal { message: String },
}

impl CompileError {
    pub(crate) fn internal(message: impl ToString) -> Self {
        CompileError::Internal { message: message.to_string() }
    }

    pub(crate) fn llvm(message: impl ToString) -> Self {
        CompileError::Llvm { message: message.to_string() }
    }
}

/// A fault in the kernel, which has a place, or one in compiling it.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the variants only wrap")]
pub enum Error {
    #[error(transparent)]
    Kernel(#[from] wavefit_ir::Error),
    #[error(transparent)]
    Compile(#[from] CompileError),
}
