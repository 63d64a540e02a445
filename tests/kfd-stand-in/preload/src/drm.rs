//! What ROCr asks of libdrm, as `xf86drm.h` and `amdgpu.h` declare it.

use std::ffi::{c_char, c_int};

use crate::files::open_drivers;
use crate::stand_in;

/// The stand-in's clock counts nanoseconds.
const CLOCK_KILOHERTZ: u32 = 1_000_000;

/// Behind an `amdgpu_device_handle`.
struct Device {
    descriptor: c_int,
    name: *const c_char,
    family: u32,
}

/// `struct amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    before_family: [u32; 3],
    family_id: u32,
    before_clock: [u64; 7],
    gpu_counter_freq: u32,
    rest: [u32; 85],
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    // SAFETY: the path is a C string.
    unsafe { open_drivers(format!("/dev/dri/renderD{minor}\0").as_ptr().cast()) }.unwrap_or(-libc::ENODEV)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmClose(descriptor: c_int) -> c_int {
    // SAFETY: the caller gives the descriptor up.
    unsafe { libc::close(descriptor) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut *mut Device,
) -> c_int {
    let mut family = 0;
    let name = stand_in::if_loaded().map(|stand_in| (stand_in.describe)(descriptor, &mut family));
    let Some(name) = name.filter(|name| !name.is_null()) else { return -libc::ENODEV };
    // SAFETY: the caller gives places for the results. As in libdrm, the device has a descriptor of its own.
    unsafe {
        let descriptor = libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0);
        major.write(3);
        minor.write(54);
        device.write(Box::into_raw(Box::new(Device { descriptor, name, family })));
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(device: Option<Box<Device>>) -> c_int {
    // SAFETY: the descriptor is the device's own.
    device.map_or(0, |device| unsafe { libc::close(device.descriptor) })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: &Device) -> c_int {
    device.descriptor
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: &Device) -> *const c_char {
    device.name
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(device: &Device, info: *mut GpuInfo) -> c_int {
    let answer = GpuInfo {
        before_family: [0; _],
        family_id: device.family,
        before_clock: [0; _],
        gpu_counter_freq: CLOCK_KILOHERTZ,
        rest: [0; _],
    };
    // SAFETY: the caller gives a place for the result.
    unsafe { info.write(answer) };
    0
}
