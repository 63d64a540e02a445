"""Subscripts of tuples, lists, vectors and matrices, whose index may be known only at run time."""

from collections.abc import Sequence
from typing import Any

from .._errors import CompileError
from .matrix import Matrix, elementwise
from .scalar import Scalar, describe, is_integer, is_number, known, select
from .structures import put_together, take_apart
from .trace import active, current


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`select` on values of any one structure."""
    chosen, aliases = _choose(condition, a, b), current().aliases
    aliases.meet(chosen, [(a, aliases.changes), (b, aliases.changes)])
    return chosen


def _choose(condition: Any, a: Any, b: Any) -> Any:
    if a is b:
        return a
    if is_number(a) and is_number(b):
        return select(condition, a, b)
    first, second = take_apart(a), take_apart(b)
    if not (first and second and first[0] == second[0]):
        raise CompileError(
            f"a run-time index cannot choose between {describe(b)} and {describe(a)}; "
            "make it a constant, as by looping over `wf.static(range(...))`"
        )
    current().inputs.note_fields(a, b)
    return put_together(first[0], [_choose(condition, *pair) for pair in zip(first[1], second[1], strict=True)])


def _position(sequence: Any, index: Any) -> Any:
    """An index that counts from the start."""
    if isinstance(index, slice):
        return index
    index, length = known(index), len(sequence)
    if not (is_integer(index) or (isinstance(index, Scalar) and index.dtype.bits == 1)):
        raise CompileError(f"an index must be an integer, not {describe(index)}")
    if not length or (isinstance(index, int) and not -length <= index < length):
        if not length or active.trace is None or active.trace.is_certain():
            raise IndexError(f"index {index} is out of range for {describe(sequence)}")
        # Under a run-time condition, it may never be reached.
        current().emit("assert", (_false(),), (), f"index {index} is out of range for {describe(sequence)}")
        return 0
    if isinstance(index, int):
        return index
    if index.magnitude_bits is None and index.dtype.is_signed:
        index = select(index < 0, index + length, index)
    if current().checked:
        within = (index >= 0) & (index < length)
        current().emit(
            "assert", (within.number, index.number), (), f"index {{}} is out of range for {describe(sequence)}"
        )
    return index


def _false() -> int:
    return current().define("constant", (), ("bool", False))


def _indices(value: Matrix, index: Any) -> Sequence[Any]:
    indices = tuple(index) if isinstance(index, (tuple, Matrix)) else (index,)
    if not 0 < len(indices) <= len(value.shape):
        raise CompileError(f"{value.described} cannot take {len(indices)} indices")
    return indices


def item(value: Any, index: Any) -> Any:
    """`value[index]`."""
    if not isinstance(value, Matrix):
        return _pick(value, _position(value, index))
    first, *rest = _indices(value, index)
    rows = [item(row, rest[0]) for row in value] if rest else list(value)
    picked = _pick(rows, _position(value, first))
    return Matrix(picked) if isinstance(first, slice) else picked


def _pick(items: Sequence[Any], position: Any) -> Any:
    if not isinstance(position, Scalar):
        return items[position]
    picked = items[0]
    for place in range(1, len(items)):
        picked = choose(position == place, items[place], picked)
    return picked


def with_item(value: Any, index: Any, new: Any) -> Any:
    """A copy of a list, a vector or a matrix in which one item is replaced."""
    if isinstance(value, list):
        return _replace(value, _position(value, index), new)
    first, *rest = _indices(value, index)
    position, rows = _position(value, first), list(value)
    old = item(value, (first, *rest))
    if is_number(old) and not is_number(new):
        raise CompileError(f"{describe(new)} cannot be put in one entry of {value.described}")
    new = elementwise(lambda _, entry: entry, old, new)
    if rest and isinstance(position, slice):
        new = [with_item(row, rest[0], entry) for row, entry in zip(rows[position], new, strict=True)]
    elif rest:
        new = with_item(_pick(rows, position), rest[0], new)
    return Matrix(_replace(rows, position, new))


def _replace(items: list[Any], position: Any, new: Any) -> list[Any]:
    if isinstance(position, Scalar):
        results = [_choose(position == place, new, old) for place, old in enumerate(items)]
        current().aliases.replaced(results, items, new)
        return results
    items = list(items)
    items[position] = new
    return items
