"""Functions of numbers. They act on each entry of a vector, and on Python's own numbers too."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._dtypes import DType, as_dtype, bool_, f32, f64, i64
from .._errors import CompileError
from . import matrix, scalar
from .arithmetic import apply, float_type, number_type
from .scalar import Scalar, common_type, convert, describe, is_number, operate
from .trace import active, current

Function = Callable[..., Any]


class Extreme:
    """What a search for the least or the greatest starts from: the other end of whatever type it turns out to have."""

    def __init__(self, end: int) -> None:
        self.end = end


def _has_scalar(values: tuple[Any, ...]) -> bool:
    return any(isinstance(value, Scalar) for value in values)


def _lifted(name: str, count: int, on_host: Function, in_kernel: Function) -> Function:
    def one(*values: Any) -> Any:
        if _has_scalar(values):
            return in_kernel(*values)
        with np.errstate(all="ignore"):
            result = on_host(*values)
        return result.item() if isinstance(result, (np.float64, np.int64, np.bool_)) else result

    def function(*values: Any) -> Any:
        if len(values) != count:
            raise CompileError(f"`{name}` takes {count} argument{'s' * (count > 1)}, not {len(values)}")
        return matrix.elementwise(one, *values)

    function.__name__ = function.__qualname__ = name
    return function


def _of_floats(name: str, on_host: Function | None = None, count: int = 1) -> Function:
    return _lifted(name, count, on_host or getattr(np, name), lambda *values: apply(name, float_type(*values), *values))


def _rounding(name: str, on_host: Function) -> Function:
    return _lifted(name, 1, on_host, lambda x: apply(name, x.dtype, x) if x.dtype.is_float else x)


def _test(name: str, on_host: Function) -> Function:
    return _lifted(on_host.__name__, 1, on_host, lambda x: operate(name, bool_, convert(x, float_type(x))))


def _of_bits(name: str) -> Function:
    def one(x: Any) -> Any:
        current(f"`wf.{name}`")
        return apply(name, number_type(x), x)

    return _lifted(name, 1, one, one)


def _extreme(name: str, on_host: Function) -> Function:
    def in_kernel(a: Any, b: Any) -> Any:
        if common_type((a, b)) is bool_:
            return a & b if name == "min" else a | b
        return apply(name, number_type(a, b), a, b)

    pair = _lifted(name, 2, lambda a, b: b if _is_nan(a) else on_host(a, b), in_kernel)
    return lambda a, b: b if isinstance(a, Extreme) else pair(a, b)


def _is_nan(number: Any) -> Any:
    if isinstance(number, Scalar):
        return number.dtype.is_float and isnan(number)
    return isinstance(number, (float, np.floating)) and math.isnan(number)


def _keeping_nan(extreme: Function) -> Function:
    def one(a: Any, b: Any) -> Any:
        return scalar.select(_is_nan(a), a, scalar.select(_is_nan(b), b, extreme(a, b)))

    return lambda a, b: b if isinstance(a, Extreme) else matrix.elementwise(one, a, b)


sqrt, cbrt, exp, exp2, expm1 = map(_of_floats, ("sqrt", "cbrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_of_floats, ("log", "log2", "log10", "log1p"))
sin, cos, tan, sinh, cosh, tanh = map(_of_floats, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
asin, acos, atan = _of_floats("asin", np.arcsin), _of_floats("acos", np.arccos), _of_floats("atan", np.arctan)
rsqrt, erf = _of_floats("rsqrt", lambda x: 1 / np.sqrt(x)), _of_floats("erf", math.erf)
atan2, hypot = _of_floats("atan2", np.arctan2, 2), _of_floats("hypot", count=2)
copysign, fma = _of_floats("copysign", count=2), _of_floats("fma", lambda a, b, c: a * b + c, 3)
float_power, fmod = _of_floats("pow", np.float_power, 2), _of_floats("rem", np.fmod, 2)
floor, ceil = _rounding("floor", np.floor), _rounding("ceil", np.ceil)
trunc, rint = _rounding("trunc", np.trunc), _rounding("round", np.rint)
isnan, isinf = _test("is_nan", np.isnan), _test("is_inf", np.isinf)
count_ones, leading_zeros, trailing_zeros = map(_of_bits, ("count_ones", "leading_zeros", "trailing_zeros"))
minimum, maximum = _extreme("min", min), _extreme("max", max)
numpy_minimum, numpy_maximum = _keeping_nan(minimum), _keeping_nan(maximum)


def truth(value: Any) -> Any:
    """A Python `bool`, or a run-time one."""
    if isinstance(value, Scalar):
        return convert(value, bool_) if value.known is None else bool(value.known)
    return active.trace.inputs.evaluate(bool, value) if active.trace else bool(value)


def logical_not(value: Any) -> Any:
    value = truth(value)
    return not value if isinstance(value, bool) else ~value


def isfinite(x: Any) -> Any:
    """Whether a number is neither infinite nor NaN."""
    return absolute(x) < math.inf


def absolute(x: Any) -> Any:
    """The magnitude."""
    return matrix.elementwise(abs, x)


def power(base: Any, exponent: Any) -> Any:
    """`base ** exponent`."""
    return matrix.elementwise(operator.pow, base, exponent)


def least(first: Any, *others: Any) -> Any:
    """The least of several numbers, or of each entry of several vectors. A NaN is ignored."""
    return reduce(minimum, (first, *others) if others else first)


def greatest(first: Any, *others: Any) -> Any:
    """The greatest of several numbers, or of each entry of several vectors. A NaN is ignored."""
    return reduce(maximum, (first, *others) if others else first)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """`min(max(x, low), high)`."""
    return minimum(maximum(x, low), high)


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` without a branch: both are evaluated."""
    return matrix.elementwise(scalar.select, condition, a, b)


def sign(x: Any) -> Any:
    """-1, 0 or 1, in the type of `x`."""

    def one(value: Any) -> Any:
        if not isinstance(value, Scalar):
            return np.sign(value).item()
        return select(operator.eq(value, 0) | isnan(value), value, convert(copysign(1, value), value.dtype))

    return matrix.elementwise(one, x)


def bit_count(number: Scalar) -> Any:
    return count_ones(absolute(convert(number, number_type(number, scalar.constant(0, i64)))))


def bit_length(number: Scalar) -> Any:
    return 64 - leading_zeros(absolute(convert(number, number_type(number, scalar.constant(0, i64)))))


def cast(value: Any, dtype: Any) -> Any:
    """Converts to a type. Integers wrap, and floats become integers by rounding toward zero."""
    if active.trace is None:
        host = as_dtype(dtype).numpy or np.dtype(float)
        return matrix.elementwise(lambda number: np.array(number).astype(host)[()], value)
    kind = as_dtype(dtype, active.trace.default_float)
    return matrix.elementwise(lambda number: convert(number, kind), value)


def widened(value: Any) -> Any:
    """In the type that NumPy adds up in: integers in 64 bits, and floats in at least 32."""

    def one(number: Any) -> Any:
        dtype = as_dtype(number.dtype) if hasattr(number, "dtype") else f64
        if dtype.is_float:
            return cast(number, f32) if dtype.bits == 16 else number
        return cast(number, i64) if dtype.bits < 64 else number

    return matrix.elementwise(one, value)


def in_32_bits(compute: Function, *values: Any) -> Any:
    """Works with floats of 16 bits in 32, and rounds once, as NumPy's sums and products do."""
    numbers = [number for value in values for number in getattr(value, "entries", [value])]
    dtype = common_type(numbers) if active.trace else f64
    if not (dtype.is_float and dtype.bits == 16):
        return compute(*values)
    return cast(compute(*(cast(value, f32) for value in values)), dtype)


def as_floats(value: Any) -> Any:
    """Integers become floats, and floats stay as they are."""

    def one(number: Any) -> Any:
        if isinstance(number, Scalar):
            return convert(number, float_type(number))
        return number if isinstance(number, np.floating) else float(number)

    return matrix.elementwise(one, value)


def bit_cast(value: Any, dtype: Any) -> Any:
    """The number of another type that has the same bits."""
    to = as_dtype(dtype, current("`wf.bit_cast`").default_float)
    bits = as_dtype(f"u{8 * to.itemsize}")

    def one(number: Any) -> Scalar:
        own = convert(number, common_type([number]))
        if own.dtype.bits != to.bits:
            raise CompileError(f"`bit_cast` needs two types of one size, not {own.dtype} and {to}")
        own = operate("to_bits", bits, own) if own.dtype.is_float else convert(own, bits)
        return Scalar(current().define("from_bits", (own.number,), to.name), to) if to.is_float else convert(own, to)

    return matrix.elementwise(one, value)


def _to_python_type(value: Any, kind: type, dtype: DType) -> Any:
    def one(number: Any) -> Any:
        if not isinstance(number, Scalar):
            return kind(number)
        return number if number.dtype.is_float and dtype.is_float and number.dtype is f64 else convert(number, dtype)

    return kind(value) if isinstance(value, str) else matrix.elementwise(one, value)


def to_int(value: Any = 0) -> Any:
    return _to_python_type(value, int, i64)


def to_float(value: Any = 0.0) -> Any:
    return _to_python_type(value, float, current().default_float)


def vector_method(name: str) -> Function:
    """A method of vectors and matrices, as a function."""

    def function(value: Any, *others: Any) -> Any:
        shape = next((other.shape for other in others if isinstance(other, matrix.Vector)), None)
        own = matrix.operand(matrix.with_shape(value, shape) if shape and name in ("dot", "cross") else value)
        if is_number(own):
            raise CompileError(f"`{name}` needs a vector or a matrix, not {describe(own)}")
        return getattr(own, name)(*others)

    function.__name__ = function.__qualname__ = name
    return function


dot, cross, outer, norm, normalized = map(vector_method, ("dot", "cross", "outer", "norm", "normalized"))
