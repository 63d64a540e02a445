"""Functions of single numbers, which are Python's or the kernel's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import as_dtype, bool_, f32, f64, i64
from .arithmetic import apply, float_type, number_type
from .scalar import Scalar, common_type, convert, operate, weakly
from .trace import active

Function = Callable[..., Any]


class Extreme:
    """What a search for the least or the greatest starts from: the other end of whatever type it turns out to have."""

    def __init__(self, end: int) -> None:
        self.end = end


def either(on_host: Function, in_kernel: Function) -> Function:
    """The one for constants, and the other for run-time numbers."""

    def function(*values: Any) -> Any:
        if any(isinstance(value, Scalar) for value in values):
            return weakly(in_kernel, *values)
        with np.errstate(all="ignore"):
            result = on_host(*values)
        return result.item() if isinstance(result, (np.float64, np.int64, np.bool_)) else result

    return function


def of_floats(name: str, on_host: Function) -> Function:
    return either(on_host, lambda *values: apply(name, float_type(*values), *values))


def is_nan(number: Any) -> Any:
    if isinstance(number, Scalar):
        return number.dtype.is_float and operate("is_nan", bool_, convert(number, float_type(number)))
    return isinstance(number, (float, np.floating)) and math.isnan(number)


def _extreme(name: str, on_host: Function) -> Function:
    def in_kernel(a: Any, b: Any) -> Any:
        if common_type((a, b)) is bool_:
            return a & b if name == "min" else a | b
        return apply(name, number_type(a, b), a, b)

    return either(lambda a, b: b if is_nan(a) else on_host(a, b), in_kernel)


sqrt, rsqrt = of_floats("sqrt", np.sqrt), of_floats("rsqrt", lambda x: 1 / np.sqrt(x))
minimum, maximum = _extreme("min", min), _extreme("max", max)
# Unlike Python's, it gives an infinity or a NaN for zero.
divide = of_floats("div", np.divide)


def truth(value: Any) -> Any:
    """A Python `bool`, or a run-time one."""
    if isinstance(value, Scalar):
        return convert(value, bool_) if value.known is None else bool(value.known)
    if active.trace is None or not (hasattr(value, "__bool__") or hasattr(value, "__len__")):
        return bool(value)
    return active.trace.inputs.evaluate(bool, value)


def cast(number: Any, dtype: Any) -> Any:
    if active.trace is None:
        return np.array(number).astype(as_dtype(dtype).numpy or float)[()]
    return convert(number, as_dtype(dtype, active.trace.default_float))


def widened(number: Any) -> Any:
    """In the type that NumPy adds up in: integers in 64 bits, and floats in at least 32."""
    dtype = as_dtype(number.dtype) if hasattr(number, "dtype") else f64
    if dtype.is_float:
        return cast(number, f32) if dtype.bits == 16 else number
    return cast(number, i64) if dtype.bits < 64 else number


def as_float(number: Any) -> Any:
    """An integer becomes a float, and a float stays as it is."""
    if isinstance(number, Scalar):
        return weakly(lambda own: convert(own, float_type(own)), number)
    return number if isinstance(number, np.floating) else float(number)
