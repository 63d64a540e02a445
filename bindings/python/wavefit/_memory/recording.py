"""Tells the tape that is recording, if there is one, what is done to arrays."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from .. import _native


class Recorder(Protocol):
    """But for `note_read`, each does the work that it is told of."""

    def launch(self, kernel: _native.Launcher, device: str, arguments: Sequence[Any]) -> list[Any]: ...
    def copy(self, source: Any, to: Any) -> None: ...
    def algorithm(self, name: str, run: Callable[..., None], arguments: Sequence[Any]) -> None: ...
    def note_read(self, array: Any) -> None: ...


recorder: ContextVar[Recorder | None] = ContextVar("wavefit_recorder", default=None)


def is_idle() -> bool:
    return recorder.get() is None


def launch(program: _native.Program, device: str, arguments: Sequence[Any]) -> list[Any] | None:
    """Called by the native module. `None` leaves the launch to that."""
    own = recorder.get()
    return own.launch(_native.Launcher(program), device, arguments) if own else None


def note_read(array: Any) -> None:
    """Its elements go to the host, or to another library."""
    if own := recorder.get():
        own.note_read(array)
