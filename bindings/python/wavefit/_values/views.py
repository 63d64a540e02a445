"""Arrays inside a kernel, and their rows and slices."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._dtypes import DType, i64
from .._errors import CompileError
from . import functions
from .matrix import COMPONENTS, Matrix, build, operand, with_shape
from .scalar import Scalar, coerce, convert, describe, is_integer, is_number, known, polynomial, select
from .trace import current

# A larger piece of an array is better left in memory, and looped over.
MOST_UNROLLED = 256
# No array has more elements along an axis than memory has bytes.
SIZE_BITS = 48


class Storage:
    """An array of the IR. Its `space` is `global`, `shared` or `private`."""

    def __init__(self, name: str, dtype: DType, dims: tuple[Any, ...], space: str, number: int) -> None:
        self.name, self.dtype, self.dims, self.space, self.number = name, dtype, dims, space, number
        self.is_written = False
        # The arrays that it may be, where that is chosen at run time.
        self.sources: tuple[Storage, ...] = (self,)

    @property
    def described(self) -> str:
        return f"the array `{self.name}` of {self.dtype}"

    def view(self, element_rank: int = 0) -> "View":
        return View(self, tuple(Axis(0, 1, length) for length in self.dims), element_rank)

    def view_as_made(self, element_shape: tuple[int, ...]) -> "View":
        """With the elements that the host's array was made with, if they fit in registers, and with its shape."""
        fits = len(element_shape) < len(self.dims) and math.prod(element_shape) <= MOST_UNROLLED
        return View(self, self.view().axes, len(element_shape) * fits, shows_all_axes=True)


class Choice(NamedTuple):
    """The type of an array that is one of several, by the path that the kernel has taken."""

    sources: tuple[Storage, ...]

    @classmethod
    def of(cls, arrays: Sequence[Storage]) -> "Choice | None":
        """Unless they differ in kind."""
        sources = sorted({source for own in arrays for source in own.sources}, key=lambda own: own.number)
        is_alike = len({(own.dtype, len(own.dims), own.space) for own in sources}) == 1
        return cls(tuple(sources)) if is_alike else None

    def make(self, name: str, *operands: int) -> Storage:
        """By an operation of the IR."""
        trace, first = current(), self.sources[0]
        number = trace.define(name, operands)
        dims = (Scalar(trace.define("length", (number,), axis), i64, SIZE_BITS) for axis in range(len(first.dims)))
        chosen = Storage(" or ".join(own.name for own in self.sources), first.dtype, tuple(dims), first.space, number)
        chosen.sources = self.sources
        trace.inputs.choices.append(self)
        return chosen


class Axis(NamedTuple):
    """The indices that a view has of one axis. With no length, it is the one index `start`."""

    start: Any
    step: Any
    length: Any

    def at(self, index: Any) -> Any:
        scaled = index if isinstance(self.step, int) and self.step == 1 else index * self.step
        return scaled if isinstance(self.start, int) and self.start == 0 else self.start + scaled


def range_length(start: Any, stop: Any, step: Any) -> Any:
    """`len(range(start, stop, step))`."""
    if not isinstance(step, Scalar) and step == 0:
        raise CompileError("a step must not be zero")
    start, stop, step = (convert(value, i64) if isinstance(value, Scalar) else value for value in (start, stop, step))
    span = select(step > 0, stop - start, start - stop)
    return functions.maximum((span + (abs(step) - 1)) // abs(step), 0)


class View:
    """Some of an array's elements. The last `element_rank` of its axes make up vectors or matrices.

    Its `shape` leaves those out where an annotation has named them, and else is what the host sees.
    """

    def __init__(
        self, storage: Storage, axes: tuple[Axis, ...], element_rank: int, shows_all_axes: bool = False
    ) -> None:
        self.storage, self.axes, self.element_rank, self.shows_all_axes = storage, axes, element_rank, shows_all_axes

    @property
    def described(self) -> str:
        whole = len(self.lengths) == len(self.axes)
        return f"the array `{self.storage.name}`" if whole else f"a part of the array `{self.storage.name}`"

    @property
    def lengths(self) -> tuple[Any, ...]:
        return tuple(axis.length for axis in self.axes if axis.length is not None)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.lengths[: self.ndim]

    @property
    def ndim(self) -> int:
        return len(self.lengths) if self.shows_all_axes else self.outer_rank

    @property
    def outer_rank(self) -> int:
        """How many indices it takes to reach an element."""
        return len(self.lengths) - self.element_rank

    @property
    def size(self) -> Any:
        return math.prod(self.shape[1:], start=self.shape[0]) if self.shape else 1

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    def __bool__(self) -> bool:
        raise CompileError(f"{self.described} has no truth value; test an element")

    def __iter__(self) -> Iterator[Any]:
        (length,) = self._require_small(self.shape[:1])
        return (self.part(index).read() for index in range(length))

    def part(self, index: Any) -> "View":
        """The view that a subscript names. Nothing is read."""
        # Taichi's name for the element of an array of rank 0.
        given = index if isinstance(index, tuple) else () if index is None and not self.outer_rank else (index,)
        indices = [entry for item in given for entry in (item if isinstance(item, (Matrix, tuple)) else (item,))]
        if any(item is Ellipsis for item in indices):
            place = [item is Ellipsis for item in indices].index(True)
            indices[place : place + 1] = [slice(None)] * (self.ndim + 1 - len(indices))
        rank = len(self.lengths)
        if len(indices) > rank:
            raise CompileError(
                f"{self.described} takes {rank} {'index' if rank == 1 else 'indices'}, not {len(indices)}"
            )
        axes = list(self.axes)
        free = [place for place, axis in enumerate(axes) if axis.length is not None]
        for place, item in zip(free, indices, strict=False):
            axes[place] = _sliced(axes[place], item) if isinstance(item, slice) else self._fixed(axes[place], item)
        element_rank = sum(axes[place].length is not None for place in free[self.outer_rank :])
        return View(self.storage, tuple(axes), element_rank, self.shows_all_axes)

    def is_short(self) -> bool:
        """Whether it can be taken as a whole, in registers."""
        lengths = self._stated_lengths()
        return not any(isinstance(own, Scalar) for own in lengths) and math.prod(lengths) <= MOST_UNROLLED

    def is_beside(self, other: "View") -> bool:
        """Whether two views of one memory differ only in their fixed indices, and so are the same or apart."""
        return all(
            a.length is b.length is None or all(map(_is_equal, a[:2], b[:2])) and None not in (a.length, b.length)
            for a, b in zip(self.axes, other.axes, strict=True)
        )

    def _stated_lengths(self) -> tuple[Any, ...]:
        return tuple(current().stated_lengths.get(getattr(own, "number", -1), known(own)) for own in self.lengths)

    def of_elements(self, shape: tuple[int, ...]) -> "View":
        """Itself, with its last axes taken as vectors or matrices of this shape."""
        lengths = self.part((0,) * (len(self.lengths) - len(shape)))._fixed_lengths(shape)
        axes = list(self.axes)
        free = [place for place, axis in enumerate(axes) if axis.length is not None]
        for place, length in zip(free[-len(shape) :], lengths, strict=True):
            axes[place] = axes[place]._replace(length=length)
        return View(self.storage, tuple(axes), len(shape))

    def component(self, name: str) -> "View":
        if len(self.lengths) != 1 or name not in tuple(COMPONENTS):
            raise CompileError(f"{self.described} has no `{name}` to assign")
        return self.part(COMPONENTS.index(name))

    def _fixed(self, axis: Axis, index: Any) -> Axis:
        if not is_integer(index):
            hint = "; convert it with `int(...)`, or divide with `//`" if is_number(index) else ""
            raise CompileError(f"an index must be an integer, not {describe(index)}{hint}")
        fixed, length = known(index), known(axis.length)
        if isinstance(fixed, int):
            # Under a run-time condition, such an index may be one that is never reached.
            if isinstance(length, int) and not -length <= fixed < length and current().is_certain():
                raise CompileError(f"index {fixed} is out of bounds for {self.described}, whose length is {length}")
            index = axis.length + fixed if fixed < 0 else int(fixed)
        return Axis(axis.at(index), 1, None)

    def read(self) -> Any:
        """The element, if that is what it is, and else itself."""
        if self.outer_rank:
            return self
        if self.element_rank:
            return self.load_as(None)
        return Scalar(current().define("load", self.operands()), self.dtype)

    def operands(self) -> list[int]:
        """The array and the indices of a single number."""
        indices = (axis.start if isinstance(axis.start, Scalar) else convert(axis.start, i64) for axis in self.axes)
        return [self.storage.number, *(index.number for index in indices)]

    def load_as(self, shape: tuple[int, ...] | None) -> Any:
        """Reads all of it as a vector or a matrix, or at rank 0 as a number."""
        if not self.lengths:
            return self.read()
        lengths = self._fixed_lengths(shape)
        if len(lengths) > 2:
            raise CompileError(f"{self.described} has too many axes for a matrix; index it")
        return build(lengths, (element.read() for element in self._elements(lengths)))

    def pair_with(self, value: Any) -> list[tuple["View", Any]]:
        """Each of its numbers, with what a value has for it. A single number stands for all."""
        if self.lengths and not any(isinstance(length, Scalar) for length in self.lengths):
            value = with_shape(value, self.lengths)
        value = operand(value)
        if isinstance(value, Matrix):
            if len(value.shape) != len(self.lengths):
                raise CompileError(f"{describe(value)} cannot be put in {self._described_exactly()}")
            return list(zip(self._elements(self._fixed_lengths(value.shape)), value.entries, strict=True))
        return [(element, value) for element in self._elements(self._fixed_lengths(None))]

    def store(self, value: Any) -> None:
        for element, entry in self.pair_with(value):
            element.note_write()
            current().emit("store", [*element.operands(), coerce(entry, self.dtype, f"`{self.storage.name}`").number])

    def note_write(self) -> None:
        """To be called for a single number, before it is written."""
        for storage in (self.storage, *self.storage.sources):
            storage.is_written = True
            current().aliases.note_write(storage.number)
        for watcher in current().write_watchers:
            watcher(self)

    def _described_exactly(self) -> str:
        return (
            f"{self.described}, of rank {len(self.lengths)}" if self.lengths else f"one number of `{self.storage.name}`"
        )

    def _elements(self, lengths: tuple[int, ...]) -> Iterator["View"]:
        return map(self.part, itertools.product(*map(range, lengths))) if lengths else iter([self])

    def _fixed_lengths(self, wanted: tuple[int, ...] | None) -> tuple[int, ...]:
        """Its lengths as constants. An argument's axis that has to have a length is checked for it at each launch."""
        lengths = self._stated_lengths()
        if wanted and len(wanted) == len(lengths):
            lengths = tuple(map(current().inputs.require_length, lengths, wanted))
        lengths = self._require_small(lengths)
        if wanted and len(wanted) == len(lengths) and wanted != lengths:
            raise CompileError(f"{self.described} has the shape {lengths}, where {wanted} is needed")
        return lengths

    def _require_small(self, lengths: tuple[Any, ...]) -> tuple[int, ...]:
        lengths = tuple(map(current().inputs.short_length, lengths))
        if any(isinstance(known(length), Scalar) for length in lengths):
            raise CompileError(
                f"{self.described} cannot be used as a whole, since its length is known only at run time; "
                "loop over its elements, or state a short length, as in `wf.Array[wf.vec3, 1]`"
            )
        if (count := math.prod(map(known, lengths))) > MOST_UNROLLED:
            raise CompileError(
                f"{self.described} cannot be used as a whole, since it has {count} elements, and registers hold "
                f"at most {MOST_UNROLLED}; loop over its elements"
            )
        return lengths


def _is_equal(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def _sliced(axis: Axis, piece: slice) -> Axis:
    bounds = [known(bound) for bound in (piece.start, piece.stop, piece.step)]
    if not all(bound is None or is_integer(bound) for bound in bounds) or isinstance(bounds[2], Scalar):
        raise CompileError("a slice needs integers, and a step that is known when compiling")
    start, stop, step = *bounds[:2], 1 if bounds[2] is None else bounds[2]
    if start is None and stop is None and step == 1:
        return axis
    low, high = (0, axis.length) if step > 0 else (-1, axis.length - 1)

    def resolved(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = convert(bound, i64) if isinstance(bound, Scalar) else bound
        return functions.clamp(select(bound < 0, bound + axis.length, bound), low, high)

    start, stop = resolved(start, low if step > 0 else high), resolved(stop, high if step > 0 else low)
    length = range_length(start, stop, step)
    if isinstance(length, Scalar) and (stated := _stated_length(bounds[0], bounds[1], step)) is not None:
        current().stated_lengths[length.number] = stated
        if not isinstance(bounds[0], Scalar) and (bounds[0] or 0) >= 0:
            start = bounds[0] or 0
    return Axis(axis.at(start), axis.step * step, length)


def _stated_length(start: Any, stop: Any, step: int) -> int | None:
    """The length of a slice such as `[:3]` or `[i : i + 3]`, provided that it is within its axis."""
    if step < 0 or stop is None:
        return None
    if isinstance(stop, Scalar):
        first, last = polynomial(0 if start is None else start), polynomial(stop)
        constants = first.pop((), 0), last.pop((), 0)
        return len(range(*constants, step)) if first == last else None
    return (
        len(range(start or 0, stop, step))
        if not isinstance(start, Scalar) and (stop < 0) == ((start or 0) < 0)
        else None
    )
