"""The kernels behind the operators and the methods of arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._annotations import Const
from .._dtypes import DType, f32, f64, i64
from .._errors import ArgumentError, CompileError, Place
from .._front.aliasing import Aliases
from .._front.calls import call
from .._front.guards import History
from .._front.inputs import Inputs
from .._front.ranges import parallel
from .._values.functions import cast
from .._values.scalar import Scalar, common_type
from .._values.trace import Trace, in_place, tracing
from .._values.views import View
from .kernels import kernel


@in_place
def _at(operand: Any, index: Any, dtype: Any) -> Any:
    return operand[index] if isinstance(operand, View) else cast(operand, dtype)  # type: ignore[index]


@kernel(default_float=f64)
def apply(function: Const, dtype: Const, to: Any, a: Any, b: Any, c: Any) -> None:
    """An operand is an array of the shape of `to`, a number that is to have this type, or `None`."""
    for index in parallel(to.shape):
        to[index] = cast(function(*[_at(own, index, dtype) for own in (a, b, c) if own is not None]), to.dtype)  # type: ignore[operator]


@kernel(default_float=f64)
def reduce_all(function: Const, source: Any) -> Any:
    return function(source)  # type: ignore[operator]


@kernel(default_float=f64)
def reduce_last_axes(function: Const, to: Any, source: Any) -> None:
    for index in parallel(to.shape):
        to[index] = function(source[index])  # type: ignore[operator]


@kernel(default_float=f64)
def apply_to_complex(function: Const, to: Any, operands: Const) -> None:
    for index in parallel(to.shape):
        to[index] = function(*[own[index] for own in operands])  # type: ignore[operator, attr-defined]


@kernel(default_float=f64, reorder=True)
def multiply(to: Any, a: Any, b: Any) -> None:
    for i, j in parallel(to.shape):
        total = cast(0, f32 if to.dtype.is_float and to.dtype.bits < 32 else to.dtype)
        for k in range(a.shape[1]):
            total += cast(a[i, k], total.dtype) * cast(b[k, j], total.dtype)
        to[i, j] = total


@kernel(default_float=f64)
def dot(a: Any, b: Any) -> Any:
    return a @ b


@kernel
def gather(to: Any, source: Any, places: Any) -> None:
    for index in parallel(to.shape):
        place, length = cast(places[index[0]], i64), len(source)
        assert -length <= place < length, f"index {place} is out of bounds for an axis of length {length}"
        to[index] = source[place + length * (place < 0), index[1]]


@functools.lru_cache(maxsize=1024)
def result_type(function: Callable[..., Any], dtypes: tuple[DType, ...]) -> DType:
    """What a kernel would make of such operands."""
    with tracing(trace := Trace(Place("", 1, 1, 0, ""), f64, False)):
        trace.inputs, trace.aliases, trace.call = Inputs(History()), Aliases(), call
        try:
            return common_type([call(function, *(Scalar(trace.number(), own) for own in dtypes))])
        except CompileError as error:
            raise ArgumentError(error.message) from None


def type_among(operands: Sequence[Any]) -> DType:
    """The one that Python's numbers get beside arrays, which are given by their types."""
    with tracing(Trace(Place("", 1, 1, 0, ""), f64, False)):
        return common_type(Scalar(0, own) if isinstance(own, DType) else own for own in operands)
