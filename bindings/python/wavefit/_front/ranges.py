"""What a `for` can go through that is no sequence: a parallel range, and loops within loops."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import CompileError
from .._values.matrix import Matrix
from .._values.records import Records
from .._values.scalar import Scalar, describe, is_integer, known
from .._values.trace import active
from .._values.views import View
from . import sequences
from .sequences import Range


class Nested:
    """Loops within loops, which a `for` goes through as one.

    Each level gives its sequence from the items of those around it, and `item` takes the last level's. With `marks`, which
    gives a mask from them all, there is an iteration for each bit that is set, and `item` takes that bit's place too.
    """

    described = "a search"

    def __init__(
        self, levels: Sequence[Callable[..., Any]], item: Callable[..., Any], marks: Callable[..., Any] | None = None
    ) -> None:
        self.levels, self.marks, self.item = levels, marks, item

    def __iter__(self) -> Iterator[Any]:
        raise CompileError(
            "this must stand directly after the `in` of a `for`, in a statement or in a `sum` or its like"
        )


@dataclass
class ParallelRange:
    """What `wf.parallel` gives."""

    axes: list[Any]
    block: tuple[Any, ...]
    grid: Any
    described = "a parallel range"

    def __iter__(self) -> Iterator[Any]:
        raise CompileError("`wf.parallel(...)` must stand directly after the `in` of a `for` statement in a kernel")


def parallel(*extents: Any, block: Any = None, grid: Any = None) -> Any:
    """The range of a parallel loop: an extent or a `range` for each axis, or one shape. The last axis varies fastest.

    `block` fixes the threads of a block, for the last axis or for each. `grid` caps the number of blocks.
    Outside a kernel, it gives the indices in order.
    """
    if len(extents) == 1 and isinstance(extents[0], (tuple, list, Matrix, View, Records)):
        extents = extents[0].shape if isinstance(extents[0], (View, Records)) else tuple(extents[0])
    axes = [_axis(extent) for extent in extents]
    threads = tuple(map(known, block if isinstance(block, (tuple, list)) else () if block is None else (block,)))
    if not axes:
        raise CompileError("`wf.parallel` needs at least one axis")
    # The compiler knows whether a run-time number follows from `wave_size()`.
    are_counts = all(is_integer(own) and (not own.is_weak if isinstance(own, Scalar) else own > 0) for own in threads)
    if not are_counts or len(threads) not in (0, 1, len(axes)):
        raise CompileError("`block` must be a positive constant, or a tuple of one for each axis")
    if grid is not None and not is_integer(grid):
        raise CompileError(f"`grid` must be an integer, not {describe(grid)}")
    if active.trace is None:
        return axes[0] if len(axes) == 1 else itertools.product(*axes)
    return ParallelRange(axes, threads, grid)


def _axis(extent: Any) -> Any:
    if isinstance(extent, (range, Range)):
        return extent
    return sequences.make_range(*extent) if isinstance(extent, tuple) else sequences.make_range(extent)
