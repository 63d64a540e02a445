//! What only AMD's own library can show. `tests/rocm/run` runs these over emulated GPUs.
//!
//! They need `--test-threads 1`: while a host captures a graph, HIP refuses every other thread's copies.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use wavefit::{Bundle, BundleBuilder, Device, DeviceError, Error, Grain, Module, Options, Scalar, Stream};

use crate::support::*;

/// Calls the library that a device has opened, as a host with HIP code of its own would, and expects success.
macro_rules! hip {
    ($device:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let address = symbol($device, &CString::new(stringify!($name)).unwrap());
        // SAFETY: the types are those of HIP's header.
        let function = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn($($type),*) -> i32>(address) };
        assert_eq!(function($($argument),*), 0, stringify!($name));
    }};
}

fn symbol(device: &Device, name: &CStr) -> *mut c_void {
    let (_, file) = device.info().library.as_ref().unwrap().split_once('(').unwrap();
    let file = CString::new(file.trim_end_matches(')')).unwrap();
    // SAFETY: both are C strings, and the library is loaded already.
    let address =
        unsafe { libc::dlsym(libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD), name.as_ptr()) };
    assert!(!address.is_null(), "{name:?}");
    address
}

fn gpu(index: u32) -> Device {
    Device::open(&format!("hip:{index}")).unwrap()
}

fn is_at_least(device: &Device, major: i32, minor: i32) -> bool {
    let mut version = 0;
    hip!(device, hipRuntimeGetVersion(&mut version => &mut i32));
    version >= major * 10_000_000 + minor * 100_000
}

/// Captures some work with HIP's own calls, and replays it once.
fn replay_as_host(device: &Device, work: impl FnOnce(&Stream)) {
    let (mut stream, mut template, mut graph) = (0, 0, 0);
    hip!(device, hipStreamCreateWithFlags(&mut stream => &mut usize, 1 => u32));
    // SAFETY: the stream is never destroyed, and the replay has ended before this returns.
    let borrowed = unsafe { device.borrow_stream(stream) }.unwrap();
    hip!(device, hipStreamBeginCapture(stream => usize, 2 => i32));
    work(&borrowed);
    hip!(device, hipStreamEndCapture(stream => usize, &mut template => &mut usize));
    hip!(device, hipGraphInstantiateWithFlags(&mut graph => &mut usize, template => usize, 0 => u64));
    hip!(device, hipGraphLaunch(graph => usize, stream => usize));
    hip!(device, hipStreamSynchronize(stream => usize));
    hip!(device, hipGraphExecDestroy(graph => usize));
    hip!(device, hipGraphDestroy(template => usize));
}

#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn a_short_last_block_runs_each_iteration_once_and_no_other() {
    let device = gpu(0);
    assert!(device.info().short_blocks);
    let count = "kernel count(x: mut [i32; h, w], rows: i64, columns: i64) {
        parallel for (i, j) in (0..rows, 0..columns) { x[i, j] += 1; }
    }";
    let (count, scale, stream) = (kernel(&device, count), kernel(&device, SCALE), device.create_stream().unwrap());
    for (rows, columns) in [(1, 1), (1, 63), (3, 257), (7, 101), (1, 1000)] {
        let (x, y) = (device.zeros(Scalar::I32, &[8, 1024]).unwrap(), upload(&device, &[1; 1280]));
        let part = y.slice(0, 0..columns as usize, 1).unwrap();
        let launch = |stream: &Stream| {
            count.launch_on(stream, &[(&x).into(), i64::from(rows).into(), i64::from(columns).into()])?;
            scale.launch_on(stream, &[2.into(), (&part).into()]).map(drop)
        };
        launch(&stream).unwrap();
        let graph = stream.capture(|| launch(&stream)).unwrap();
        graph.launch(&stream).and_then(|()| stream.synchronize()).unwrap();
        replay_as_host(&device, |stream| launch(stream).unwrap());
        let counts = (0..8 * 1024).map(|at| if at / 1024 < rows && at % 1024 < columns { 3 } else { 0 });
        assert!(values(&x).into_iter().eq(counts), "{rows} by {columns}");
        assert!(values(&y).into_iter().eq((0..1280).map(|at| if at < columns { 8 } else { 1 })), "{columns}");
    }
}

#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn a_kernel_without_arguments_can_be_in_the_hosts_graph() {
    let device = gpu(0);
    let idle = kernel(&device, "kernel idle() { parallel for i in 0..64 {} }");
    replay_as_host(&device, |stream| drop(idle.launch_on(stream, &[]).unwrap()));
}

#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn a_graph_zeroes_at_each_replay() {
    let device = gpu(0);
    let (stream, x) = (device.create_stream().unwrap(), upload(&device, &[0; 1001]));
    let graph = stream.capture(|| stream.zero(&x)).unwrap();
    for _ in 0..3 {
        x.copy_from(&[7; 1001]).unwrap();
        graph.launch(&stream).unwrap();
        assert_eq!(values(&x), [0; 1001]);
    }
}

/// `MALLOC_PERTURB_=165` turns a use of a destroyed stream into a crash.
#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn streams_and_graphs_can_be_dropped_while_other_threads_copy() {
    let (device, is_done) = (&gpu(0), &AtomicBool::new(false));
    thread::scope(|scope| {
        for own in 0..2 {
            scope.spawn(move || {
                let x = upload(device, &[0]);
                while !is_done.load(Ordering::Relaxed) {
                    x.copy_from(&[own]).unwrap();
                    assert_eq!(values(&x), [own]);
                }
            });
        }
        let dropper = scope.spawn(|| {
            let x = upload(device, &[0]);
            for _ in 0..25 {
                let streams = [(); 4].map(|()| device.create_stream().unwrap());
                streams.iter().for_each(|stream| stream.zero(&x).unwrap());
                streams[0].capture(|| streams[0].zero(&x)).unwrap().launch(&streams[1]).unwrap();
            }
        });
        let outcome = dropper.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// Before 6.3, HIP has fine-grained memory on a PCIe card only with `HSA_FORCE_FINE_GRAIN_PCIE=1`.
#[test]
#[ignore = "needs HIP and two GPUs, as under scripts/with-rocm"]
fn only_a_gpus_own_plain_memory_is_coarse() {
    let (device, [mut managed, mut fine, mut pinned]) = (gpu(0), [0; 3]);
    hip!(&device, hipMallocManaged(&mut managed => &mut u64, 64 => usize, 1 => u32));
    hip!(&device, hipExtMallocWithFlags(&mut fine => &mut u64, 64 => usize, 1 => u32));
    hip!(&device, hipHostMalloc(&mut pinned => &mut u64, 64 => usize, 0 => u32));
    let (own, other, unknown) = (upload(&device, &[0; 4]), upload(&gpu(1), &[0]), [0u8; 1]);
    assert_eq!([own.address(), own.address() + 12].map(|address| device.grain_of(address)), [Grain::Coarse; 2]);
    assert_eq!(gpu(1).grain_of(other.address()), Grain::Coarse);
    let others = [managed, fine, pinned, other.address(), unknown.as_ptr() as u64, 0];
    assert_eq!(others.map(|address| device.grain_of(address)), [Grain::Fine; 6]);
    hip!(&device, hipGetLastError());
}

#[test]
#[ignore = "needs HIP and two GPUs, as under scripts/with-rocm"]
fn two_gpus_work_at_once_and_each_thread_keeps_its_own() {
    let devices = &[gpu(0), gpu(1)];
    thread::scope(|scope| {
        for (index, hosts) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            scope.spawn(move || {
                let (device, mut current) = (&devices[index], -1);
                hip!(device, hipSetDevice(hosts => i32));
                let (stream, x) = (device.create_stream().unwrap(), upload(device, &[hosts + 1; 300]));
                let scale = kernel(device, SCALE);
                let launch = || scale.launch_on(&stream, &[3.into(), (&x).into()]).map(drop);
                launch().and_then(|()| stream.capture(launch)?.launch(&stream)).unwrap();
                let other = devices[1 - index].create_stream().unwrap();
                other.wait_for(&stream).unwrap();
                assert_eq!(values(&x), [9 * (hosts + 1); 300]);
                assert_fails(scale.launch_on(&other, &[3.into(), (&x).into()]), "belongs to another device");
                hip!(device, hipGetDevice(&mut current => &mut i32));
                assert_eq!(current, hosts);
            });
        }
    });
}

#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn a_bundle_runs_or_says_what_this_hip_lacks() {
    let (device, module) = (gpu(0), Module::parse("scale.wf", SCALE).unwrap());
    let run = |target: &str| {
        let mut builder = BundleBuilder::new(&[target.parse()?])?;
        builder.add(&module, "scale", &Options::default(), &[])?;
        let x = upload(&device, &[2; 1000]);
        Bundle::from_bytes(builder.finish()?)?.kernel(&device, "scale")?.launch(&[3.into(), (&x).into()])?;
        assert_eq!(values(&x), [6; 1000]);
        Ok(())
    };
    let processor = device.info().target.amd().unwrap().processor();
    run(processor.name).unwrap();
    let (generic, spirv) = (processor.generic.map(run), run("amdgcnspirv"));
    if !is_at_least(&device, 6, 4) {
        return generic.into_iter().chain([spirv]).for_each(|outcome| assert_fails(outcome, "needs HIP 6.4 or later"));
    }
    generic.transpose().unwrap();
    if spirv.is_err() {
        assert_fails(spirv, "likely cause: its comgr was built without SPIR-V");
    }
}

#[test]
#[ignore = "needs HIP and a GPU, as under scripts/with-rocm"]
fn too_much_memory_is_a_typed_error() {
    let device = gpu(0);
    let outcome = device.allocate(Scalar::U8, &[2 * device.info().memory_bytes as usize]);
    assert!(matches!(outcome, Err(Error::Device { error: DeviceError::OutOfMemory { .. }, .. })), "{outcome:?}");
    assert_eq!(values(&upload(&device, &[1])), [1]);
}
