"""One launch on a tape."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ... import _errors, _native
from ..._memory.strided import Strided
from ..kernels import _PACKAGE
from . import memory
from .memory import Place


def caller() -> _errors.Place:
    """The innermost line outside the package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return _errors.Place(frame.f_code.co_filename, frame.f_lineno, 1, 0, "")


class Reversal(NamedTuple):
    kernel: _native.Launcher
    # Those whose adjoints it takes, and those whose contents it needs.
    places: list[Place]
    needed: list[Place]


class Launch:
    """A kernel or an algorithm with its arrays, which many steps may share. `arrays` has `None` for each number."""

    def __init__(self, name: str, arrays: Sequence[Place | None], written: Sequence[bool]) -> None:
        self.name, self.arrays = name, arrays
        self.places = [own for own in arrays if own]
        self.written = [own for own, is_written in zip(arrays, written, strict=True) if own and is_written]
        self.has_twin = False

    def reversal(self, varied: tuple[Place, ...]) -> Reversal | None:
        """`None` if it has no derivative."""
        return None

    @functools.cached_property
    def needed(self) -> list[Place]:
        """The places whose contents a gradient may need, whatever its sources."""
        varied = tuple(own for own in self.places if own.may_hold_floats)
        try:
            reversal = self.reversal(varied) if any(own.may_hold_floats for own in self.written) else None
        except _errors.Error:
            # With fewer sources it may yet have a derivative.
            return self.places
        return reversal.needed if reversal else []


class KernelLaunch(Launch):
    def __init__(self, kernel: _native.Launcher, arrays: Sequence[Place | None]) -> None:
        super().__init__(kernel.name, arrays, kernel.written)
        twin = kernel.twin
        # What the way back runs and reverses.
        self.kernel, self.has_twin = twin or kernel, twin is not None
        self._reversals: dict[tuple[Place, ...], Reversal] = {}

    def reversal(self, varied: tuple[Place, ...]) -> Reversal:
        if varied not in self._reversals:
            constants = [at for at, own in enumerate(self.arrays) if own not in varied]
            kernel, numbers = self.kernel.reverse(constants, memory.are_apart(self.places, {*self.written, *varied}))
            places, needed = ([own for at in part if (own := self.arrays[at])] for part in numbers)
            self._reversals[varied] = Reversal(kernel, places, needed)
        return self._reversals[varied]


class Step:
    """`run` makes it again, with `values` as its arguments."""

    def __init__(self, launch: Launch, run: Callable[[_native.Stream, list[Any]], Any], given: Sequence[Any]) -> None:
        self.launch, self._run, self.at = launch, run, caller()
        self.name, self.places, self.written = launch.name, launch.places, launch.written
        self.values = [place.array if place else own for place, own in zip(launch.arrays, given, strict=True)]
        self.is_paused = False
        # What it wrote, if another run might write something else.
        self.outputs: list[Strided] | None = None

    def run_again(self, stream: _native.Stream) -> None:
        if self.outputs is None:
            self._run(stream, self.values)
            return
        for output, place in zip(self.outputs, self.written, strict=True):
            memory.copy(output, place.array)
