//! The HIP loader, over the stand-in.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, thread};

use common::{MAX_BLOCK, code_object, compile, compile_as, scale_arguments, unmarked_code_object};
use wavefit_amdgpu::CodeObjectError;
use wavefit_hip_stand_in::{StandIn, library_path};
use wavefit_runtime::driver::{DeviceError, Dispatch, Driver, LoadedFunction};
use wavefit_runtime::hip::Hip;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

/// Counts this program's allocations. The stand-in, as a library of its own, has its own allocator.
struct Counting;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the contracts are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the contracts are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn open(stand_in: &StandIn, index: u32) -> Arc<dyn Driver> {
    Arc::new(Hip::open_library(stand_in.path(), index).unwrap())
}

fn function(device: &dyn Driver, symbol: &str) -> Box<dyn LoadedFunction> {
    device.load(&code_object(device.info().target.name())).unwrap().function(symbol).unwrap()
}

fn one_block(arguments: &[u8]) -> Dispatch<'_> {
    Dispatch { grid: [1; 3], block: [64, 1, 1], items: None, dynamic_lds_bytes: 0, arguments }
}

fn launch(function: &dyn LoadedFunction, dispatch: Dispatch<'_>) -> Result<(), DeviceError> {
    // SAFETY: the stand-in checks every access.
    unsafe { function.launch(&dispatch) }.map(|executed| assert_eq!(executed, None))
}

fn read(device: &dyn Driver, address: u64, length: usize) -> Result<Vec<u8>, DeviceError> {
    let mut bytes = vec![0; length];
    // SAFETY: the stand-in checks every address.
    unsafe { device.read(address, &mut bytes) }.map(|()| bytes)
}

/// Scales the first 300 of 320 numbers, and checks all.
fn assert_scales(device: &dyn Driver, scale: &dyn LoadedFunction, a: f32) {
    let floats = |factor: f32| -> Vec<u8> {
        (0..320).flat_map(|i| (i as f32 * if i < 300 { factor } else { 1.0 }).to_le_bytes()).collect()
    };
    let y = device.allocate(1280).unwrap();
    // SAFETY: the allocation has this size.
    unsafe { device.write(y, &floats(1.0)) }.unwrap();
    launch(scale, Dispatch { grid: [5, 1, 1], ..one_block(&scale_arguments(a, y, 300)) }).unwrap();
    assert_eq!(read(device, y, 1280).unwrap(), floats(a));
    // SAFETY: it is not used again.
    unsafe { device.free(y) }.unwrap();
}

fn launch_calls(stand_in: &StandIn) -> [usize; 2] {
    ["hipModuleLaunchKernel", "hipExtModuleLaunchKernel"].map(|name| stand_in.calls(name))
}

/// Launches `fill` with exactly this many threads, in blocks of 64, on a buffer of as many numbers.
fn fill(device: &dyn Driver, threads: u32) -> Result<Vec<u8>, DeviceError> {
    let fill = device.load(&unmarked_code_object(device.info().target.name()))?.function("fill")?;
    let y = device.allocate(4 * u64::from(threads))?;
    let (grid, items, before) = ([threads.div_ceil(64), 1, 1], Some([threads, 1, 1]), ALLOCATIONS.get());
    launch(&*fill, Dispatch { grid, items, ..one_block(&y.to_le_bytes()) })?;
    assert_eq!(ALLOCATIONS.get(), before);
    read(device, y, 4 * threads as usize)
}

#[track_caller]
fn assert_hip_error<T>(outcome: Result<T, DeviceError>, call: &'static str, code: i32, name: &str) {
    assert_eq!(
        outcome.err().map(|error| error.split_notes().0),
        Some(DeviceError::Hip { call, code, name: name.into() })
    );
}

#[test]
fn a_kernel_runs_with_one_call_for_each_step_and_nothing_leaks() {
    let stand_in = StandIn::new("gfx942:sramecc+:xnack-");
    let device = open(&stand_in, 0);
    let scale = function(&*device, "scale");
    assert_scales(&*device, &*scale, 2.5);
    assert_scales(&*device, &*scale, -1.0);

    let names = ["ModuleLoadData", "ModuleGetFunction", "ModuleLaunchKernel", "MemcpyHtoD", "MemcpyDtoH", "GetDevice"];
    assert_eq!(names.map(|name| stand_in.calls(&format!("hip{name}"))), [1, 1, 2, 2, 2, 0]);
    drop(device);
    assert_eq!((stand_in.live_allocations(), stand_in.live_modules()), (0, 1));
    drop(scale);
    assert_eq!(stand_in.live_modules(), 0);
}

#[test]
fn a_device_is_described_by_the_new_properties() {
    let stand_in = StandIn::new("gfx1100, gfx90a:sramecc+:xnack-");
    let info = open(&stand_in, 1).info().clone();
    assert_eq!((&*info.id, &*info.target.to_string(), info.emulated), ("hip:1", "gfx90a:sramecc+:xnack-", false));
    let emulator = wavefit_emulator::Emulator::new(info.target.amd().unwrap(), Default::default()).unwrap();
    assert_eq!((&info.name, info.memory_bytes), (&emulator.info().name, emulator.info().memory_bytes));
    assert_eq!((info.simds, open(&stand_in, 0).info().simds, info.short_blocks), (416, 192, true));
    assert_eq!(stand_in.calls("hipGetDeviceProperties"), 0);
}

/// Runs one of these tests in a process of its own, for its environment or its output, and gives its standard error.
fn run_alone(test: &str, targets: &str) -> String {
    let mut program = Command::new(env::current_exe().unwrap());
    let output = program.args(["--exact", test]).env("WAVEFIT_STAND_IN_TARGETS", targets).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_built_library_has_the_environments_first_target_or_gfx942() {
    let targets = env::var("WAVEFIT_STAND_IN_TARGETS").unwrap_or("gfx942:sramecc+:xnack-".into());
    let target = Hip::open_library(&library_path(), 0).unwrap().info().target;
    assert_eq!(Some(&*target.to_string()), targets.split(',').next());
}

#[test]
fn the_environment_chooses_the_targets() {
    run_alone("the_built_library_has_the_environments_first_target_or_gfx942", "gfx1201,gfx90a");
}

#[test]
fn a_fault_is_explained_on_standard_error() {
    let stderr = run_alone("a_fault_is_the_error_of_the_next_call_that_waits", "");
    assert!(stderr.contains("hipMemcpyDtoH: `scale` stopped: "), "{stderr}");
}

#[test]
fn linking_the_crate_exports_no_hip_function() {
    let _loaded = StandIn::new("gfx942");
    // SAFETY: the symbol is not used.
    assert!(unsafe { libloading::os::unix::Library::this().get::<*const ()>("hipInit") }.is_err());
}

#[test]
fn absent_devices_are_named() {
    let error = |targets, index| Hip::open_library(StandIn::new(targets).path(), index).unwrap_err();
    assert!(matches!(error("", 0).split_notes().0, DeviceError::NoGpu { .. }));
    assert_eq!(error("gfx942,gfx942", 2), DeviceError::NoSuchDevice { api: "HIP", index: 2, count: 2 });
    assert_eq!(error("gfx942", u32::MAX), DeviceError::NoSuchDevice { api: "HIP", index: u32::MAX, count: 1 });
    assert_hip_error::<()>(Err(error("gfx1", 0)), "hipInit", 1, "hipErrorInvalidValue");
}

#[test]
fn each_thread_keeps_the_device_that_the_host_chose() {
    let stand_in = StandIn::new("gfx90a,gfx942,gfx90a");
    // SAFETY: these are the functions' types.
    let (set, get): (extern "C" fn(i32) -> i32, extern "C" fn(&mut i32) -> i32) =
        unsafe { (stand_in.function("hipSetDevice"), stand_in.function("hipGetDevice")) };
    let device = open(&stand_in, 1);
    let scale = function(&*device, "scale");
    thread::scope(|scope| {
        for hosts in 0..3 {
            let (device, scale) = (&*device, &*scale);
            scope.spawn(move || {
                assert_eq!(set(hosts), 0);
                assert_scales(device, scale, hosts as f32);
                assert!(device.allocate(u64::MAX).is_err());
                let mut current = -1;
                assert_eq!((get(&mut current), current), (0, hosts));
            });
        }
    });
    drop(scale);
    assert_eq!((device.synchronize(), stand_in.live_modules()), (Ok(()), 0));
}

#[test]
fn a_launch_allocates_nothing_and_unloading_waits_for_it() {
    let stand_in = StandIn::new("gfx942");
    let device = open(&stand_in, 0);
    let nothing = function(&*device, "nothing");
    let before = ALLOCATIONS.get();
    // HIP 7 refuses bytes for a kernel without arguments, so the loader must drop this padding.
    launch(&*nothing, one_block(&[0; 8])).unwrap();
    assert_eq!((ALLOCATIONS.get(), stand_in.calls("hipDeviceSynchronize")), (before, 0));
    drop(nothing);
    assert_eq!((stand_in.live_modules(), device.synchronize()), (0, Ok(())));
}

#[test]
fn bad_images_and_names_do_not_reach_hip() {
    let stand_in = StandIn::new("gfx942:sramecc+:xnack-");
    let (device, image) = (open(&stand_in, 0), code_object("gfx942"));
    let error = |image: &[u8]| device.load(image).err().unwrap();
    assert!(matches!(error(&image[..image.len() - 1]), DeviceError::CodeObject(CodeObjectError::Elf(_))));
    assert_eq!(error(&compile("gfx942")), CodeObjectError::NotLinked.into());
    for other in ["gfx90a", "gfx942:xnack+"] {
        let expected = format!("code for {other} does not run on gfx942:sramecc+:xnack-");
        assert_eq!(error(&code_object(other)).to_string(), expected);
    }
    assert_eq!(stand_in.calls("hipModuleLoadData"), 0);

    for symbol in ["absent", "scale\0", ""] {
        let error = device.load(&image).unwrap().function(symbol).err();
        assert_eq!(error, Some(DeviceError::NoSuchFunction { symbol: symbol.into() }));
    }
    assert_eq!((stand_in.calls("hipModuleGetFunction"), stand_in.live_modules()), (0, 0));
}

#[test]
fn bad_launches_do_not_reach_hip() {
    let stand_in = StandIn::new("gfx942");
    let scale = function(&*open(&stand_in, 0), "scale");
    let arguments = scale_arguments(1.0, 0, 0);
    let good = one_block(&arguments);
    for (dispatch, reason) in [
        (Dispatch { grid: [1, 0, 1], ..good }, "is empty"),
        (Dispatch { block: [1, 1, 0], ..good }, "is empty"),
        (Dispatch { block: [MAX_BLOCK + 1, 1, 1], ..good }, "more than its 256 threads"),
        (Dispatch { block: [1 << 16, 1 << 16, 1], ..good }, "more than its 256 threads"),
        (Dispatch { grid: [1 << 26, 1, 1], ..good }, "along x are more than 2^32 - 1 threads"),
        (Dispatch { grid: [1 << 31, 1, 1], block: [1; 3], ..good }, "along x are more than HIP's 2147483647"),
        (Dispatch { grid: [1, 1, 65_537], ..good }, "along z are more than HIP's 65536"),
        (Dispatch { items: Some([65, 1, 1]), ..good }, "do not make a grid of [1, 1, 1]"),
        (Dispatch { items: Some([64, 1, 1]), grid: [2, 1, 1], ..good }, "do not make a grid of [2, 1, 1]"),
        (Dispatch { items: Some([63, 1, 1]), ..good }, "it is marked as uniform"),
        (Dispatch { dynamic_lds_bytes: 65_537, ..good }, "room for 65536 bytes of dynamic LDS"),
        (Dispatch { arguments: &arguments[..19], ..good }, "takes 20 bytes of arguments, not 19"),
    ] {
        let message = launch(&*scale, dispatch).unwrap_err().to_string();
        assert!(message.starts_with("`scale` cannot be launched: ") && message.contains(reason), "{message}");
    }
    assert_eq!(launch_calls(&stand_in), [0, 0]);

    launch(&*scale, Dispatch { block: [MAX_BLOCK, 1, 1], dynamic_lds_bytes: 65_536, ..good }).unwrap();
    launch(&*scale, Dispatch { grid: [1, 65_536, 1], block: [1; 3], ..good }).unwrap();
}

#[test]
fn memory_errors_are_typed_and_not_left_for_the_host() {
    let stand_in = StandIn::new("gfx942");
    let device = open(&stand_in, 0);
    assert_eq!(device.allocate(1 << 60), Err(DeviceError::OutOfMemory { bytes: 1 << 60 }));
    let smallest = device.allocate(0).unwrap();
    assert_eq!(read(&*device, smallest, 1).map(|bytes| bytes.len()), Ok(1));
    assert_hip_error(read(&*device, smallest, 2), "hipMemcpyDtoH", 1, "hipErrorInvalidValue");
    // SAFETY: this is the function's type.
    assert_eq!(unsafe { stand_in.function::<extern "C" fn() -> i32>("hipGetLastError") }(), 0);
}

#[test]
fn a_fault_is_the_error_of_the_next_call_that_waits() {
    let stand_in = StandIn::new("gfx942,gfx942");
    let (first, second) = (open(&stand_in, 0), open(&stand_in, 1));
    let (scale, y) = (function(&*first, "scale"), first.allocate(4).unwrap());
    launch(&*scale, one_block(&scale_arguments(1.0, y, 64))).unwrap();
    assert_eq!(second.synchronize(), Ok(()));
    assert_hip_error(read(&*first, y, 4), "hipMemcpyDtoH", 700, "hipErrorIllegalAddress");
    assert_hip_error(first.synchronize(), "hipDeviceSynchronize", 700, "hipErrorIllegalAddress");
}

#[test]
fn a_fault_that_unloading_meets_is_not_lost() {
    let stand_in = StandIn::new("gfx942");
    let device = open(&stand_in, 0);
    let y = device.allocate(4).unwrap();
    launch(&*function(&*device, "trap"), one_block(&[])).unwrap();
    assert_eq!(stand_in.live_modules(), 0);
    assert_hip_error(read(&*device, y, 4), "hipDeviceSynchronize", 719, "hipErrorLaunchFailure");
}

#[test]
fn a_short_block_is_one_call_under_either_name() {
    for hidden in ["hipExtModuleLaunchKernel", "_Z24hipExtModuleLaunchKernel"] {
        let stand_in = StandIn::without("gfx1100", &[hidden]);
        let device = open(&stand_in, 0);
        assert_eq!(fill(&*device, 150).unwrap(), 64u32.to_le_bytes().repeat(150));
        assert_eq!(fill(&*device, 9).unwrap(), 9u32.to_le_bytes().repeat(9));
        assert_eq!(stand_in.calls("hipModuleLaunchKernel"), 0);
    }
}

#[test]
fn a_hip_without_the_call_launches_only_whole_blocks() {
    let device = open(&StandIn::without_short_blocks("gfx942"), 0);
    assert!(!device.info().short_blocks);
    assert_eq!(fill(&*device, 128).unwrap(), 64u32.to_le_bytes().repeat(128));
    let message = fill(&*device, 127).unwrap_err().to_string();
    assert!(message.contains("a short last block needs HIP 5.7"), "{message}");
}

#[test]
fn an_idle_stand_in_counts_launches_and_runs_none() {
    let stand_in = StandIn::idle("gfx942,gfx942");
    let device = open(&stand_in, 0);
    let trap = device.load(&unmarked_code_object("gfx942")).unwrap().function("trap").unwrap();
    let asked = stand_in.calls("hipGetDevice");
    launch(&*trap, one_block(&[])).unwrap();
    launch(&*trap, Dispatch { items: Some([64, 1, 1]), ..one_block(&[]) }).unwrap();
    // Rounded up to whole blocks, these threads would not fit 32 bits.
    launch(&*trap, Dispatch { grid: [1 << 26, 1, 1], items: Some([u32::MAX, 1, 1]), ..one_block(&[]) }).unwrap();
    assert_eq!(launch_calls(&stand_in), [2, 1]);
    assert_eq!((stand_in.calls("hipGetDevice") - asked, stand_in.calls("hipSetDevice")), (3, 0));
    assert_eq!(device.synchronize(), Ok(()));
}

#[test]
fn generic_code_is_refused_before_hip_6_4_with_the_version_that_it_needs() {
    let (stand_in, image) = (StandIn::new("gfx1100").version(6, 3), code_object("gfx11-generic"));
    let message = open(&stand_in, 0).load(&image).err().unwrap().to_string();
    assert!(message.starts_with("code for a generic target needs HIP 6.4 or later, and this is HIP 6.3"), "{message}");
    assert!(message.ends_with("target: gfx1100\n  code: gfx11-generic"), "{message}");
    assert!(open(&stand_in.version(6, 4), 0).load(&image).is_ok());
}

#[test]
fn so_is_code_object_version_6_before_hip_6_3() {
    let stand_in = StandIn::new("gfx1100").version(6, 2);
    let image = wavefit_amdgpu::link(&[&compile_as(&["-mcode-object-version=6"], "gfx1100")]).unwrap();
    let message = open(&stand_in, 0).load(&image).err().unwrap().to_string();
    assert!(message.starts_with("code object version 6 needs HIP 6.3 or later"), "{message}");
    assert!(open(&stand_in.version(6, 3), 0).load(&image).is_ok());
}

#[test]
fn spirv_that_hip_refuses_is_blamed_on_its_comgr() {
    let stand_in = StandIn::new("gfx1100").version(6, 4);
    let image = [0x0723_0203u32, 0x1_0000, 0, 1, 0, u32::MAX].map(u32::to_le_bytes);
    let message = open(&stand_in, 0).load(image.as_flattened()).err().unwrap().to_string();
    assert!(message.contains("likely cause: its comgr was built without SPIR-V"), "{message}");
}

#[test]
fn a_kernel_without_arguments_can_be_captured_on_hip_5_7() {
    let stand_in = StandIn::new("gfx942").version(5, 7);
    let device = open(&stand_in, 0);
    let (nothing, stream) = (function(&*device, "nothing"), device.queues().unwrap().create_stream().unwrap());
    // SAFETY: this is the function's type, the stream is live, and the kernel takes no arguments.
    unsafe {
        assert_eq!(stand_in.function::<extern "C" fn(usize, i32) -> i32>("hipStreamBeginCapture")(stream, 2), 0);
        nothing.launch_on(stream, &one_block(&[])).unwrap();
    }
}

#[test]
fn a_copy_on_another_gpu_waits_for_a_capture_that_it_would_spoil() {
    let stand_in = StandIn::new("gfx942,gfx942");
    let (first, second) = (open(&stand_in, 0), open(&stand_in, 1));
    let (y, (sender, copied)) = (second.allocate(4).unwrap(), mpsc::channel());
    thread::scope(|scope| {
        let enqueue = |_| {
            scope.spawn(|| sender.send(read(&*second, y, 4)));
            // This gives the copy its chance to come too early.
            thread::sleep(Duration::from_millis(100));
            Ok(())
        };
        first.queues().unwrap().build_graph(&enqueue).unwrap().unwrap();
    });
    copied.recv().unwrap().unwrap();
}
