"""Functions that are written in the kernels' own language."""

import math
from typing import Any

import numpy as np

from .._dtypes import i64
from . import functions, loops, targets
from .source import file_of
from .views import View


def _read_in_place(function: Any) -> Any:
    function._wavefit_file = function.__code__, file_of(function)
    return function


@_read_in_place
def integer_power(base: Any, exponent: Any) -> Any:
    """To the power of the exponent's magnitude."""
    result, square, rest = functions.cast(1, base.dtype), base, abs(functions.cast(exponent, i64))
    while rest > 0:
        if rest & 1:
            result *= square
        square, rest = square * square, rest >> 1
    return result


@_read_in_place
def greatest_common_divisor(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return abs(a)


@_read_in_place
def whole_square_root(n: Any) -> Any:
    root = int(math.sqrt(functions.cast(n, "f64")))
    # The float may have been rounded up to a square.
    return root - (root * root > n)


@_read_in_place
def inverse_sinh(x: Any) -> Any:
    size = abs(x)
    return math.copysign(math.log1p(size + size * (size / (1 + math.hypot(1, size)))), x)


@_read_in_place
def inverse_cosh(x: Any) -> Any:
    return math.log1p(x - 1 + math.sqrt(x - 1) * math.sqrt(x + 1))


@_read_in_place
def inverse_tanh(x: Any) -> Any:
    return math.copysign(math.log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


@_read_in_place
def write_all(to: Any, source: Any, combine: Any, in_parallel: bool) -> None:
    """The source is a number, or a view of the same shape."""
    is_array = isinstance(source, View)
    if is_array:
        assert _lengths(to) == _lengths(source), f"the shapes {_lengths(to)} and {_lengths(source)} differ"
    for at in loops.parallel(_lengths(to)) if in_parallel else np.ndindex(_lengths(to)):
        _write_one(to, at, source[at] if is_array else source, combine)


def _lengths(view: View) -> tuple[Any, ...]:
    return view.lengths


def _write_one(to: View, at: Any, value: Any, combine: Any) -> None:
    targets.write(to.part(at), value, combine)


@_read_in_place
def holds(array: Any, wanted: Any) -> Any:
    return any(value == wanted for value in array)
