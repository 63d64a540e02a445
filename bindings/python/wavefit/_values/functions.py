"""Functions of numbers. They act on each entry of a vector, and on Python's own numbers too."""

import inspect
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from .._dtypes import DType, as_dtype, bool_, f64, i64
from .._errors import CompileError
from . import matrix, numbers, scalar
from .arithmetic import apply, float_type, number_type
from .numbers import Extreme, either, truth
from .scalar import Scalar, common_type, convert, describe, is_number, operate
from .trace import current

Function = Callable[..., Any]


def documented(function: Function, spelling: str, doc: str) -> Function:
    """Gives a function that was made by another the name and the parameters of `name(a, b)`, and a docstring."""
    name, _, parameters = spelling.removesuffix(")").partition("(")
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    every = [inspect.Parameter(own, inspect.Parameter.POSITIONAL_ONLY) for own in parameters.split(", ")]
    function.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    return function


def _lifted(spelling: str, doc: str, one: Function) -> Function:
    count = spelling.count(",") + 1

    def function(*values: Any) -> Any:
        if len(values) != count:
            raise CompileError(f"`{function.__name__}` takes {count} argument{'s' * (count > 1)}, not {len(values)}")
        return matrix.elementwise(one, *values)

    return documented(function, spelling, doc)


def _of_floats(spelling: str, doc: str, on_host: Function | None = None, operation: str | None = None) -> Function:
    name = spelling.partition("(")[0]
    return _lifted(spelling, doc, numbers.of_floats(operation or name, on_host or getattr(np, name)))


def _rounding(name: str, doc: str, on_host: Function) -> Function:
    return _lifted(f"{name}(x)", doc, either(on_host, lambda x: apply(name, x.dtype, x) if x.dtype.is_float else x))


def _test(name: str, doc: str, on_host: Function) -> Function:
    return _lifted(
        f"{on_host.__name__}(x)", doc, either(on_host, lambda x: operate(name, bool_, convert(x, float_type(x))))
    )


def _of_bits(name: str, doc: str) -> Function:
    def one(x: Any) -> Any:
        current(f"`wf.{name}`")
        return apply(name, number_type(x), x)

    return _lifted(f"{name}(x)", doc, one)


def _extreme(of_numbers: Function) -> Function:
    return lambda a, b: b if isinstance(a, Extreme) else matrix.elementwise(of_numbers, a, b)


def _keeping_nan(extreme: Function) -> Function:
    return lambda a, b: scalar.select(numbers.is_nan(a), a, scalar.select(numbers.is_nan(b), b, extreme(a, b)))


sqrt = _lifted("sqrt(x)", "The square root.", numbers.sqrt)
rsqrt = _lifted("rsqrt(x)", "One over the square root.", numbers.rsqrt)
cbrt = _of_floats("cbrt(x)", "The cube root.")
exp = _of_floats("exp(x)", "e to the power of `x`.")
exp2 = _of_floats("exp2(x)", "2 to the power of `x`.")
expm1 = _of_floats("expm1(x)", "`exp(x) - 1`, accurate near zero.")
log = _of_floats("log(x)", "The natural logarithm.")
log2 = _of_floats("log2(x)", "The logarithm to base 2.")
log10 = _of_floats("log10(x)", "The logarithm to base 10.")
log1p = _of_floats("log1p(x)", "`log(1 + x)`, accurate near zero.")
sin = _of_floats("sin(x)", "The sine of an angle in radians.")
cos = _of_floats("cos(x)", "The cosine of an angle in radians.")
tan = _of_floats("tan(x)", "The tangent of an angle in radians.")
sinh = _of_floats("sinh(x)", "The hyperbolic sine.")
cosh = _of_floats("cosh(x)", "The hyperbolic cosine.")
tanh = _of_floats("tanh(x)", "The hyperbolic tangent.")
asin = _of_floats("asin(x)", "The inverse sine, in radians.", np.arcsin)
acos = _of_floats("acos(x)", "The inverse cosine, in radians.", np.arccos)
atan = _of_floats("atan(x)", "The inverse tangent, in radians.", np.arctan)
atan2 = _of_floats("atan2(y, x)", "The angle of the point (x, y), in radians.", np.arctan2)
erf = _of_floats("erf(x)", "The error function.", math.erf)
hypot = _of_floats("hypot(x, y)", "`sqrt(x * x + y * y)`, without overflow on the way.")
copysign = _of_floats("copysign(x, y)", "The magnitude of `x` with the sign of `y`.")
fma = _of_floats("fma(a, b, c)", "`a * b + c`, which a kernel rounds once.", lambda a, b, c: a * b + c)
fmod = _of_floats("fmod(x, y)", "The remainder with the sign of `x`, as in C.", operation="rem")
float_power = _of_floats("pow(x, y)", "`x ** y`, as a float.", np.float_power)
floor = _rounding("floor", "Rounds down, and keeps the type.", np.floor)
ceil = _rounding("ceil", "Rounds up, and keeps the type.", np.ceil)
trunc = _rounding("trunc", "Rounds toward zero, and keeps the type.", np.trunc)
rint = _rounding("round", "Rounds to nearest with ties to even, and keeps the type.", np.rint)
isnan = _test("is_nan", "Whether a number is NaN.", np.isnan)
isinf = _test("is_inf", "Whether a number is infinite.", np.isinf)
count_ones = _of_bits("count_ones", "How many of an integer's bits are set.")
leading_zeros = _of_bits("leading_zeros", "How many clear bits are above an integer's highest set one.")
trailing_zeros = _of_bits("trailing_zeros", "How many clear bits are below an integer's lowest set one.")
minimum, maximum = _extreme(numbers.minimum), _extreme(numbers.maximum)
numpy_minimum, numpy_maximum = _extreme(_keeping_nan(numbers.minimum)), _extreme(_keeping_nan(numbers.maximum))
cast, as_floats = matrix.cast, matrix.as_floats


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


def _sign(value: Any) -> Any:
    if not isinstance(value, Scalar):
        return np.sign(value).item()
    return select(operator.eq(value, 0) | isnan(value), value, convert(copysign(1, value), value.dtype))


sign = _lifted("sign(x)", "-1, 0 or 1, in the type of `x`.", _sign)


def bit_count(number: Scalar) -> Any:
    return count_ones(absolute(convert(number, number_type(number, scalar.constant(0, i64)))))


def bit_length(number: Scalar) -> Any:
    return 64 - leading_zeros(absolute(convert(number, number_type(number, scalar.constant(0, i64)))))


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

    return function


dot = documented(vector_method("dot"), "dot(a, b)", "`a @ b`.")
cross = documented(vector_method("cross"), "cross(a, b)", "The cross product, which for vectors of 2 is a number.")
outer = documented(vector_method("outer"), "outer(a, b)", "The outer product of two vectors.")
norm = documented(vector_method("norm"), "norm(a)", "The Euclidean length.")
normalized = documented(vector_method("normalized"), "normalized(a)", "A vector over its length.")
