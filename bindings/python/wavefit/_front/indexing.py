"""Subscripts of tuples, lists, vectors and matrices, whose index may be known only at run time."""

from collections.abc import Sequence
from typing import Any

from .._errors import CompileError
from .._values import complex as complexes
from .._values.matrix import Matrix
from .._values.scalar import Scalar, describe, is_number, position, select
from .._values.structures import put_together, take_apart
from .._values.trace import current
from .._values.views import Choice, Storage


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
    if isinstance(a, Storage) and isinstance(b, Storage) and (choice := Choice.of([a, b])):
        return choice.make("select", condition.number, a.number, b.number)
    if all(is_number(own) or complexes.is_complex(own) for own in (a, b)):
        return complexes.choose(condition, a, b)
    first, second = take_apart(a), take_apart(b)
    if not (first and second and first[0] == second[0]):
        raise CompileError(
            f"a run-time index cannot choose between {describe(b)} and {describe(a)}; "
            "make it a constant, as by looping over `wf.static(range(...))`"
        )
    current().inputs.note_fields(a, b)
    return put_together(first[0], [_choose(condition, *pair) for pair in zip(first[1], second[1], strict=True)])


def item(value: Any, index: Any) -> Any:
    """`value[index]`."""
    return value[index] if isinstance(value, Matrix) else _pick(value, position(value, index))


def _pick(items: Sequence[Any], place: Any) -> Any:
    if not isinstance(place, Scalar):
        return items[place]
    picked = items[0]
    for number in range(1, len(items)):
        picked = choose(place == number, items[number], picked)
    return picked


def with_item(value: Any, index: Any, new: Any) -> Any:
    """A copy of a list, a vector or a matrix in which one item is replaced."""
    if isinstance(value, Matrix):
        return value.with_item(index, new)
    place, items = position(value, index), list(value)
    if isinstance(place, Scalar):
        results = [_choose(place == number, new, old) for number, old in enumerate(items)]
        current().aliases.replaced(results, items, new)
        return results
    items[place] = new
    return items
