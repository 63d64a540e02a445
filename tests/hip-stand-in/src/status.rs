//! HIP's status codes, and refusals that carry one.

use std::ffi::CStr;

use wavefit_runtime::driver::{DeviceError, FaultKind};

macro_rules! statuses {
    ($($variant:ident = $code:literal $name:literal,)*) => {
        /// `hipError_t`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub(crate) enum Status {
            $($variant = $code,)*
        }

        pub(crate) fn name(code: i32) -> &'static CStr {
            match code {
                $($code => $name,)*
                _ => c"hipErrorUnknown",
            }
        }
    };
}

statuses! {
    Success = 0 c"hipSuccess",
    InvalidValue = 1 c"hipErrorInvalidValue",
    OutOfMemory = 2 c"hipErrorOutOfMemory",
    InvalidConfiguration = 9 c"hipErrorInvalidConfiguration",
    NoDevice = 100 c"hipErrorNoDevice",
    InvalidDevice = 101 c"hipErrorInvalidDevice",
    InvalidImage = 200 c"hipErrorInvalidImage",
    NoBinaryForGpu = 209 c"hipErrorNoBinaryForGpu",
    InvalidHandle = 400 c"hipErrorInvalidHandle",
    IllegalState = 401 c"hipErrorIllegalState",
    NotFound = 500 c"hipErrorNotFound",
    IllegalAddress = 700 c"hipErrorIllegalAddress",
    LaunchFailure = 719 c"hipErrorLaunchFailure",
    Unknown = 999 c"hipErrorUnknown",
}

/// Why a call failed.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub status: Status,
    pub reason: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Refusal>;

impl Status {
    pub fn because(self, reason: impl ToString) -> Refusal {
        Refusal { status: self, reason: reason.to_string() }
    }

    pub fn unless(self, condition: bool, reason: &str) -> Result {
        if condition { Ok(()) } else { Err(self.because(reason)) }
    }
}

impl From<DeviceError> for Refusal {
    fn from(error: DeviceError) -> Refusal {
        let status = match error {
            DeviceError::OutOfMemory { .. } => Status::OutOfMemory,
            DeviceError::CodeObject(_) => Status::InvalidImage,
            DeviceError::WrongTarget { .. } => Status::NoBinaryForGpu,
            DeviceError::NoSuchFunction { .. } => Status::NotFound,
            DeviceError::Fault { kind: FaultKind::BadAccess, .. } => Status::IllegalAddress,
            DeviceError::Fault { .. } => Status::LaunchFailure,
            _ => Status::InvalidValue,
        };
        status.because(error)
    }
}
