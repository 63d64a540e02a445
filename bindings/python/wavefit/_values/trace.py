"""The calls of the builder that a kernel has become so far.

They are kept as a tree of lists, and handed to the builder at the end. So a loop can be read again once the types
that it carries are known, and assignments can be put at the end of a branch that has long been closed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

from .._dtypes import DType
from .._errors import CompileError, Place

# A call is (name, place, results, operands, detail), with values as numbers. A block holds calls and blocks.
Call = tuple[str, Place, Sequence[int], Sequence[int], Any]
Block = list[Any]

# Far more than LLVM compiles in an hour. It stops an unrolling that has run away.
_MOST_VALUES = 2_000_000
# The numbers below this are those of what the host passes, which is in scope wherever it is first needed.
_INPUTS = 1 << 20

# A call that gives whether this is the kernel's twin, which a gradient takes in its place.
IS_TWIN = "is_twin"

Marked = TypeVar("Marked")


def in_place(marked: Marked) -> Marked:
    """Has a function of Wavefit's, or each method of a class, read as a user's is. Others run when they are called."""
    members = vars(marked).values() if isinstance(marked, type) else ()
    for own in (marked, *(getattr(member, "fget", getattr(member, "__func__", member)) for member in members)):
        if own is marked or isinstance(own, FunctionType) and own.__code__.co_filename != "<string>":
            own._wavefit_in_place = True  # type: ignore[union-attr]
    return marked


class _Active(threading.local):
    trace: "Trace | None" = None


active = _Active()


class Trace:
    """One kernel while it is being read."""

    # These belong to the reader, which is built on this layer: its `Inputs`, its `Aliases`, and its way to call.
    inputs: Any
    aliases: Any
    call: Callable[..., Any]

    def __init__(self, place: Place, default_float: DType, checked: bool) -> None:
        self.place, self.default_float, self.checked = place, default_float, checked
        # The text of each file that a place names.
        self.files: dict[str, str] = {}
        self.callers: list[Place] = []
        self.block: Block = []
        self.start = self.gap()
        self.count, self._input_count = _INPUTS, 0
        # How many branches and loops of the running kernel are open.
        self.depth = 0
        # The open parallel loop, and all so far by their labels.
        self.parallel: Any = None
        self.parallel_loops: dict[int, Any] = {}
        # The copies that short loops around this place have made of it.
        self.copies = 1
        # The lengths that slices have when they are used as vectors, by the numbers of their clipped lengths.
        self.stated_lengths: dict[int, int] = {}
        self.in_static = False
        self.frames: list[Any] = []
        self.exits: list[Any] = []
        # The name that is about to be assigned, for an array that is declared meanwhile.
        self.naming = ""
        # Each is told of every number that is written, while the right side of its `+=` is read.
        self.write_watchers: list[Callable[[Any], None]] = []
        # Checks of values, by their numbers, that are dropped if nothing uses those.
        self.checks_if_used: dict[int, Block] = {}
        # The arguments that the call under way has changed in place: the new version of each, by its old one's id.
        self.changed_arguments: dict[int, Any] = {}
        # The structs that have been read from arrays, by their ids.
        self.elements: dict[int, Any] = {}
        self.warnings: dict[Place, str] = {}
        # The place and the end of each loop that one thread runs.
        self.serial_loops: list[tuple[Place, Any]] = []

    def is_certain(self) -> bool:
        """Whether no run-time condition, but that of the parallel loop, stands between the launch and this place."""
        return self.depth == (self.parallel is not None) and not any(own.edges for own in self.exits)

    def number(self) -> int:
        self.count += 1
        if self.count > _INPUTS + _MOST_VALUES:
            raise CompileError(f"the kernel has grown past {_MOST_VALUES:,} operations; unroll less")
        return self.count - 1

    def input_number(self) -> int:
        self._input_count += 1
        return self._input_count

    def emit(self, name: str, operands: Sequence[int] = (), results: Sequence[int] = (), detail: Any = None) -> None:
        self.block.append((name, self.place, results, operands, detail))

    def define(self, name: str, operands: Sequence[int] = (), detail: Any = None) -> int:
        result = self.number()
        self.emit(name, operands, (result,), detail)
        return result

    def gap(self) -> Block:
        """An empty block here, to be filled later."""
        self.block.append([])
        return self.block[-1]

    def finish(self) -> list[Call]:
        """All its calls, in order."""
        used = {number for call in flatten(self.block) for number in call[3]} if self.checks_if_used else set()
        for number in self.checks_if_used.keys() - used:
            self.checks_if_used[number].clear()
        return flatten(self.block)

    @contextmanager
    def into(self, block: Block, deeper: bool = False) -> Iterator[Block]:
        before = self.block, self.depth
        self.block, self.depth = block, self.depth + deeper
        yield block
        self.block, self.depth = before


@contextmanager
def tracing(trace: Trace) -> Iterator[Trace]:
    outer, active.trace = active.trace, trace
    try:
        yield trace
    finally:
        active.trace = outer


def current(what: str = "a kernel's value") -> Trace:
    if active.trace is None:
        raise CompileError(f"{what} can be used only inside a kernel")
    return active.trace


def flatten(block: Block) -> list[Call]:
    calls, open_blocks = [], [iter(block)]
    while open_blocks:
        for item in open_blocks[-1]:
            if isinstance(item, list):
                open_blocks.append(iter(item))
                break
            calls.append(item)
        else:
            open_blocks.pop()
    return calls
