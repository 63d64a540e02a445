//! The status codes, which HIP and CUDA share, and refusals that carry one.

use std::ffi::CStr;

use wavefit_runtime::driver::{DeviceError, FaultKind};

macro_rules! statuses {
    ($($variant:ident = $code:literal $hip:literal $cuda:literal,)*) => {
        /// `hipError_t`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub(crate) enum Status {
            $($variant = $code,)*
        }

        /// HIP's and CUDA's.
        pub(crate) fn names(code: i32) -> [&'static CStr; 2] {
            match code {
                $($code => [$hip, $cuda],)*
                _ => names(Status::Unknown as i32),
            }
        }
    };
}

statuses! {
    Success = 0 c"hipSuccess" c"CUDA_SUCCESS",
    InvalidValue = 1 c"hipErrorInvalidValue" c"CUDA_ERROR_INVALID_VALUE",
    OutOfMemory = 2 c"hipErrorOutOfMemory" c"CUDA_ERROR_OUT_OF_MEMORY",
    InvalidConfiguration = 9 c"hipErrorInvalidConfiguration" c"CUDA_ERROR_INVALID_VALUE",
    NoDevice = 100 c"hipErrorNoDevice" c"CUDA_ERROR_NO_DEVICE",
    InvalidDevice = 101 c"hipErrorInvalidDevice" c"CUDA_ERROR_INVALID_DEVICE",
    InvalidImage = 200 c"hipErrorInvalidImage" c"CUDA_ERROR_INVALID_IMAGE",
    InvalidContext = 201 c"hipErrorInvalidContext" c"CUDA_ERROR_INVALID_CONTEXT",
    NoBinaryForGpu = 209 c"hipErrorNoBinaryForGpu" c"CUDA_ERROR_NO_BINARY_FOR_GPU",
    InvalidPtx = 218 c"hipErrorInvalidKernelFile" c"CUDA_ERROR_INVALID_PTX",
    InvalidHandle = 400 c"hipErrorInvalidHandle" c"CUDA_ERROR_INVALID_HANDLE",
    IllegalState = 401 c"hipErrorIllegalState" c"CUDA_ERROR_ILLEGAL_STATE",
    NotFound = 500 c"hipErrorNotFound" c"CUDA_ERROR_NOT_FOUND",
    NotReady = 600 c"hipErrorNotReady" c"CUDA_ERROR_NOT_READY",
    IllegalAddress = 700 c"hipErrorIllegalAddress" c"CUDA_ERROR_ILLEGAL_ADDRESS",
    LaunchFailure = 719 c"hipErrorLaunchFailure" c"CUDA_ERROR_LAUNCH_FAILED",
    CaptureUnsupported = 900 c"hipErrorStreamCaptureUnsupported" c"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
    CaptureInvalidated = 901 c"hipErrorStreamCaptureInvalidated" c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
    Unknown = 999 c"hipErrorUnknown" c"CUDA_ERROR_UNKNOWN",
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
