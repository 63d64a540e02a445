"""The exceptions, and how they point at the user's own line."""

import ast
from collections.abc import Sequence
from types import TracebackType
from typing import NamedTuple

from ._printing import formatted

# Characters of a line. A generated kernel may be all on one.
_MOST_SHOWN = 400


class Place(NamedTuple):
    """Some characters of a line. Lines and columns count from 1."""

    filename: str
    line: int
    column: int
    length: int
    text: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        start = max(len(self.text) - len(self.text.lstrip()), self.column - 1 - _MOST_SHOWN // 2)
        code, lead = self.text[start : start + _MOST_SHOWN].rstrip(), self.column - 1 - start
        return f"\n    {code}\n    {' ' * lead}{'^' * max(min(self.length, len(code) - lead), 1)}" if code else ""


class Error(Exception):
    """The base of Wavefit's exceptions. `filename` and `lineno` name the kernel's line, where there is one."""

    __module__ = "wavefit"

    def __init__(self, message: str, place: Place | None = None, callers: Sequence[Place] = ()) -> None:
        text = f"{place}: {message}{place.excerpt()}" if place else message
        super().__init__(text + "".join(f"\ncalled from {caller}{caller.excerpt()}" for caller in callers))
        self.message = message
        self.filename = place.filename if place else None
        self.lineno = place.line if place else None
        if place:
            self.__traceback__ = _traceback_at(place)


class CompileError(Error):
    """A kernel is not valid, or cannot be compiled."""

    __module__ = "wavefit"


class ArgumentError(Error, TypeError, ValueError):
    """An argument does not suit a kernel, an array or a device."""

    __module__ = "wavefit"


class KernelAssertionError(Error, AssertionError):
    """An `assert` or a `raise` stopped a kernel, or a checked index was out of bounds."""

    __module__ = "wavefit"


class DeviceError(Error, RuntimeError):
    """A device cannot be opened, or has failed."""

    __module__ = "wavefit"


def from_native(kind: str, message: str, place: tuple[str, int, int, int, str] | None) -> Error:
    """Called by the native module."""
    return globals()[kind](formatted(message), Place(*place) if place else None)


def _traceback_at(place: Place) -> TracebackType | None:
    """A frame at that line, so that tracebacks, notebooks and editors end in the kernel."""
    start, end = (len(place.text[: place.column - 1 + reach].encode()) for reach in (0, place.length))
    tree = ast.parse("raise LookupError")
    for node in ast.walk(tree):
        vars(node).update(lineno=place.line, end_lineno=place.line, col_offset=start, end_col_offset=end)
    try:
        exec(compile(tree, place.filename, "exec").replace(co_name="<kernel>"), {})  # noqa: S102
    except LookupError as raised:
        return raised.__traceback__ and raised.__traceback__.tb_next
    return None
