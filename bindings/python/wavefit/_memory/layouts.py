"""Telling arrays of any library from other objects."""

from typing import Any

import numpy as np

from .._dtypes import DType, as_dtype
from .._native import Buffer
from . import dlpack
from .strided import Strided


def is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, Buffer)) or hasattr(type(value), "__dlpack__")


def element_shape(array: Any) -> tuple[int, ...]:
    """That of the vector or matrix type that an array was made with."""
    return array._element_shape if isinstance(array, Buffer) else ()


def native_array(array: Any) -> Any:
    """One of Wavefit's or NumPy's, in the same memory."""
    if isinstance(array, (np.ndarray, Buffer)):
        return array
    return Strided(dlpack.take(array))


def layout_of(array: Any) -> tuple[DType, tuple[int, ...]]:
    array = native_array(array)
    return as_dtype(array.dtype), array.shape
