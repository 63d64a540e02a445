//! The entry points that HIP and CUDA have alike.

use std::ffi::{CStr, c_char, c_int, c_uint};

use wavefit_runtime::queues::Transfer;

use super::{cuda, enter, give, not_null};
use crate::state::State;
use crate::status::{Result, Status};

/// Defines each function under both its names. CUDA's needs a current context.
macro_rules! both {
    ($($hip:ident | $cuda:ident($state:ident $(, $parameter:ident: $ty:ty)*) => $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $hip($($parameter: $ty),*) -> Status {
            enter(stringify!($hip), |$state| $body)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $cuda($($parameter: $ty),*) -> Status {
            cuda::in_context(stringify!($cuda), |$state| $body)
        }
    )*};
}

type Out<'a, T> = Option<&'a mut T>;

both! {
    hipDeviceSynchronize | cuCtxSynchronize(state) => state.synchronize();
    hipMalloc | cuMemAlloc_v2(state, out: Out<u64>, bytes: usize) => give(out, || state.allocate(bytes));
    hipHostMalloc | cuMemHostAlloc(state, out: Out<usize>, bytes: usize, flags: c_uint) =>
        Status::InvalidValue.unless(flags <= 1, "unknown flags").and_then(|()| give(out, || state.allocate_pinned(bytes)));
    hipHostFree | cuMemFreeHost(state, address: usize) => state.free_pinned(address);

    hipMemcpyHtoD | cuMemcpyHtoD_v2(state, to: u64, from: usize, bytes: usize) =>
        copy(state, None, from, bytes, Transfer::Upload { to, from, bytes });
    hipMemcpyDtoH | cuMemcpyDtoH_v2(state, to: usize, from: u64, bytes: usize) =>
        copy(state, None, to, bytes, Transfer::Download { to, from, bytes });
    hipMemcpyHtoDAsync | cuMemcpyHtoDAsync_v2(state, to: u64, from: usize, bytes: usize, stream: usize) =>
        copy(state, Some(stream), from, bytes, Transfer::Upload { to, from, bytes });
    hipMemcpyDtoHAsync | cuMemcpyDtoHAsync_v2(state, to: usize, from: u64, bytes: usize, stream: usize) =>
        copy(state, Some(stream), to, bytes, Transfer::Download { to, from, bytes });
    hipMemcpyDtoDAsync | cuMemcpyDtoDAsync_v2(state, to: u64, from: u64, bytes: usize, stream: usize) =>
        copy(state, Some(stream), from as usize, bytes, Transfer::Copy { to, from, bytes });
    hipMemsetAsync | cuMemsetD8Async(state, to: u64, value: u8, bytes: usize, stream: usize) =>
        Status::InvalidValue.unless(value == 0, "the stand-in fills only with zeros")
            .and_then(|()| copy(state, Some(stream), to as usize, bytes, Transfer::Zero { to, bytes }));

    hipModuleUnload | cuModuleUnload(state, module: usize) => state.unload(module);
    hipModuleGetFunction | cuModuleGetFunction(state, out: Out<usize>, module: usize, name: *const c_char) =>
        give(out, || function(state, module, name));
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor | cuOccupancyMaxActiveBlocksPerMultiprocessor(
        state, out: Out<c_int>, function: usize, threads: c_int, _dynamic_bytes: usize
    ) => give(out, || state.check_function(function).map(|()| 1536 / threads.max(1)));

    hipStreamCreateWithFlags | cuStreamCreate(state, out: Out<usize>, flags: c_uint) =>
        give(out, || state.create_stream(flags));
    hipStreamDestroy | cuStreamDestroy_v2(state, stream: usize) => state.destroy_stream(stream);
    hipStreamSynchronize | cuStreamSynchronize(state, stream: usize) => state.synchronize_stream(stream);
    hipStreamQuery | cuStreamQuery(state, stream: usize) => state.query_stream(stream);
    hipStreamWaitEvent | cuStreamWaitEvent(state, stream: usize, event: usize, flags: c_uint) =>
        no_flags(flags.into()).and_then(|()| state.wait(stream, event));

    hipEventCreateWithFlags | cuEventCreate(state, out: Out<usize>, flags: c_uint) =>
        give(out, || no_flags(flags.into()).map(|()| state.create_event()));
    hipEventDestroy | cuEventDestroy_v2(state, event: usize) => state.destroy_event(event);
    hipEventRecord | cuEventRecord(state, event: usize, stream: usize) => state.record(event, stream);
    hipEventSynchronize | cuEventSynchronize(state, event: usize) => state.synchronize_event(event);
    hipEventQuery | cuEventQuery(state, event: usize) => state.query_event(event);
    hipEventElapsedTime | cuEventElapsedTime(state, out: Out<f32>, start: usize, end: usize) =>
        give(out, || state.elapsed(start, end));

    hipStreamIsCapturing | cuStreamIsCapturing(state, stream: usize, out: Out<c_int>) =>
        give(out, || state.is_capturing(stream).map(c_int::from));
    hipStreamBeginCapture | cuStreamBeginCapture_v2(state, stream: usize, mode: c_uint) =>
        Status::InvalidValue.unless(mode <= 2, "there is no such mode").and_then(|()| state.begin_capture(stream));
    hipStreamEndCapture | cuStreamEndCapture(state, stream: usize, out: Out<usize>) =>
        give(out, || state.end_capture(stream));
    hipGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(state, out: Out<usize>, template: usize, flags: u64) =>
        give(out, || no_flags(flags).and_then(|()| state.instantiate(template)));
    hipGraphDestroy | cuGraphDestroy(state, graph: usize) => state.destroy_graph(graph, false);
    hipGraphLaunch | cuGraphLaunch(state, graph: usize, stream: usize) => state.launch_graph(graph, stream);
    hipGraphExecDestroy | cuGraphExecDestroy(state, graph: usize) => state.destroy_graph(graph, true);
}

fn no_flags(flags: u64) -> Result {
    Status::InvalidValue.unless(flags == 0, "the stand-in knows no flags here")
}

/// With no stream it is a synchronous copy.
fn copy(state: &mut State, stream: Option<usize>, pointer: usize, bytes: usize, transfer: Transfer) -> Result {
    if bytes == 0 {
        return Ok(());
    }
    Status::InvalidValue.unless(pointer != 0, "a pointer is null")?;
    // SAFETY: the caller of the entry point gives this many bytes.
    unsafe { state.transfer(stream.unwrap_or(0), transfer, stream.is_some()) }
}

/// Each side is an address and a pitch.
pub(super) fn upload_rows(
    state: &mut State,
    to: (u64, usize),
    from: (usize, usize),
    bytes: usize,
    rows: usize,
) -> Result {
    Status::InvalidValue
        .unless([to.1, from.1].iter().all(|pitch| (bytes..1 << 31).contains(pitch)), "a pitch is wrong")?;
    (0..rows).try_for_each(|row| {
        let (to, from) = (to.0 + (row * to.1) as u64, from.0 + row * from.1);
        copy(state, None, from, bytes, Transfer::Upload { to, from, bytes })
    })
}

fn function(state: &mut State, module: usize, name: *const c_char) -> Result<usize> {
    not_null(name)?;
    // SAFETY: the caller of the entry point gives a C string.
    state.function(module, &unsafe { CStr::from_ptr(name) }.to_string_lossy())
}
