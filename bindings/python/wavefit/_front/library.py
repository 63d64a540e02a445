"""Functions that are written in the kernels' own language."""

from typing import Any

from .._dtypes import i64
from . import functions


def _read_in_place(function: Any) -> Any:
    function._wavefit_file = None
    return function


@_read_in_place
def integer_power(base: Any, exponent: Any) -> Any:
    """A negative exponent gives the power's whole part."""
    result, square, rest = functions.cast(1, base.dtype), base, abs(functions.cast(exponent, i64))
    while rest > 0:
        if rest & 1:
            result *= square
        square, rest = square * square, rest >> 1
    return result if exponent >= 0 or abs(base) == 1 else 0


@_read_in_place
def greatest_common_divisor(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return abs(a)
