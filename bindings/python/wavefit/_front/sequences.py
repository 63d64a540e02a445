"""What a `for` can go through: ranges, arrays, and `enumerate`, `zip` and `reversed` of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .._errors import CompileError
from .._native import Buffer
from .._values import functions
from .._values.fragment import Fragment
from .._values.matrix import Matrix
from .._values.records import Records
from .._values.scalar import Scalar, describe, is_integer, is_number, known
from .._values.structures import leaves
from .._values.trace import current, flatten
from .._values.views import Axis, View, range_length
from . import indexing
from .evaluations import CONTAINERS

_MOST_ITEMS = 65_536


@dataclass
class Range:
    """A `range` with a number that is known only at run time."""

    start: Any
    stop: Any
    step: Any
    described = "a range"

    def __iter__(self) -> Iterator[Any]:
        return iter(counted(self))


@dataclass
class Counted:
    """A sequence whose items are worked out from their number."""

    length: Any
    item: Callable[[Any], Any]
    described = "a sequence"

    def __iter__(self) -> Iterator[Any]:
        length = known(self.length)
        if isinstance(length, Scalar):
            raise CompileError("this has to be unrolled, but its length is known only at run time; use a `for` loop")
        return map(self.item, range(length))


def make_range(*numbers: Any) -> Any:
    for number in numbers:
        if not is_integer(number):
            hint = "; convert it with `int(...)`, or divide with `//`" if is_number(number) else ""
            raise CompileError(f"a range needs integers, not {describe(number)}{hint}")
    if not 1 <= len(numbers) <= 3 or not any(isinstance(known(number), Scalar) for number in numbers):
        return range(*numbers)
    bounds = slice(*map(known, numbers))
    return Range(
        *(
            own if own is not None else default
            for own, default in ((bounds.start, 0), (bounds.stop, 0), (bounds.step, 1))
        )
    )


def is_counted(value: Any) -> bool:
    """Whether a loop over it stays a loop."""
    return isinstance(value, (range, Range, Counted, View, Records))


def is_dynamic(value: Any) -> bool:
    return any(isinstance(known(leaf), (Scalar, Fragment, View, Counted)) for leaf in leaves(value))


def counted(value: Any) -> Counted:
    if isinstance(value, Counted):
        return value
    if isinstance(value, (range, Range)):
        return Counted(range_length(value.start, value.stop, value.step), Axis(value.start, value.step, None).at)
    if isinstance(value, (View, Records)):
        if not value.shape:
            raise CompileError(f"{value.described} has no axis, and so no length")
        return Counted(value.shape[0], lambda index: value.part(index).read())
    own = items(value)

    def item(index: Any) -> Any:
        current().aliases.require_unchanged(value)
        return indexing.item(own, index)

    return Counted(len(own), item)


def items(value: Any) -> tuple[Any, ...]:
    """All of a sequence, now."""
    if not isinstance(value, Iterable):
        hint = "; write `range(...)` around it" if is_integer(value) else ""
        raise CompileError(f"{describe(value)} has no items to go through{hint}")
    inputs, aliases = current().inputs, current().aliases
    found = (
        inputs.evaluate(_first_items, value)
        if inputs.is_from_host(value) and not isinstance(value, CONTAINERS)
        else _first_items(value)
    )
    if len(found) > _MOST_ITEMS:
        raise CompileError(f"this would be unrolled more than {_MOST_ITEMS:,} times")
    return tuple(inputs.adopt(aliases.part_of(item, value), is_from_host=False) for item in found)


def _first_items(value: Any) -> tuple[Any, ...]:
    return tuple(itertools.islice(value, _MOST_ITEMS + 1))


def ahead_of_time(lazy: Iterable[Any], sources: Sequence[Any]) -> list[Any]:
    """The items of a generator or a `map`, which Python would work out only as they are needed."""
    trace = current()
    start = len(trace.block)
    found = trace.aliases.going_through(list(lazy), sources)
    return trace.aliases.loaded_early(found, [call[3][0] for call in flatten(trace.block[start:]) if call[0] == "load"])


def length(value: Any) -> Any:
    return counted(value).length if is_counted(value) else len(value)


def enumerated(value: Any, start: Any = 0) -> Any:
    if not is_counted(value):
        pairs = tuple((start + place, item) for place, item in enumerate(items(value)))
        return current().aliases.going_through(pairs, [value])
    own = counted(value)
    return Counted(own.length, lambda index: (Axis(start, 1, None).at(index), own.item(index)))


def zipped(*values: Any, strict: bool = False) -> Any:
    if not any(map(is_counted, values)):
        return current().aliases.going_through(tuple(zip(*map(items, values), strict=strict)), values)
    every = [counted(value) for value in values]
    for other in every[1:] if strict else ():
        agree = functions.cast(every[0].length == other.length, bool)
        current().emit("assert", (agree.number,), (), "the sequences of a strict `zip` differ in length")
    shortest = reduce(functions.minimum, (own.length for own in every))
    return Counted(shortest, lambda index: tuple(own.item(index) for own in every))


def backwards(value: Any) -> Any:
    if isinstance(value, range):
        return value[::-1]
    if not is_counted(value):
        return current().aliases.going_through(tuple(reversed(items(value))), [value])
    own = counted(value)
    return Counted(own.length, lambda index: own.item(own.length - 1 - index))


def product(*values: Any, repeat: int = 1) -> Counted:
    """`itertools.product`, as one loop."""
    every = [counted(value if is_counted(value) else items(value)) for value in values] * repeat

    def item(number: Any) -> tuple[Any, ...]:
        found = []
        for own in reversed(every[1:]):
            found.append(own.item(number % own.length))
            number = number // own.length
        return every[0].item(number), *reversed(found)

    return Counted(reduce(lambda total, own: total * own.length, every, 1), item)


def indices(*shape: Any) -> Counted:
    """`np.ndindex`."""
    return product(*map(make_range, items(shape[0]) if len(shape) == 1 and not is_number(shape[0]) else shape))


def require_on_host(value: Any) -> None:
    if isinstance(value, Buffer):
        raise CompileError("`wf.static` cannot read an array on a device; make a NumPy array of it first")


def frozen(value: Any) -> Any:
    """What `wf.static` gives: a value that loops unroll, with no array of NumPy's in it."""
    if isinstance(value, np.ndarray):
        return tuple(map(frozen, value)) if value.ndim else value.item()
    if isinstance(value, (range, Range, Counted, Iterator, View)):
        return tuple(map(frozen, items(value)))
    if isinstance(value, Matrix) or not is_number(value):
        return tuple(map(frozen, value)) if type(value) is tuple else value
    return known(value)
