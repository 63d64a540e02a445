"""NumPy's functions that only move the entries of small arrays about. NumPy itself does that, on their places."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import CompileError
from .._values.matrix import Matrix, build, cast, operand
from .._values.scalar import Scalar, common_type, is_number, known
from .._values.trace import current
from .._values.views import MOST_UNROLLED, View

# In NumPy, the first give views and the others copies.
VIEWS: tuple[Any, ...] = (np.reshape, np.ravel, np.diagonal, np.squeeze, np.swapaxes, np.expand_dims, np.broadcast_to)
VIEWS += (np.atleast_2d, np.flip, np.fliplr, np.flipud, np.rot90)
COPIES = (np.diag, np.triu, np.tril, np.roll, np.tile, np.repeat, np.delete, np.take, np.copy)
# These take a sequence of arrays.
JOINS = (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack, np.block)


class _Places:
    """Numbers the entries from 1, so that a zero which NumPy fills in is one."""

    def __init__(self) -> None:
        self.entries: list[Any] = [0]

    def of(self, value: Any) -> Any:
        own, start = operand(value), len(self.entries)
        self.entries += own.entries if isinstance(own, Matrix) else [own]
        return np.arange(start, len(self.entries)).reshape(getattr(own, "shape", ()))

    def of_each(self, values: Any) -> list[Any]:
        is_nested = [isinstance(own, list) and not all(map(is_number, own)) for own in values]
        return [self.of_each(own) if nests else self.of(own) for own, nests in zip(values, is_nested, strict=True)]

    def gather(self, places: Any) -> Any:
        if places.ndim > 2 or not 0 < places.size <= MOST_UNROLLED:
            raise CompileError(
                f"a small array has one or two axes and 1 to {MOST_UNROLLED} entries, not the shape {places.shape}"
            )
        entries = [self.entries[place] for place in places.ravel().tolist()]
        if not places.ndim:
            return entries[0]
        result = build(places.shape, entries)
        return cast(result, common_type(entries)) if any(isinstance(own, Scalar) for own in entries) else result


def _constant(value: Any) -> Any:
    return type(value)(map(_constant, value)) if type(value) in (tuple, list) else known(value)


def rearranged(move: Callable[..., Any], value: Any, *others: Any, is_view: bool = False, **named: Any) -> Any:
    places, aliases = _Places(), current().aliases
    given = places.of_each(list(value)) if move in JOINS else places.of(value)
    result = places.gather(
        np.asarray(move(given, *_constant(others), **{key: _constant(own) for key, own in named.items()}))
    )
    if is_view and isinstance(value, View):
        return aliases.loaded_early(aliases.numpy_array(result), [value.storage.number])
    return aliases.numpy_array(result, value if is_view else None)


def append(value: Any, more: Any, axis: Any = None) -> Any:
    places = _Places()
    return places.gather(np.append(places.of(value), places.of(more), known(axis)))


def reshape(value: Any, *shape: Any) -> Any:
    return rearranged(np.reshape, value, shape[0] if len(shape) == 1 else shape, is_view=True)


def flatten(value: Any) -> Any:
    return rearranged(np.ravel, value)


def broadcast(a: Any, b: Any) -> tuple[Any, Any]:
    """Two of NumPy's small arrays in one shape, if they have one."""
    if not (isinstance(a, Matrix) and isinstance(b, Matrix)) or a.shape == b.shape:
        return a, b
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return a, b
    return rearranged(np.broadcast_to, a, shape), rearranged(np.broadcast_to, b, shape)
