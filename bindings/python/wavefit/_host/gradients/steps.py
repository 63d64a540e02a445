"""One launch on a tape."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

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


class Step:
    """`arguments` has a place for each array. Without a `kernel`, the step has no derivative."""

    def __init__(
        self,
        name: str,
        run: Callable[[_native.Stream, list[Any]], Any],
        arguments: Sequence[Any],
        written: Sequence[bool],
        kernel: _native.Launcher | None = None,
    ) -> None:
        self.name, self._run, self.arguments, self.kernel, self.at = name, run, arguments, kernel, caller()
        self.places = [own for own in arguments if isinstance(own, Place)]
        self.written = [own for own, is_written in zip(arguments, written, strict=True) if is_written]
        self.is_paused = False
        # What it wrote, if another run might write something else.
        self.outputs: list[Strided] | None = None

    def values(self) -> list[Any]:
        return [own.array if isinstance(own, Place) else own for own in self.arguments]

    def run_again(self, stream: _native.Stream) -> None:
        if self.outputs is None:
            self._run(stream, self.values())
            return
        for output, place in zip(self.outputs, self.written, strict=True):
            memory.copy(output, place.array)
