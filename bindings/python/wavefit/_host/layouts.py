"""Telling arrays of any library from other objects."""

from typing import Any

import numpy as np

from .._dtypes import DType, as_dtype
from .._errors import ArgumentError
from .._native import Buffer


def is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, Buffer)) or hasattr(type(value), "__dlpack__")


def layout_of(array: Any) -> tuple[DType, tuple[int, ...]]:
    if not isinstance(array, (np.ndarray, Buffer)):
        from .arrays import from_dlpack  # Arrays are built on the front end, which is built on this.

        array = from_dlpack(array)
    if not array.shape:
        raise ArgumentError("an array needs at least one axis; use the shape (1,)")
    return as_dtype(array.dtype), array.shape
