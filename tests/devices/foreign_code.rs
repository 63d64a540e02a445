//! PTX under CUDA and SPIR-V under HIP. The stand-in holds each launch against the code's own parameters, and runs none.

use std::thread;

use wavefit::{Device, DeviceError, Error, Target};
use wavefit_hip_stand_in::StandIn;
use wavefit_runtime::cuda::Cuda;
use wavefit_runtime::driver::{Dispatch, Driver};

use crate::support::*;

/// Its arguments have gaps between them.
const MIXED: &str = "kernel mixed(a: u8, b: f64, c: i16, x: mut [f64; 512]) {
    parallel for i in 0..512 block(128) { x[i] = ((a ^ (i as u8)) as f64) + b * ((c ^ (i as i16)) as f64); }
}";

/// Launches `MIXED`, and expects the library to have found each argument where the code looks for it.
fn assert_arguments_arrive(library: &StandIn, device: &Device) {
    let x = device.zeros(wavefit::Scalar::F64, &[512]).unwrap();
    kernel(device, MIXED).launch(&[0xabu8.into(), 1.5f64.into(), 0x1234i16.into(), (&x).into()]).unwrap();
    let launch = library.last_launch();
    let (head, arguments) = launch.split_once(": ").unwrap();
    assert!(head.starts_with("mixed_0") && head.ends_with("[128, 1, 1] on 0x0"), "{launch}");
    for value in ["ab", "000000000000f83f", "3412", &format!("{:016x}", x.address().swap_bytes())] {
        assert!(arguments.match_indices(value).any(|(at, _)| at % value.len() == 0), "{value} is not in {launch}");
    }
}

#[test]
fn an_nvidia_gpu_is_described_without_a_context() {
    let cuda = StandIn::new("sm_61=gfx942,sm_110=gfx942");
    let device = Device::open_cuda_library(cuda.path(), 1).unwrap();
    let info = device.info();
    assert_eq!((&*info.id, &*info.name, info.target.name()), ("cuda:1", "Stand-in sm_110", "sm_103"));
    assert_eq!((info.simds, info.short_blocks, info.memory_bytes), (528, false, 64 << 30));
    assert_eq!(info.library, Some(format!("CUDA 12.8 ({})", cuda.path().display())));
    assert_eq!(cuda.calls("cuDevicePrimaryCtxRetain"), 0);

    assert_fails(Device::open_cuda_library(cuda.path(), 0), "needs sm_70 or later, and this is sm_61 (Stand-in sm_61)");
    assert_fails(Device::open_cuda_library(cuda.path(), 2), "there is no GPU 2; CUDA found 2");
    assert_fails(Device::open_cuda_library(StandIn::new("").path(), 0), "no NVIDIA GPU was found by");
    assert_fails(
        Device::open_cuda_library("libm.so.6".as_ref(), 0),
        "is no CUDA library that can be used: it lacks `cuInit`",
    );
}

#[test]
fn cuda_works_on_any_thread_and_leaves_the_hosts_context_current() {
    let cuda = StandIn::new("sm_80=gfx942,sm_90=gfx942");
    let device = Device::open_cuda_library(cuda.path(), 1).unwrap();
    // SAFETY: these are the functions' types.
    let (push, current): (extern "C" fn(usize) -> i32, extern "C" fn(&mut usize) -> i32) =
        unsafe { (cuda.function("cuCtxPushCurrent_v2"), cuda.function("cuCtxGetCurrent")) };
    // No context, the other GPU's, and ours.
    for hosts in [0, 0xc0, 0xc1] {
        thread::scope(|scope| {
            scope.spawn(|| {
                assert!(hosts == 0 || push(hosts) == 0);
                let (pushes, mut found) = (cuda.calls("cuCtxPushCurrent_v2"), 1);
                assert_arguments_arrive(&cuda, &device);
                assert_eq!((current(&mut found), found), (0, hosts));
                assert_eq!(cuda.calls("cuCtxPushCurrent_v2") == pushes, hosts == 0xc1);
            });
        });
    }
    device.synchronize().unwrap();
    assert_eq!((cuda.calls("cuDevicePrimaryCtxRetain"), cuda.live_objects()), (1, 0));
}

#[test]
fn bad_ptx_comes_back_with_the_compilers_log_and_bad_launches_do_not_reach_cuda() {
    let library = StandIn::new("sm_90=gfx942");
    let cuda = Cuda::open_library(library.path(), 0).unwrap();
    let message = |image: &[u8]| cuda.load(image).err().unwrap().to_string();
    assert_eq!(
        message(b".version 8.0 ?"),
        "cuModuleLoadDataEx failed with CUDA_ERROR_INVALID_PTX (218):\nline 1; fatal: parsing error"
    );
    for image in [&b""[..], b"\x7fELF\x02", b".version 8.0\0"] {
        assert!(message(image).contains("takes PTX text"));
    }

    let module = cuda.load(b".version 8.0\n.target sm_90\n.entry empty() { ret; }").unwrap();
    assert_eq!(module.clone().function("absent").err(), Some(DeviceError::NoSuchFunction { symbol: "absent".into() }));
    let empty = module.function("empty").unwrap();
    assert_eq!(empty.resident_blocks(256), 6 * 132);
    let good = Dispatch { grid: [1; 3], block: [2, 1, 1], items: None, dynamic_lds_bytes: 0, arguments: &[] };
    let bad = [
        Dispatch { grid: [1, 65_536, 1], ..good },
        Dispatch { block: [1, 1, 1025], ..good },
        Dispatch { items: Some([1; 3]), ..good },
    ];
    // SAFETY: the kernel takes no arguments.
    unsafe {
        assert!(bad.iter().all(|dispatch| matches!(empty.launch(dispatch), Err(DeviceError::BadLaunch { .. }))));
        assert_eq!((empty.launch(&good), library.calls("cuLaunchKernel")), (Ok(None), 1));
    }
}

#[test]
fn a_gpu_newer_than_the_build_gets_spirv() {
    let hip = StandIn::new("gfx1790:xnack-=gfx1201").version(7, 1);
    let device = open(&hip);
    assert_eq!((device.info().target, device.info().short_blocks), (Target::SPIRV, false));
    assert_arguments_arrive(&hip, &device);

    let outcome = Device::open_hip_library(hip.version(6, 3).path(), 0);
    assert!(matches!(outcome, Err(Error::Device { error: DeviceError::TooOld { .. }, .. })));
    assert_fails(outcome.clone(), "code for `amdgcnspirv` needs HIP 6.4 or later, and this is HIP 6.3");
    assert_fails(outcome, "target: gfx1790:xnack-");
}
