//! Statuses and their messages. No panic gets past [`guard`].

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

use wavefit::{ArrayError, BundleError, DeviceError, Error, KernelErrorKind};

use crate::pointers::c_text;

/// `wavefit_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Ok = 0,
    InvalidCall = 1,
    InvalidKernel = 2,
    Arguments = 3,
    KernelFailed = 4,
    InvalidBundle = 5,
    NoCode = 6,
    NoDevice = 7,
    OutOfMemory = 8,
    DeviceError = 9,
    DeviceLost = 10,
    Unavailable = 11,
    Internal = 12,
}

#[derive(Clone)]
pub struct Failure(pub Status, pub String);

pub type Outcome<T = ()> = Result<T, Failure>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

impl Failure {
    pub fn call(message: impl ToString) -> Failure {
        Failure(Status::InvalidCall, message.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure(status_of(&error), error.to_string())
    }
}

fn status_of(error: &Error) -> Status {
    match error {
        Error::Kernel(error) => match error.kind() {
            KernelErrorKind::Argument { .. } | KernelErrorKind::PartialBlock { .. } => Status::Arguments,
            KernelErrorKind::Failed { .. } => Status::KernelFailed,
            KernelErrorKind::Unknown { .. } if error.location().is_none() => Status::InvalidCall,
            _ => Status::InvalidKernel,
        },
        #[cfg(feature = "jit")]
        Error::Compile(error) => match error {
            wavefit::CompileError::LeftOut { .. } => Status::Unavailable,
            wavefit::CompileError::Internal { .. } => Status::Internal,
            _ => Status::InvalidKernel,
        },
        Error::Array(ArrayError::TooLarge { .. }) => Status::OutOfMemory,
        Error::Array(ArrayError::OtherDevice { .. }) => Status::Arguments,
        Error::Bundle { error: BundleError::NoCode { .. }, .. } => Status::NoCode,
        Error::Bundle { error: BundleError::NoSuchKernel { .. }, .. } => Status::InvalidCall,
        Error::Bundle { .. } => Status::InvalidBundle,
        Error::Miscompiled { .. } => Status::Internal,
        Error::Unavailable { .. } => Status::Unavailable,
        Error::Device { error, .. } => status_of_device(error),
        _ => Status::InvalidCall,
    }
}

fn status_of_device(error: &DeviceError) -> Status {
    use DeviceError::*;
    match error {
        _ if error.is_fatal() => Status::DeviceLost,
        LibraryNotFound { .. } | MissingSymbol { .. } | NoGpu { .. } | NoSuchDevice { .. } => Status::NoDevice,
        OutOfMemory { .. } => Status::OutOfMemory,
        Fault { .. } => Status::KernelFailed,
        OtherDevice { .. } | NoRawStreams { .. } | BadSetting { .. } => Status::InvalidCall,
        Capturing { .. } | NotCapturing | NotProfiling => Status::InvalidCall,
        _ => Status::DeviceError,
    }
}

pub fn left_out<T>() -> Outcome<T> {
    let message = "the compiler is not in this build, which was made without the feature `jit`; load a bundle instead";
    Err(Failure(Status::Unavailable, message.into()))
}

/// Makes a failure of a panic.
pub fn caught(body: impl FnOnce() -> Outcome) -> Outcome {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let cause = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Failure(Status::Internal, format!("a fault in Wavefit itself: {}", cause.unwrap_or("a panic"))))
    })
}

/// Runs the body of a call, and keeps the message of its failure.
pub fn guard(body: impl FnOnce() -> Outcome) -> Status {
    let Err(Failure(status, message)) = caught(body) else { return Status::Ok };
    // A thread that is ending, as in an `atexit` handler, has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_text(&message)));
    status
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("{} went wrong", "it")), Status::Internal);
        assert_eq!(LAST_ERROR.take(), c"a fault in Wavefit itself: it went wrong");
    }
}
