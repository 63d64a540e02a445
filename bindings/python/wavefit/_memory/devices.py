"""Devices, streams and graphs, and which of them is current."""

import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from typing import Any

from .. import _native
from .._errors import ArgumentError, DeviceError
from .._native import Event
from . import recording

# The stream that the innermost `with` has chosen, and how to undo each `with`.
chosen: ContextVar[_native.Stream | None] = ContextVar("wavefit_stream", default=None)
_undo: ContextVar[tuple[Token[_native.Stream | None], ...]] = ContextVar("wavefit_undo", default=())

_opening = threading.RLock()
_opened: dict[str, "Device"] = {}
_DEFAULT = "the default"


def _after_fork_in_child() -> None:
    global _opening
    _opening = threading.RLock()
    _native.after_fork_in_child()


os.register_at_fork(
    before=_native.before_fork, after_in_parent=_native.after_fork_in_parent, after_in_child=_after_fork_in_child
)


class _Chosen:
    """What a `with` can make current."""

    _native: _native.Stream

    def _enter(self) -> None:
        _undo.set((*_undo.get(), chosen.set(self._native)))

    def __exit__(self, *_: object) -> None:
        *outer, token = _undo.get()
        _undo.set(tuple(outer))
        chosen.reset(token)


class Device(_Chosen):
    """A GPU, the CPU or an emulator, from `wf.device`. In a `with`, it is where kernels run and arrays are made."""

    def __init__(self, native: _native.Stream) -> None:
        facts = native.device_facts()
        self._native = native
        self.id: str = native.device_id
        self.name: str = facts["name"]
        self.target: str = facts["target"]
        self.memory_bytes: int = facts["memory_bytes"]
        self._has_host_memory: bool = facts["host_memory"]
        # Where the work given to other libraries' streams ends. Unlike ours, those do not wait for the default stream.
        self._elsewhere: dict[int, Event] = {}

    def __repr__(self) -> str:
        return f"<wavefit.Device {self.id}: {self.name}>"

    def __reduce__(self) -> Any:
        return device, (self.id,)

    def __enter__(self) -> "Device":  # noqa: PYI034  Python 3.10 has no `Self`.
        self._enter()
        return self

    def synchronize(self) -> None:
        """Waits for all its work, and raises what has failed."""
        self._native.synchronize_device()

    def release_temporaries(self) -> None:
        """Frees the memory that it keeps for the next tape, and for kernels' own arrays. A full device does so itself."""
        self._native.release_temporaries()

    def stream(self, other: Any = None) -> "Stream":
        """A new stream; or another library's, given as PyTorch's or CuPy's object or as a raw handle."""
        if other is None:
            return Stream(self, self._native.create(), None)
        if hasattr(other, "__cuda_stream__"):
            handle = other.__cuda_stream__()[1]
        else:
            handle = getattr(other, "cuda_stream", getattr(other, "ptr", other))
        if not isinstance(handle, int) or handle < 0:
            raise ArgumentError(f"{other!r} is neither a stream of PyTorch's or CuPy's nor a handle")
        return Stream(self, self._native.borrow(handle), other)

    def _current_stream(self) -> _native.Stream:
        stream = chosen.get()
        return stream if stream is not None and stream.device_id == self.id else self._native

    def _events_so_far(self) -> list[Event]:
        """Events that follow all the work that this thread can have given it."""
        return [self._current_stream().record(), *self._elsewhere.values()]


class Stream(_Chosen):
    """A queue of a device's work, from `Device.stream`. In a `with`, kernels are launched on it."""

    def __init__(self, owner: Device, native: _native.Stream, foreign: Any) -> None:
        self.device, self._native, self._foreign = owner, native, foreign

    def __repr__(self) -> str:
        return f"<wavefit.Stream {self.handle:#x} of {self.device.id}>"

    def __enter__(self) -> "Stream":  # noqa: PYI034
        self._enter()
        return self

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._foreign is not None and self.handle and not _is_capturing(self._foreign):
            self.device._elsewhere[self.handle] = self.record()

    @property
    def handle(self) -> int:
        """Its `hipStream_t` or `CUstream`."""
        return self._native.raw

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        """Waits for its work."""
        self._native.synchronize()

    def record(self) -> Event:
        """An event that happens when the work given so far has ended."""
        return self._native.record()

    def wait(self, event: Event) -> None:
        """Holds its later work back until an event."""
        self._native.wait(event)


def _is_capturing(stream: Any) -> bool:
    """Whether another library is making a graph of its stream, whose events then mean nothing outside it."""
    if hasattr(stream, "is_capturing"):
        return bool(stream.is_capturing())
    torch = sys.modules.get("torch")
    return bool(torch and hasattr(stream, "cuda_stream") and torch.cuda.is_current_stream_capturing())


class Graph:
    """The launches of a `with wf.capture()`. Calling it replays them."""

    def __init__(self, owner: Device) -> None:
        self.device = owner
        self._native: _native.Graph | None = None

    def __call__(self) -> None:
        if self._native is None:
            raise DeviceError("a graph can be replayed only after its `with` has ended without an error")
        if recording.recorder.get():
            raise ArgumentError("a tape cannot see into a graph; call its kernels themselves")
        self._native.launch(self.device._current_stream())


@contextmanager
def capture() -> Iterator[Graph]:
    """Records the launches in the `with` on the current device, without running them. Their numbers are fixed."""
    graph = Graph(device())
    with graph.device.stream() as stream:
        stream._native.begin_capture()
        try:
            yield graph
        finally:
            recorded = stream._native.end_capture()
    graph._native = recorded


class Profile:
    """The launches of a `with wf.profile()`, once that has ended. It shows as a table."""

    def __init__(self) -> None:
        self._table = "The profile is still being taken."
        self.chrome_trace = ""

    def __repr__(self) -> str:
        return self._table


@contextmanager
def profile() -> Iterator[Profile]:
    """Times each task that the current device runs in the `with`."""
    taken, native = Profile(), device()._native
    native.start_profile()
    try:
        yield taken
    finally:
        taken._table, taken.chrome_trace = native.finish_profile()


def device(name: "str | Device | None" = None) -> Device:
    """The device `auto`, `hip[:N]`, `cuda[:N]`, `cpu` or `emu[:TARGET]`; without a name, the current one."""
    if isinstance(name, Device):
        return name
    if name is None:
        stream = chosen.get()
        if stream is not None:
            return _opened[stream.device_id]
        return _opened.get(_DEFAULT) or set_default_device(os.environ.get("WAVEFIT_DEVICE") or "auto")
    if not isinstance(name, str):
        raise ArgumentError(f"a device is named by a string such as 'cpu' or 'hip:0', not {name!r}")
    with _opening:
        if name not in _opened:
            native = _native.Stream.open(name)
            if reason := native.device_facts()["passed_over"]:
                warnings.warn(f"no AMD GPU can be used: {reason}", RuntimeWarning, stacklevel=2)
            _opened[name] = _opened.setdefault(native.device_id, Device(native))
        return _opened[name]


def set_default_device(name: str | Device) -> Device:
    """Makes a device the current one outside any `with`, in all threads."""
    with _opening:
        _opened[_DEFAULT] = device(name)
        _native.set_default_stream(_opened[_DEFAULT]._native)
        return _opened[_DEFAULT]


def devices() -> list[Device]:
    """Every device that there is, in the order in which `auto` tries them."""
    return [device(name) for name in _native.device_names()]


def synchronize() -> None:
    """Waits for all the work of the current device."""
    device().synchronize()
