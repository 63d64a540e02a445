//! Profiles.

use std::ffi::{CString, c_char};
use std::ptr;

use crate::devices::{DeviceHandle, device};
use crate::pointers::{NewHandle, c_text};
use crate::status::{Status, guard};

pub struct ProfileHandle {
    table: CString,
    chrome_trace: CString,
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_start_profile(handle: Option<&DeviceHandle>) -> Status {
    guard(|| Ok(device(handle)?.start_profile()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_finish_profile(
    handle: Option<&DeviceHandle>,
    made: NewHandle<'_, ProfileHandle>,
) -> Status {
    made.make(|| {
        let profile = device(handle)?.finish_profile()?;
        Ok(ProfileHandle { table: c_text(&profile.to_string()), chrome_trace: c_text(&profile.chrome_trace()) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_profile_table(profile: Option<&ProfileHandle>) -> *const c_char {
    profile.map_or(ptr::null(), |profile| profile.table.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_profile_chrome_trace(profile: Option<&ProfileHandle>) -> *const c_char {
    profile.map_or(ptr::null(), |profile| profile.chrome_trace.as_ptr())
}
