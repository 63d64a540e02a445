"""Finding the points near a place."""

import math
from typing import Any

from .._dtypes import i32, u32
from .._errors import ArgumentError, CompileError
from .._front.atomics import atomic_add
from .._front.calls import static
from .._front.ranges import Nested, parallel
from .._host.algorithms import scan
from .._host.arrays import Array, empty, placed, zeros
from .._host.kernels import kernel
from .._values import functions as f
from .._values.matrix import Vector
from .._values.trace import in_place

# Each axis has at least this many cells, so that a search of one cell's reach meets none twice.
_LEAST_SIDE = 4
# Points are tested up to a mask at a time, in whole groups for the sake of vector code.
_MASK_BITS, _GROUP = 32, 8


@in_place
class HashGrid:
    """Points of 1 to 3 coordinates, sorted into cubes whose side is `cell_size`, for searches from kernels.

    Space has no bounds: cells that are far apart share an entry. Searches are fastest with a radius of `cell_size`.
    After `build`, `order` has the points' indices cell by cell, and going through them so keeps neighbours in the cache.
    """

    __module__ = "wavefit"

    def __init__(self, cell_size: float) -> None:
        if not 0 < cell_size < math.inf:
            raise ArgumentError(f"a cell's size must be a positive number, not {cell_size}")
        self.cell_size, self._axes = float(cell_size), 0
        self._kind: Any = None

    def build(self, points: Any) -> None:
        """Takes a copy of the points, of the shape `(n, d)`. It waits for nothing, and allocates only for a new shape."""
        own = placed(points)
        if own.ndim != 2 or not 1 <= own.shape[1] <= 3 or not own.dtype.is_float or len(own) >= 2**31:
            raise ArgumentError(f"points are floats in the shape (n, 1 to 3), not {own.dtype} in the shape {own.shape}")
        kind = own.shape, own.dtype, own.device
        if self._kind != kind:
            self._allocate(own)
            self._kind = kind
        own = Array(own, 1)
        _count(self, own)
        scan(self._starts, out=self._starts, exclusive=True)
        _place(self, own)

    def _allocate(self, points: Array) -> None:
        count, axes = points.shape
        # The CPU's loop becomes vector code as it is. A GPU's gains from having several points' loads under way.
        self._axes, self._unrolled = axes, 1 if points.device._has_host_memory else _GROUP // 2
        # About an entry for each point.
        self._side = max(2 ** round(math.log2(max(count, 1)) / axes), _LEAST_SIDE)
        self._starts = zeros(self._side**axes + 1, i32, points.device)
        self._ranks, self.order = (empty(count, i32, points.device) for _ in range(2))
        self._points = zeros((axes, count + _GROUP), points.dtype, points.device)

    def _cell(self, point: Any) -> Any:
        return i32(f.floor(point * (1 / self.cell_size)))

    def _entry(self, cell: Any) -> Any:
        entry = 0
        for coordinate in cell:
            entry = entry * self._side + (coordinate & self._side - 1)
        return entry

    def neighbours(self, point: Any, radius: Any = None) -> Any:
        """For a `for` in a kernel: the index of each point within `radius` of a place, in any order.

        A point that stands at the place is among them. The radius is by default `cell_size`.
        """
        return self._search(point, radius, lambda place: self.order[place])

    def neighbours_and_points(self, point: Any, radius: Any = None) -> Any:
        """As `neighbours`, but gives each index with its point as it was at `build`. That is faster than looking it up."""
        return self._search(point, radius, self._index_and_point)

    def candidates_and_points(self, point: Any, radius: Any = None) -> Any:
        """As `neighbours_and_points`, with some points from further away too, since it tests no distance.

        It is faster for a cheap term that is zero beyond the radius.
        """
        return self._search(point, radius, self._index_and_point, tests_distance=False)

    def _index_and_point(self, place: Any) -> Any:
        return self.order[place], self._point(place)

    def _point(self, place: Any) -> Any:
        return Vector([self._points[axis, place] for axis in range(self._axes)])

    def _search(self, point: Any, radius: Any, item: Any, tests_distance: bool = True) -> Any:
        centre = _checked(Vector(point), self._axes)
        reach, side = self.cell_size if radius is None else radius, self._side
        low = self._cell(centre - reach)
        counts = f.clamp(self._cell(centre + reach) - low + 1, 0, side)
        first = low[-1] & side - 1
        end = first + counts[-1]

        def cells_along(axis: int) -> Any:
            return lambda *_: range(low[axis], low[axis] + counts[axis])

        def span(outer: Any) -> Any:
            # The cells of a row follow each other in memory, but for where the row wraps.
            row, wraps = self._entry(outer[:-1]) * side, outer[-1] == 1
            start, stop = f.select(wraps, 0, first), f.select(wraps, end - side, min(end, side))
            return self._starts[row + start], self._starts[row + stop]

        def marks(*items: Any) -> Any:
            # A branch on each point's distance would often be mispredicted, or leave most of a wave idle.
            mask, count = u32(0), min(span(items[:-1])[1] - items[-1], _MASK_BITS)
            steps = (count + _GROUP - 1 & -_GROUP) if self._unrolled == 1 else count
            for step in range(0, steps, self._unrolled):
                bits = u32(0)
                for bit in static(range(self._unrolled)):
                    is_near = (self._point(items[-1] + step + bit) - centre).norm_squared() <= reach * reach
                    bits |= u32(is_near) << bit
                mask |= bits << u32(step)
            return mask & u32(2**_MASK_BITS - 1) >> u32(_MASK_BITS - count)

        def chunks(*outer: Any) -> Any:
            start, stop = span(outer)
            return range(start, stop, _MASK_BITS)

        levels = [cells_along(axis) for axis in range(len(centre) - 1)]
        levels.append(lambda *_: range(1 + (end > side)))
        if not tests_distance:
            return Nested([*levels, lambda *outer: range(*span(outer))], item)
        return Nested([*levels, chunks], lambda start, bit: item(start + bit), marks)


def _checked(place: Any, axes: int) -> Any:
    if not axes:
        raise CompileError("this grid has no points yet; call its `build` first")
    if place.shape != (axes,):
        raise CompileError(f"this grid's points have {axes} coordinates, and this place is {place.described}")
    return place


@kernel
def _count(grid: HashGrid, points: Any) -> None:
    grid._starts[:] = 0
    for i in parallel(len(points)):
        grid._ranks[i] = atomic_add(grid._starts[grid._entry(grid._cell(points[i]))], 1)


@kernel
def _place(grid: HashGrid, points: Any) -> None:
    for i in parallel(len(points)):
        place = grid._starts[grid._entry(grid._cell(points[i]))] + grid._ranks[i]
        grid.order[place], grid._points[:, place] = i, points[i]
