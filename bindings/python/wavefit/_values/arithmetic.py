"""Python's operators on run-time numbers, with Python's meaning."""

import operator
from collections.abc import Callable
from functools import partialmethod, reduce
from typing import Any

from .._dtypes import DType, bool_, f32, f64, i64, u64
from .._errors import CompileError
from .scalar import (
    Fraction,
    Scalar,
    common_type,
    constant,
    convert,
    is_number,
    known,
    magnitude_bits,
    operate,
    select,
    weakly,
)
from .trace import current, in_place

# A float's greater powers are more accurate through `pow`.
_MOST_MULTIPLIED_POWER = 16


def number_type(*values: Any) -> DType:
    """The type of arithmetic on these. Truth values count as integers."""
    dtype = common_type(values)
    if dtype.is_float and dtype.bits == 8:
        raise CompileError(f"{dtype} has no arithmetic; convert it first, as with `wf.f32(...)`")
    return i64 if dtype is bool_ else dtype


def float_type(*values: Any) -> DType:
    dtype = number_type(*values)
    return dtype if dtype.is_float else number_type(*values, 1.0)


def apply(name: str, dtype: DType, *values: Any) -> Any:
    """An operation whose operands and result have one type."""
    return operate(name, dtype, *(convert(value, dtype) for value in values))


def _integer_type(symbol: str, *values: Any) -> DType:
    dtype = common_type(values)
    if dtype.is_float:
        raise CompileError(f"`{symbol}` needs integers, not {dtype}")
    return dtype


def _ring(name: str, fold: Callable[[int, int], int], bits: Callable[[int, int], int] | None) -> Any:
    def compute(a: Any, b: Any) -> Scalar:
        # Most of a simulation's operations are such, and they decide how long reading it takes.
        if type(a) is type(b) is Scalar and a.dtype is b.dtype is f32:
            return Scalar(current().define(name, (a.number, b.number)), f32)
        dtype = number_type(a, b)
        if dtype.is_float:
            return apply(name, dtype, a, b)
        if (fraction := _of_fractions(fold, a, b)) is not None:
            return fraction
        if isinstance(known(a), int) and isinstance(known(b), int):
            return constant(fold(known(a), known(b)), dtype)
        a, b = convert(a, dtype), convert(b, dtype)
        result = operate(name, dtype, a, b)
        left, right = magnitude_bits(a), magnitude_bits(b)
        if bits and left is not None and right is not None and bits(left, right) < dtype.bits:
            result.magnitude_bits = bits(left, right)
        result.is_never_positive = dtype.is_signed and _is_never_positive(name, a, b)
        result.origin = name, a, b
        return result

    return compute


def _is_never_positive(name: str, a: Scalar, b: Scalar) -> bool:
    a_low, b_low = (own.is_never_positive or (own.known is not None and own.known <= 0) for own in (a, b))
    a_high, b_high = (magnitude_bits(own) is not None for own in (a, b))
    return {"add": a_low and b_low, "sub": a_low and b_high, "mul": (a_low and b_high) or (a_high and b_low)}[name]


def _divide(a: Any, b: Any) -> Scalar:
    return apply("div", float_type(a, b), a, b)


def _divide_whole(a: Any, b: Any, wants_remainder: bool) -> Any:
    dtype = number_type(a, b)
    a, b = convert(a, dtype), convert(b, dtype)
    if dtype.is_float:
        return _divide_floats(a, b, wants_remainder)
    if b.known == 0:
        raise CompileError("integer division or modulo by zero")
    if b.known is None and current().checked:
        current().emit("assert", (convert(b, bool_).number,), (), "integer division or modulo by zero")
    if b.known and a.known is not None:
        return constant(divmod(a.known, b.known)[wants_remainder], dtype)
    if b.known and b.known > 0 and b.known & (b.known - 1) == 0:
        return a & (b.known - 1) if wants_remainder else a >> (b.known.bit_length() - 1)
    result: Any = operate("rem" if wants_remainder else "div", dtype, a, b)
    if magnitude_bits(a) is None or magnitude_bits(b) is None:
        # The IR rounds toward zero, and Python down.
        remainder: Any = result if wants_remainder else operate("rem", dtype, a, b)
        differs = remainder < 0 if magnitude_bits(b) is not None else (remainder != 0) & ((remainder ^ b) < 0)
        result = select(differs & (b != 0), result + b if wants_remainder else result - 1, result)
    result.magnitude_bits = magnitude_bits(b) if wants_remainder and b.known else _if_both(a, b)
    return result


def _if_both(a: Scalar, b: Scalar) -> int | None:
    return None if magnitude_bits(b) is None else magnitude_bits(a)


def _divide_floats(a: Any, b: Any, wants_remainder: bool) -> Any:
    dtype = a.dtype
    remainder = apply("rem", dtype, a, b)
    differs = (remainder != 0) & ((remainder < 0) != (b < 0))
    if wants_remainder:
        return apply("copysign", dtype, select(differs, remainder + b, remainder), b)
    # Not `floor(a / b)`, which makes 1.0 // 0.1 ten.
    quotient = apply("round", dtype, (a - remainder) / b)
    return select(b == 0, a / b, select(differs, quotient - 1, quotient))


def _power(base: Any, exponent: Any) -> Any:
    dtype, fixed = number_type(base, exponent), known(exponent)
    if not isinstance(fixed, Scalar):
        if fixed == 0.5:
            return apply("sqrt", dtype, base)
        if fixed < 0:
            dtype = float_type(base, exponent)
        if not dtype.is_float or (abs(fixed) <= _MOST_MULTIPLIED_POWER and fixed == int(fixed)):
            power = _multiply_out(convert(base, dtype), int(abs(fixed)))
            return 1 / power if fixed < 0 else power
    if dtype.is_float:
        return apply("pow", dtype, base, exponent)
    is_sign = not isinstance(known(base), Scalar) and abs(known(base)) == 1
    if exponent.is_never_positive and not is_sign:
        return apply("pow", float_type(base, exponent), base, exponent)
    base = convert(base, dtype if isinstance(base, Scalar) else i64)
    whole = current().call(_integer_power, base, exponent)
    # A check would make each launch wait, and so keep it out of a graph.
    if is_sign or magnitude_bits(exponent) is not None or current().inputs.is_natural_argument(exponent):
        return whole

    def real(to: DType) -> Scalar:
        return convert(apply("pow", f64 if to is f64 else f32, base, exponent), to)

    return _checked_if_used(Fraction((exponent >= 0) | (abs(base) == 1), whole, real))


@in_place
def _integer_power(base: Any, exponent: Any) -> Any:
    """To the power of the exponent's magnitude."""
    result, square, rest = base.dtype(1), base, abs(i64(exponent))
    while rest > 0:
        if rest & 1:
            result *= square
        square, rest = square * square, rest >> 1
    return result


def _checked_if_used(fraction: Fraction) -> Scalar:
    """An integer that is right as a float, and that fails where it is used as it is and is no integer."""
    trace = current()
    with trace.into(trace.gap()) as check:
        message = "an integer to a negative power is a fraction, and this is used as an integer; make the base a float"
        trace.emit("assert", (fraction.is_whole.number,), (), message)
    # A value of its own, so that its uses can be told from those of the whole number.
    result = operate("or", fraction.whole.dtype, fraction.whole, fraction.whole)
    result.fraction, trace.checks_if_used[result.number] = fraction, check
    return result


def _of_fractions(function: Callable[..., Any], *values: Any) -> Scalar | None:
    fractions = [getattr(own, "fraction", None) for own in values]
    if not any(fractions):
        return None
    is_whole = reduce(operator.and_, (own.is_whole for own in fractions if own))
    whole = function(*(own.whole if own else value for own, value in zip(fractions, values, strict=True)))
    return _checked_if_used(Fraction(is_whole, whole, lambda to: function(*(convert(own, to) for own in values))))


def _multiply_out(base: Any, exponent: int) -> Any:
    if exponent < 2:
        return base if exponent else constant(1, base.dtype)
    half = _multiply_out(base * base, exponent // 2)
    return half * base if exponent % 2 else half


def _bitwise(name: str, symbol: str) -> Callable[[Any, Any], Scalar]:
    def compute(a: Any, b: Any) -> Scalar:
        dtype = _integer_type(symbol, a, b)
        a, b = convert(a, dtype), convert(b, dtype)
        result = operate(name, dtype, a, b)
        bounds = [bits for bits in map(magnitude_bits, (a, b)) if bits is not None]
        if bounds and (name == "and" or len(bounds) == 2):
            result.magnitude_bits = min(bounds) if name == "and" else max(bounds)
        return result

    return compute


def _shift(name: str, symbol: str) -> Callable[[Any, Any], Any]:
    def compute(a: Any, count: Any) -> Any:
        _integer_type(symbol, a, count)
        dtype, count = number_type(a), known(count)
        if not isinstance(count, Scalar) and count < 0:
            raise CompileError("negative shift count")
        if isinstance(count, Scalar) and magnitude_bits(count) is None and current().checked:
            negative = _comparison("lt")(count, 0)
            current().emit("assert", ((~negative).number,), (), "negative shift count")
        a, count = convert(a, dtype), convert(count, u64)
        # The IR takes the count modulo the width, and Python shifts everything out.
        within = count.known < dtype.bits if count.known is not None else operator.lt(count, dtype.bits)
        if name == "shr" and dtype.is_signed:
            result = operate(name, dtype, a, convert(select(within, count, dtype.bits - 1), u64))
        else:
            result = convert(select(within, operate(name, dtype, a, count), 0), dtype)
        if name == "shr":
            result.magnitude_bits = magnitude_bits(a)
        return result

    return compute


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    def compute(a: Any, b: Any) -> Any:
        if isinstance(known(a), int) and isinstance(known(b), int):
            return constant(getattr(operator, name)(known(a), known(b)), bool_)
        dtype = common_type((a, b))
        if dtype is not bool_:
            dtype = number_type(a, b)
        result = operate(name, bool_, convert(a, dtype), convert(b, dtype))
        if dtype is u64:
            # No type holds both a negative number and every u64.
            for side, signs in ((a, (-1, 0)), (b, (0, -1))):
                if not isinstance(side, Scalar) or side.dtype.is_signed:
                    result = select(side < 0, getattr(operator, name)(*signs), result)
        return result

    return compute


def _negate(a: Scalar) -> Scalar:
    if (fraction := _of_fractions(operator.neg, a)) is not None:
        return fraction
    if a.known is not None:
        return constant(-a.known, number_type(a))
    result = apply("neg", number_type(a), a)
    result.is_never_positive = result.dtype.is_signed and magnitude_bits(a) is not None
    return result


def _define(name: str, compute: Callable[[Any, Any], Any], reflects: bool = True) -> None:
    def forward(a: Scalar, b: Any) -> Any:
        return NotImplemented if not is_number(b) else weakly(compute, a, b) if a.is_weak else compute(a, b)

    def backward(b: Scalar, a: Any) -> Any:
        return NotImplemented if not is_number(a) else weakly(compute, a, b) if b.is_weak else compute(a, b)

    setattr(Scalar, f"__{name}__", forward)
    if reflects:
        setattr(Scalar, f"__r{name}__", backward)


_define("add", _ring("add", operator.add, lambda a, b: max(a, b) + 1))
_define("sub", _ring("sub", operator.sub, None))
_define("mul", _ring("mul", operator.mul, operator.add))
_define("truediv", _divide)
_define("floordiv", lambda a, b: _divide_whole(a, b, False))
_define("mod", lambda a, b: _divide_whole(a, b, True))
_define("divmod", lambda a, b: (a // b, a % b))
_define("pow", _power)
_define("lshift", _shift("shl", "<<"))
_define("rshift", _shift("shr", ">>"))
for _name, _symbol in (("and", "&"), ("or", "|"), ("xor", "^")):
    _define(_name, _bitwise(_name, _symbol))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define(_name, _comparison(_name), reflects=False)
for _name, _unary in {
    "neg": _negate,
    "pos": lambda a: a,
    "abs": lambda a: apply("abs", number_type(a), a) if a.known is None else constant(abs(a.known), number_type(a)),
    "invert": lambda a: apply("not", _integer_type("~", a), a),
    # A key of a dict has to be known when compiling.
    "hash": lambda a: hash(a.__index__()),
}.items():
    setattr(Scalar, f"__{_name}__", partialmethod(lambda a, compute: weakly(compute, a), _unary))
