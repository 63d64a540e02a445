//! Why the command failed, and with which exit status.

use std::fmt;
use std::path::Path;
use std::process::ExitCode;

use wavefit::{DeviceError, Error, FaultKind};

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// The command was called wrongly.
    Usage(String),
    /// An argument or a file is wrong.
    Input(String),
    Library(Error),
}

impl Failure {
    /// For `map_err`: what could not be done to a file, and why.
    pub fn file<E: fmt::Display>(action: &str, path: &Path) -> impl FnOnce(E) -> Failure {
        move |error| Failure::Input(format!("cannot {action} {}: {error}", path.display()))
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Failure::Usage(_) | Failure::Library(Error::Target(_) | Error::UnknownDevice(_)) => ExitCode::from(2),
            Failure::Input(_) | Failure::Library(_) => ExitCode::FAILURE,
        }
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Library(error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Usage(message) | Failure::Input(message) => write!(out, "error: {message}"),
            Failure::Library(
                error @ Error::Device { error: DeviceError::Fault { kind: FaultKind::BadAccess, .. }, .. },
            ) => {
                write!(out, "{}\nhelp: `--checked` names every index that is out of bounds", error.render())
            }
            Failure::Library(error) => out.write_str(&error.render()),
        }
    }
}
