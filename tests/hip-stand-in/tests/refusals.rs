//! The stand-in's own checks, through its C interface. A loader test proves little if these let everything pass.

mod common;

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use common::{MAX_BLOCK, code_object, compile, scale_arguments, unmarked_code_object};
use wavefit_hip_stand_in::StandIn;

const INVALID_VALUE: i32 = 1;
const INVALID_CONFIGURATION: i32 = 9;
const INVALID_DEVICE: i32 = 101;
const INVALID_IMAGE: i32 = 200;
const NO_BINARY_FOR_GPU: i32 = 209;
const INVALID_HANDLE: i32 = 400;
const ILLEGAL_STATE: i32 = 401;
const NOT_FOUND: i32 = 500;
const LAUNCH_FAILURE: i32 = 719;

/// Calls an entry point with arguments of the given types, and gives its status.
macro_rules! hip {
    ($stand_in:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        // SAFETY: the types are those of HIP's header, and each pointer is null or points at what HIP expects.
        unsafe { $stand_in.function::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($name))($($argument),*) }
    }};
}

fn result<T>(status: i32, value: T) -> Result<T, i32> {
    if status == 0 { Ok(value) } else { Err(status) }
}

fn allocate(hip: &StandIn, bytes: usize) -> u64 {
    let mut address = 1;
    assert_eq!(hip!(hip, hipMalloc(&mut address => *mut u64, bytes => usize)), 0);
    address
}

fn load(hip: &StandIn, image: &[u8]) -> Result<usize, i32> {
    let mut module = 0;
    result(hip!(hip, hipModuleLoadData(&mut module => *mut usize, image.as_ptr() => *const u8)), module)
}

fn unload(hip: &StandIn, module: usize) -> i32 {
    hip!(hip, hipModuleUnload(module => usize))
}

fn function(hip: &StandIn, module: usize, name: &CStr) -> Result<usize, i32> {
    let mut handle = 0;
    let status =
        hip!(hip, hipModuleGetFunction(&mut handle => *mut usize, module => usize, name.as_ptr() => *const c_char));
    result(status, handle)
}

#[derive(Clone, Copy)]
struct Launch<'a> {
    function: usize,
    grid: [u32; 3],
    block: [u32; 3],
    lds: u32,
    stream: usize,
    parameters: &'a [usize],
    extra: &'a [usize],
}

impl Launch<'_> {
    fn of(hip: &StandIn, name: &CStr) -> (usize, Self) {
        let module = load(hip, &code_object("gfx942")).unwrap();
        let function = function(hip, module, name).unwrap();
        (module, Launch { function, grid: [1; 3], block: [1; 3], lds: 0, stream: 0, parameters: &[], extra: &[] })
    }

    fn on(self, hip: &StandIn) -> i32 {
        let Launch { function, grid: [gx, gy, gz], block: [bx, by, bz], lds, stream, .. } = self;
        let [parameters, extra] =
            [self.parameters, self.extra].map(|slots| if slots.is_empty() { null() } else { slots.as_ptr() });
        hip!(hip, hipModuleLaunchKernel(
            function => usize, gx => u32, gy => u32, gz => u32, bx => u32, by => u32, bz => u32, lds => u32,
            stream => usize, parameters => *const usize, extra => *const usize
        ))
    }

    /// Through `hipExtModuleLaunchKernel`, for which `grid` counts threads.
    fn exactly_on(self, hip: &StandIn, [start, stop]: [usize; 2], flags: u32) -> i32 {
        let Launch { function, grid: [x, y, z], block: [bx, by, bz], lds, stream, .. } = self;
        hip!(hip, hipExtModuleLaunchKernel(
            function => usize, x => u32, y => u32, z => u32, bx => u32, by => u32, bz => u32, lds as usize => usize,
            stream => usize, 0 => usize, 0 => usize, start => usize, stop => usize, flags => u32
        ))
    }
}

fn address<T: ?Sized>(value: &T) -> usize {
    (&raw const *value).expose_provenance()
}

#[test]
fn grids_blocks_and_streams() {
    let hip = StandIn::new("gfx942");
    let (_, good) = Launch::of(&hip, c"nothing");
    assert_eq!(good.on(&hip), 0);
    for (index, (launch, status)) in [
        (Launch { grid: [0, 1, 1], ..good }, INVALID_VALUE),
        (Launch { block: [1, 0, 1], ..good }, INVALID_VALUE),
        (Launch { grid: [1 << 31, 1, 1], ..good }, INVALID_VALUE),
        (Launch { grid: [1, 65_537, 1], ..good }, INVALID_VALUE),
        (Launch { grid: [1 << 24, 1, 1], block: [256, 1, 1], ..good }, INVALID_CONFIGURATION),
        (Launch { block: [u32::MAX; 3], ..good }, INVALID_VALUE),
        (Launch { block: [MAX_BLOCK, 2, 1], ..good }, LAUNCH_FAILURE),
        (Launch { lds: 65_537, ..good }, INVALID_VALUE),
        (Launch { stream: 7, ..good }, INVALID_HANDLE),
        (Launch { function: 0, ..good }, INVALID_HANDLE),
        (Launch { extra: &[1, address(&0u32), 2, address(&4usize), 3], ..good }, INVALID_VALUE),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(launch.on(&hip), status, "case {index}");
    }
    assert_eq!([(); 2].map(|()| hip!(hip, hipGetLastError())), [INVALID_VALUE, 0]);
}

#[test]
fn a_launch_in_threads_shrinks_its_block_before_it_looks_at_the_uniform_mark() {
    let hip = StandIn::new("gfx942");
    let marked = Launch { block: [64, 2, 1], ..Launch::of(&hip, c"nothing").1 };
    let function = function(&hip, load(&hip, &unmarked_code_object("gfx942")).unwrap(), c"nothing").unwrap();
    for (launch, status) in [
        (Launch { grid: [128, 4, 1], ..marked }, 0),
        (Launch { grid: [63, 1, 1], ..marked }, 0),
        (Launch { grid: [65, 2, 1], ..marked }, INVALID_VALUE),
        (Launch { grid: [63, 3, 1], ..marked }, INVALID_VALUE),
        (Launch { grid: [65, 3, 1], function, ..marked }, 0),
        (Launch { grid: [0, 1, 1], function, ..marked }, INVALID_VALUE),
        (Launch { block: [0, 1, 1], function, ..marked }, INVALID_VALUE),
        (Launch { block: [MAX_BLOCK, 2, 1], function, ..marked }, LAUNCH_FAILURE),
        (Launch { lds: 65_537, function, ..marked }, INVALID_VALUE),
    ] {
        assert_eq!(launch.exactly_on(&hip, [0; 2], 0), status, "{:?} in {:?}", launch.grid, launch.block);
    }
    assert_eq!([[7, 0], [0, 7]].map(|events| marked.exactly_on(&hip, events, 0)), [INVALID_HANDLE; 2]);
    assert_eq!(marked.exactly_on(&hip, [0; 2], 1), INVALID_VALUE);
}

#[test]
fn a_graph_does_not_shrink_a_block() {
    let (hip, mut stream) = (StandIn::new("gfx942").version(7, 2), 0);
    assert_eq!(hip!(hip, hipStreamCreateWithFlags(&mut stream => *mut usize, 1 => u32)), 0);
    let marked = Launch { grid: [63, 1, 1], block: [64, 1, 1], stream, ..Launch::of(&hip, c"nothing").1 };
    assert_eq!(marked.exactly_on(&hip, [0; 2], 0), 0);
    assert_eq!(hip!(hip, hipStreamBeginCapture(stream => usize, 2 => i32)), 0);
    assert_eq!(marked.exactly_on(&hip, [0; 2], 0), INVALID_VALUE);
}

#[test]
fn arguments_come_in_exactly_one_well_formed_way() {
    let hip = StandIn::new("gfx942");
    let (_, bare) = Launch::of(&hip, c"scale");
    let (y, mut value) = (allocate(&hip, 4), 1f32);
    assert_eq!(hip!(hip, hipMemcpyHtoD(y => u64, &value => *const f32, 4 => usize)), 0);
    let bytes = scale_arguments(5.0, y, 1);
    let (buffer, length) = (address(&bytes[..]), address(&20usize));
    let (parameters, extra) = (&[address(&3f32), address(&y), address(&1u32)], &[1, buffer, 2, length, 3]);

    assert_eq!(bare.on(&hip), INVALID_VALUE);
    assert_eq!(Launch { parameters, extra, ..bare }.on(&hip), INVALID_VALUE);
    assert_eq!(Launch { parameters: &[parameters[0], 0, parameters[2]], ..bare }.on(&hip), INVALID_VALUE);
    for extra in [
        &[3][..],
        &[1, buffer, 2, length, 0],
        &[2, length, 1, buffer, 3],
        &[1, buffer, 2, 0, 3],
        &[1, 0, 2, length, 3],
        &[1, buffer, 2, address(&19usize), 3],
    ] {
        assert_eq!(Launch { extra, ..bare }.on(&hip), INVALID_VALUE, "{extra:x?}");
    }

    assert_eq!([Launch { parameters, ..bare }.on(&hip), Launch { extra, ..bare }.on(&hip)], [0, 0]);
    assert_eq!((hip!(hip, hipMemcpyDtoH(&mut value => *mut f32, y => u64, 4 => usize)), value), (0, 15.0));
}

#[test]
fn images() {
    let hip = StandIn::new("gfx942:sramecc+:xnack-");
    assert_eq!(load(&hip, b"BC\xc0\xde"), Err(INVALID_IMAGE));
    assert_eq!(load(&hip, &compile("gfx942")), Err(INVALID_IMAGE));
    assert_eq!(load(&hip, &code_object("gfx90a")), Err(NO_BINARY_FOR_GPU));
    assert_eq!(load(&hip, &code_object("gfx942:xnack+")), Err(NO_BINARY_FOR_GPU));
    assert_eq!(hip!(hip, hipModuleLoadData(&mut 0 => *mut usize, null() => *const u8)), INVALID_VALUE);
    assert_eq!(hip.live_modules(), 0);
    assert_eq!(function(&hip, load(&hip, &code_object("gfx9-4-generic")).unwrap(), c"absent"), Err(NOT_FOUND));
}

#[test]
fn a_module_is_not_unloaded_under_a_launch_and_not_used_afterwards() {
    let hip = StandIn::new("gfx942");
    let (module, launch) = Launch::of(&hip, c"nothing");
    assert_eq!([launch.on(&hip), unload(&hip, module)], [0, ILLEGAL_STATE]);
    assert_eq!([hip!(hip, hipDeviceSynchronize()), unload(&hip, module)], [0, 0]);
    // A new module must not revive the old handles.
    Launch::of(&hip, c"nothing");
    assert_eq!([launch.on(&hip), unload(&hip, module)], [INVALID_HANDLE; 2]);
    assert_eq!(function(&hip, module, c"nothing"), Err(INVALID_HANDLE));
}

#[test]
fn a_module_belongs_to_its_device_and_the_current_device_to_its_thread() {
    let hip = StandIn::new("gfx942,gfx942");
    let (module, launch) = Launch::of(&hip, c"nothing");
    assert_eq!([2, -1, 1].map(|device| hip!(hip, hipSetDevice(device => i32))), [INVALID_DEVICE, INVALID_DEVICE, 0]);
    assert_eq!(function(&hip, module, c"scale"), Err(INVALID_DEVICE));
    assert_eq!([launch.on(&hip), unload(&hip, module)], [INVALID_DEVICE; 2]);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| launch.on(&hip)).join().unwrap()), 0);
}

#[test]
fn pointers() {
    let hip = StandIn::new("gfx942");
    let free = |address| hip!(hip, hipFree(address => u64));
    let write = |address, source| hip!(hip, hipMemcpyHtoD(address => u64, source => *const u64, 8 => usize));
    let memory = allocate(&hip, 16);
    assert_eq!((allocate(&hip, 0), free(0), hip.live_allocations()), (0, 0, 1));
    assert_eq!(write(memory + 8, &7), 0);
    assert_eq!([write(memory + 9, &7), write(memory, null()), free(memory + 8)], [INVALID_VALUE; 3]);
    assert_eq!(hip!(hip, hipMemcpyDtoH(null_mut() => *mut u8, memory => u64, 1 => usize)), INVALID_VALUE);
    assert_eq!(hip!(hip, hipMalloc(null_mut() => *mut u64, 1 => usize)), INVALID_VALUE);
    assert_eq!([free(memory), free(memory), write(memory, &7)], [0, INVALID_VALUE, INVALID_VALUE]);
    assert_eq!(hip.live_allocations(), 0);
}

#[test]
fn the_plain_name_of_the_properties_keeps_the_old_layout() {
    let hip = StandIn::new("gfx1100");
    let query =
        |bytes: &mut [u8], device| hip!(hip, hipGetDeviceProperties(bytes.as_mut_ptr() => *mut u8, device => i32));
    let mut bytes = [0xff; 800];
    assert_eq!([query(&mut bytes, 1), query(&mut bytes, 0)], [INVALID_DEVICE, 0]);
    assert_eq!((&bytes[396..404], &bytes[791..793]), (&b"gfx1100\0"[..], &[0, 0xff][..]));
}

#[test]
fn gfx1250_drops_a_short_last_block_with_no_error() {
    for (target, blocks) in [("gfx1201", "[3, 2, 1]"), ("gfx1250", "[2, 1, 1]")] {
        let hip = StandIn::new(target);
        let function = function(&hip, load(&hip, &unmarked_code_object(target)).unwrap(), c"nothing").unwrap();
        let launch =
            Launch { function, grid: [150, 3, 1], block: [64, 2, 1], lds: 0, stream: 0, parameters: &[], extra: &[] };
        assert_eq!(launch.exactly_on(&hip, [0; 2], 0), 0);
        assert!(hip.last_launch().starts_with(&format!("nothing {blocks} ")), "{}", hip.last_launch());
    }
}
