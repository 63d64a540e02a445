"""Values that are made of others: tuples, lists, dicts, dataclasses, complex numbers, vectors, matrices and views."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from . import complex as complexes
from .matrix import Matrix, build
from .records import Records
from .views import Axis, View

# What is needed beside the parts to put a value together again.
Kind = tuple[Any, ...]


def take_apart(value: Any) -> tuple[Kind, Sequence[Any]] | None:
    if isinstance(value, (tuple, list)):
        return (type(value), len(value)), value
    if isinstance(value, Matrix):
        return (Matrix, value.shape), value.entries
    if isinstance(value, View):
        return (View, len(value.axes), value.element_rank, value.shows_all_axes), (value.storage, *value.axes)
    if isinstance(value, Records):
        return (Records, tuple(value.fields), value.kind, value.ndim), tuple(value.fields.values())
    if complexes.is_complex(value):
        return (complex,), complexes.parts(value)
    if isinstance(value, dict):
        return (dict, tuple(value)), tuple(value.values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = tuple(field.name for field in dataclasses.fields(value))
        return (type(value), names), [getattr(value, name) for name in names]
    return None


def put_together(kind: Kind, parts: Sequence[Any]) -> Any:
    cls = kind[0]
    if cls is Matrix:
        return build(kind[1], parts)
    if cls is View:
        return View(parts[0], tuple(Axis(*axis) for axis in parts[1:]), *kind[2:])
    if cls is Records:
        return Records("structs", kind[2], dict(zip(kind[1], parts, strict=True)), kind[3])
    if cls is complex:
        return complexes.make(*parts)
    if cls is dict:
        return dict(zip(kind[1], parts, strict=True))
    if issubclass(cls, (tuple, list)):
        return cls(*parts) if hasattr(cls, "_fields") else cls(parts)
    # Its own constructor has run already, and might change the fields again.
    value = object.__new__(cls)
    for name, part in zip(kind[1], parts, strict=True):
        object.__setattr__(value, name, part)
    return value


def leaves(value: Any) -> Iterator[Any]:
    """All that a value is made of. A view counts too, beside its array and its indices."""
    pieces = take_apart(value)
    if pieces is None or isinstance(value, View):
        yield value
    for part in pieces[1] if pieces else ():
        yield from leaves(part)
