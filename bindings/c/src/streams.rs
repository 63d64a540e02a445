//! Streams, events and graphs.

use std::ffi::{c_int, c_void};
use std::ptr;

use wavefit::{Array, Event, Graph, PinnedArray, Stream};

use crate::devices::{DeviceHandle, device};
use crate::pointers::{NewHandle, Out, given};
use crate::status::{Status, guard};

/// Defines functions that call a method of their first handle with the others.
macro_rules! calls {
    ($($name:ident => $method:ident($this:ident: $own:ty $(, $other:ident: $type:ty)*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($this: Option<&$own> $(, $other: Option<&$type>)*) -> Status {
            guard(|| Ok(given($this, stringify!($this))?.$method($(given($other, stringify!($other))?),*)?))
        }
    )*};
}

calls! {
    wavefit_stream_synchronize => synchronize(stream: Stream);
    wavefit_stream_upload => upload(stream: Stream, to: Array, from: PinnedArray);
    wavefit_stream_download => download(stream: Stream, to: PinnedArray, from: Array);
    wavefit_stream_copy => copy(stream: Stream, to: Array, from: Array);
    wavefit_stream_zero => zero(stream: Stream, array: Array);
    wavefit_stream_wait => wait(stream: Stream, event: Event);
    wavefit_stream_begin_capture => begin_capture(stream: Stream);
    wavefit_event_synchronize => synchronize(event: Event);
    wavefit_graph_launch => launch(graph: Graph, stream: Stream);
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_create(handle: Option<&DeviceHandle>, stream: NewHandle<'_, Stream>) -> Status {
    stream.make(|| Ok(device(handle)?.create_stream()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_borrow(
    handle: Option<&DeviceHandle>,
    raw: *mut c_void,
    stream: NewHandle<'_, Stream>,
) -> Status {
    // SAFETY: the header asks the caller for the same promise.
    stream.make(|| Ok(unsafe { device(handle)?.borrow_stream(raw.expose_provenance()) }?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_raw(stream: Option<&Stream>) -> *mut c_void {
    ptr::with_exposed_provenance_mut(stream.map_or(0, Stream::raw))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_is_done(stream: Option<&Stream>, done: Out<'_, c_int>) -> Status {
    done.set(|| Ok(given(stream, "stream")?.is_done()?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_record(stream: Option<&Stream>, event: NewHandle<'_, Event>) -> Status {
    event.make(|| Ok(given(stream, "stream")?.record()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_stream_end_capture(stream: Option<&Stream>, graph: NewHandle<'_, Graph>) -> Status {
    graph.make(|| Ok(given(stream, "stream")?.end_capture()?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_event_is_done(event: Option<&Event>, done: Out<'_, c_int>) -> Status {
    done.set(|| Ok(given(event, "event")?.is_done()?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_event_seconds(start: Option<&Event>, end: Option<&Event>, seconds: Out<'_, f64>) -> Status {
    seconds.set(|| Ok(given(end, "end")?.elapsed_since(given(start, "start")?)?.as_secs_f64()))
}
