"""How a kernel stops a derivative, or gives its own. Neither changes a value."""

from typing import Any

from . import matrix
from .arithmetic import apply
from .scalar import Scalar, weakly


def _is_float(value: Any) -> bool:
    return isinstance(value, Scalar) and value.dtype.is_float


def _stopped(value: Any) -> Any:
    return weakly(lambda own: apply("stop_gradient", own.dtype, own), value) if _is_float(value) else value


def _sloped(value: Any, x: Any, slope: Any) -> Any:
    if not _is_float(x):
        return value
    return apply("with_slope", value.dtype if _is_float(value) else x.dtype, value, x, slope)


def stop_gradient(value: Any) -> Any:
    """`value`, with a derivative of zero."""
    return matrix.elementwise(_stopped, value)


def with_slope(value: Any, x: Any, slope: Any) -> Any:
    """`value`, whose derivative has `slope` times that of `x` added to it. With `stop_gradient` it gives a custom one."""
    return matrix.elementwise(_sloped, value, x, slope)
