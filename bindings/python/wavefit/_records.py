"""Structs: what a dataclass or a NumPy record type says of its fields."""

import dataclasses
import typing
from typing import Any

import numpy as np

from ._dtypes import DType, as_dtype, f32, f64, is_scalar_type
from ._errors import ArgumentError
from ._values.matrix import MatrixType


def complex_part(kind: Any, default_float: DType = f64) -> DType | None:
    """The type of the two parts, if this is a complex type."""
    if kind is complex:
        return default_float
    is_numpys = isinstance(kind, np.dtype) or (isinstance(kind, type) and issubclass(kind, np.generic))
    return as_dtype(np.finfo(kind).dtype) if is_numpys and np.dtype(kind).kind == "c" else None


def has_fields(kind: Any) -> bool:
    return is_struct_type(kind) or complex_part(kind) is not None


def is_struct_type(kind: Any) -> bool:
    if isinstance(kind, np.dtype):
        return kind.names is not None
    return isinstance(kind, type) and dataclasses.is_dataclass(kind)


def fields_of(kind: Any) -> dict[str, Any]:
    """Each field's type: a `DType`, a `MatrixType` of one, or a struct's. `float` stands for f32."""
    if part := complex_part(kind):
        return {"real": part, "imag": part}
    if isinstance(kind, np.dtype):
        return {name: _of_numpy(kind[name]) for name in kind.names or ()}
    notes = {field.name: field.type for field in dataclasses.fields(kind)}
    if any(isinstance(note, str) for note in notes.values()):
        hints = typing.get_type_hints(kind)
        notes = {name: hints[name] for name in notes}
    return {name: _of_annotation(note, f"the field `{name}` of `{kind.__name__}`") for name, note in notes.items()}


def _of_numpy(kind: Any) -> Any:
    if kind.subdtype:
        return MatrixType(as_dtype(kind.base), kind.shape)
    return kind if has_fields(kind) else as_dtype(kind)


def _of_annotation(note: Any, what: str) -> Any:
    if isinstance(note, MatrixType):
        return MatrixType(as_dtype(note.dtype, f32), note.shape)
    if has_fields(note):
        return np.dtype(np.complex64) if note is complex else note
    if not is_scalar_type(note):
        raise ArgumentError(f"{what} must be annotated as a number, a vector, a matrix or a dataclass, not as {note!r}")
    return as_dtype(note, f32)
