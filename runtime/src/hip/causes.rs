//! The likely causes of HIP's errors, whose names alone say little.

use std::fs::File;
use std::io::{self, ErrorKind};

use crate::gpu::Status;

pub(super) fn of_status(call: &str, status: Status, is_spirv: bool) -> Option<&'static str> {
    Some(match (call, status) {
        (_, 2) => "the GPU's memory, or the host's that can be pinned, is used up",
        (_, 700) => "an earlier kernel reached outside its arrays; a checked build of it names the line",
        (_, 702) => "an earlier kernel ran for longer than the driver allows",
        (_, 710 | 714..=719) => "an earlier kernel trapped or faulted; a checked build, or the emulator, says where",
        (_, 900..=908) => "another part of the program is capturing a graph, or made a call that spoils a capture",
        ("hipModuleLoadData", 1 | 200 | 209 | 218 | 303) if is_spirv => {
            "its comgr was built without SPIR-V, as Debian's is; use AMD's own build of ROCm, or code for the GPU's target"
        }
        ("hipModuleLoadData" | "hipModuleGetFunction", 1 | 200 | 209 | 218 | 303) => {
            "this HIP, or the comgr that it has loaded, is older than the target; `AMD_LOG_LEVEL=1` has it say more"
        }
        ("hipInit" | "hipGetDeviceCount", _) => "ROCm's libraries do not match each other, or the kernel's driver",
        (_, 400 | 709) => "a stream that was borrowed is destroyed or another device's, or the device was reset",
        (_, 1) if call.starts_with("hipMem") => "memory that was borrowed is freed, too short, or not this device's",
        (_, 1 | 9 | 701) if call.ends_with("LaunchKernel") => "the launch is larger than this GPU allows",
        _ => return None,
    })
}

fn open_driver() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/kfd")
}

/// Whether the kernel's driver for AMD GPUs is there, whether or not this user may open it.
pub fn has_driver() -> bool {
    !open_driver().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

pub(super) fn of_no_gpu() -> Option<String> {
    cfg!(target_os = "linux").then(|| match open_driver() {
        Ok(_) => {
            "this HIP is older than the GPU, you may not open `/dev/dri/renderD*`, or `HIP_VISIBLE_DEVICES` hides it"
                .into()
        }
        Err(error) => match error.kind() {
            ErrorKind::NotFound => {
                "there is no `/dev/kfd`: no GPU, no `amdgpu` driver, or a container without it".into()
            }
            ErrorKind::PermissionDenied => "you may not open `/dev/kfd`; join its group, usually `render`".into(),
            _ => format!("`/dev/kfd` does not open: {error}"),
        },
    })
}
