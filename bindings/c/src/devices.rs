//! Devices.

use std::ffi::{CString, c_char};
use std::ptr;

use wavefit::Device;

use crate::pointers::{NewHandle, Text, c_text, given};
use crate::status::{Outcome, Status, guard};

pub struct DeviceHandle {
    device: Device,
    id: CString,
    name: CString,
    target: CString,
}

/// The parameter `device`.
pub fn device(handle: Option<&DeviceHandle>) -> Outcome<&Device> {
    Ok(&given(handle, "device")?.device)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_open(name: Text, opened: NewHandle<'_, DeviceHandle>) -> Status {
    opened.make(|| {
        let device = Device::open(name.get("name")?)?;
        let info = device.info();
        let [id, name, target] = [&info.id, &info.name, &info.target.to_string()].map(|text| c_text(text));
        Ok(DeviceHandle { device, id, name, target })
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_id(handle: Option<&DeviceHandle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.id.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_name(handle: Option<&DeviceHandle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_target(handle: Option<&DeviceHandle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.target.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_memory_bytes(handle: Option<&DeviceHandle>) -> u64 {
    handle.map_or(0, |handle| handle.device.info().memory_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_device_synchronize(handle: Option<&DeviceHandle>) -> Status {
    guard(|| Ok(device(handle)?.synchronize()?))
}
