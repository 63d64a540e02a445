//! The one error type of the library.

use std::fmt;
use std::path::PathBuf;

use wavefit_runtime::RunError;

use crate::{ArrayError, BundleError, DeviceError, KernelError, Location, TargetError};

/// The result of any call of the library.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The kernel or its arguments are wrong, or an `assert` in it failed.
    Kernel(KernelError),
    /// The kernel is valid, but cannot be compiled.
    #[cfg(feature = "jit")]
    Compile(crate::CompileError),
    /// An array or a view is wrong.
    Array(ArrayError),
    /// A target ID is wrong.
    Target(TargetError),
    /// A bundle cannot be made, read or used.
    #[non_exhaustive]
    Bundle {
        /// Why.
        error: BundleError,
        /// The file or the folder that is at fault, if one is.
        path: Option<PathBuf>,
    },
    /// A text names no device.
    UnknownDevice(String),
    /// Something was asked for that was left out of this build.
    #[non_exhaustive]
    Unavailable {
        /// What was asked for.
        what: String,
        /// The cargo feature that it needs.
        feature: &'static str,
    },
    /// A figure or a listing was asked of code that does not have it.
    #[non_exhaustive]
    NotKnown {
        /// What was asked for.
        what: &'static str,
        /// What the code is for.
        target: crate::Target,
    },
    /// A variant's code does not do what the interpreter does, and was not launched. `Options::verify` finds this.
    #[non_exhaustive]
    Miscompiled {
        /// The task and its target.
        code: String,
        /// The first difference.
        difference: String,
        /// The start of the task.
        location: Option<Location>,
    },
    /// A device failed.
    #[non_exhaustive]
    Device {
        /// What it said.
        error: DeviceError,
        /// Where the emulator stopped, or else the start of the task that was running, if one was.
        location: Option<Location>,
        /// The lines that follow the error in the message, if any: the target, the library and the likely cause.
        notes: Box<str>,
    },
}

impl Error {
    pub(crate) fn device(error: DeviceError, location: Option<Location>) -> Error {
        let (error, notes) = error.split_notes();
        Error::Device { error, location, notes: notes.into() }
    }

    /// The place in the kernel's source, if the error has one.
    pub fn location(&self) -> Option<&Location> {
        match self {
            Error::Kernel(error) => error.location(),
            Error::Device { location, .. } | Error::Miscompiled { location, .. } => location.as_ref(),
            _ => None,
        }
    }

    /// The message for people, with the source line and the place marked.
    pub fn render(&self) -> String {
        wavefit_ir::render(&self.cause(), self.location())
    }

    fn cause(&self) -> String {
        match self {
            Error::Kernel(error) => error.kind().to_string(),
            #[cfg(feature = "jit")]
            Error::Compile(error) => error.to_string(),
            Error::Array(error) => error.to_string(),
            Error::Target(error) => error.to_string(),
            Error::Bundle { error, path: None } => error.to_string(),
            Error::Bundle { error, path: Some(path) } => format!("{}: {error}", path.display()),
            Error::UnknownDevice(name) => {
                format!(
                    "unknown device `{name}`; the devices are `auto`, `hip[:N]`, `cuda[:N]`, `cpu` and `emu[:TARGET]`"
                )
            }
            Error::Unavailable { what, feature } => {
                format!("`{what}` is not in this build, which was made without the feature `{feature}`")
            }
            Error::NotKnown { what, target } => format!("code for {target} has no {what} to show"),
            Error::Miscompiled { code, difference, .. } => {
                format!("the code of {code} is wrong, unless the kernel has a data race: {difference}")
            }
            Error::Device { error, notes, .. } => format!("{error}{notes}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location().map_or(Ok(()), |location| write!(out, "{location}: "))?;
        out.write_str(&self.cause())
    }
}

impl std::error::Error for Error {}

macro_rules! conversions {
    ($($from:ty => $convert:expr;)*) => {$(
        impl From<$from> for Error {
            fn from(error: $from) -> Error {
                $convert(error)
            }
        }
    )*};
}

conversions! {
    KernelError => Error::Kernel;
    ArrayError => Error::Array;
    TargetError => Error::Target;
    BundleError => |error| Error::Bundle { error, path: None };
    DeviceError => |error| Error::device(error, None);
    RunError => |error| match error {
        RunError::Kernel(error) => Error::Kernel(error),
        RunError::Array(error) => Error::Array(error),
        RunError::Device(error) => Error::device(error, None),
        RunError::Task(error, location) => Error::device(error, location),
        RunError::Replay(error) => error.downcast_ref::<Error>().expect("only this crate makes replays").clone(),
    };
}

#[cfg(feature = "jit")]
conversions! {
    crate::CompileError => Error::Compile;
    wavefit_compiler::Error => |error| match error {
        wavefit_compiler::Error::Kernel(error) => Error::Kernel(error),
        wavefit_compiler::Error::Compile(error) => Error::Compile(error),
    };
}
