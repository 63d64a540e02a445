"""A kernel's function for plain Python, where annotations turn NumPy's rows into vectors as they do in the kernel."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from .._annotations import ArrayType
from .._front.calls import annotations_of
from .._values.matrix import Matrix, MatrixType


class _ArrayOfMatrices:
    """An array whose last axes make up vectors or matrices."""

    def __init__(self, array: Any, element_rank: int) -> None:
        self._array, self._element_rank = array, element_rank
        self.shape, self.ndim, self.dtype = array.shape[:-element_rank], array.ndim - element_rank, array.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        part = self._array[_as_index(index)]
        rank = getattr(part, "ndim", 0)
        return (
            _ArrayOfMatrices(part, self._element_rank)
            if rank > self._element_rank
            else _element(part)
            if rank
            else part
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[_as_index(index)] = value


def _element(part: Any) -> Matrix:
    return Matrix(np.asarray(part))


def _as_index(index: Any) -> Any:
    return tuple(index) if isinstance(index, Matrix) else index


def _converted(value: Any, note: Any) -> Any:
    if isinstance(note, MatrixType):
        return note(value)
    return (
        _ArrayOfMatrices(value, len(note.element_shape))
        if isinstance(note, ArrayType) and note.element_shape
        else value
    )


def _may_convert(note: Any) -> bool:
    return isinstance(note, (str, MatrixType)) or (isinstance(note, ArrayType) and bool(note.element_shape))


def plain_function(function: FunctionType) -> Callable[..., Any]:
    if not any(map(_may_convert, function.__annotations__.values())):
        return function

    @functools.wraps(function)
    def converting(*arguments: Any, **named: Any) -> Any:
        bound, notes = inspect.signature(function).bind(*arguments, **named), annotations_of(function)
        bound.arguments.update({name: _converted(value, notes.get(name)) for name, value in bound.arguments.items()})
        return function(*bound.args, **bound.kwargs)

    converting._python_function = function  # type: ignore[attr-defined]
    return converting
