"""A number that is known only when the kernel runs, and conversions between numbers.

Python's own numbers stand for themselves. They have no type until they meet one.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType, as_dtype, bool_, f64, i64, promote, promote_for_literal
from .._errors import CompileError
from .trace import active, current


class Scalar:
    """A value of the IR. `arithmetic` gives it its operators."""

    # Makes NumPy's scalars leave `a * b` to us.
    __array_ufunc__ = None
    # Its value, if it is an integer constant.
    known: int | None = None
    # The operation and the operands that have made it, if it is a sum, a difference, a product or a wider integer.
    origin: tuple[Any, ...] | None = None
    is_never_positive = False
    fraction: "Fraction | None" = None
    # Whether it stands for a number of Python's, and so has no type until it meets one.
    is_weak = False

    def __init__(self, number: int, dtype: DType, magnitude_bits: int | None = None) -> None:
        self.number, self.dtype = number, dtype
        # Set if it is an integer that cannot be negative, and is below 2 to this power.
        self.magnitude_bits = magnitude_bits

    def __repr__(self) -> str:
        return f"<{self.dtype} at run time>"

    def __index__(self) -> int:
        if self.known is None:
            raise CompileError("this needs a value that is known when compiling, and it is known only at run time")
        return self.known

    def __bool__(self) -> bool:
        return bool(self.__index__())

    def __format__(self, spec: str) -> str:
        return format(self.__index__(), spec)

    def astype(self, kind: Any) -> "Scalar":
        return convert(self, as_dtype(kind, current().default_float))


class Fraction(NamedTuple):
    """What an integer stands for that comes from a power, and so is a float in Python if an exponent is negative."""

    is_whole: Any
    whole: Any
    # Works it out in a float type.
    real: Callable[[DType], Scalar]


def is_number(value: Any) -> bool:
    return isinstance(value, (Scalar, int, float, np.number, np.bool_))


def is_integer(value: Any) -> bool:
    return value.dtype.is_integer if isinstance(value, Scalar) else isinstance(value, (int, np.integer))


def known(value: Any) -> Any:
    """A constant of a type as a Python number; anything else as it is."""
    if isinstance(value, Scalar):
        return value if value.known is None else value.known
    return value.item() if isinstance(value, np.generic) else value


def describe(value: Any) -> str:
    """What a value is, for a message."""
    if isinstance(value, Scalar):
        return f"a number of type {value.dtype}"
    if isinstance(value, (tuple, list)):
        return f"a {type(value).__name__} of {len(value)}"
    if value is None or isinstance(value, (int, float, str, complex)):
        return f"`{value!r}`"
    return getattr(value, "described", None) or f"an object of type `{type(value).__name__}`"


def require_number(value: Any) -> Any:
    if not is_number(value):
        raise CompileError(f"a number is needed here, not {describe(value)}")
    return value


def common_type(values: Iterable[Any]) -> DType:
    dtype, literals = None, []
    for value in values:
        if isinstance(value, Scalar) and value.is_weak:
            literals.append(value)
        elif isinstance(value, Scalar):
            dtype = value.dtype if dtype is None or dtype is value.dtype else promote(dtype, value.dtype)
        elif isinstance(require_number(value), np.generic) and not isinstance(value, float):
            dtype = promote(dtype or bool_, as_dtype(value.dtype))
        else:
            literals.append(value)
    for literal in literals:
        example = _example(literal, dtype) if isinstance(literal, Scalar) else literal
        dtype = promote_for_literal(dtype, example, current().default_float)
    return dtype or bool_


def _example(weak: Scalar, met: DType | None) -> float:
    """A constant that would get the type that every value of a weak number does."""
    bits = weak.magnitude_bits
    if (
        weak.dtype is i64
        and met
        and met.is_integer
        and met is not i64
        and not (bits is not None and met.holds(2**bits - 1))
    ):
        raise CompileError(f"whether this fits {met} is known only at run time")
    return 1.0 if weak.dtype.is_float else 1


def _with_weakness(value: Any, is_weak: bool) -> Any:
    if isinstance(value, tuple):
        return tuple(_with_weakness(own, is_weak) for own in value)
    if isinstance(value, Scalar) and value.dtype in (i64, f64) and value.is_weak != is_weak:
        value = copy.copy(value)
        value.is_weak = is_weak
    return value


def weakly(compute: Callable[..., Any], *values: Any) -> Any:
    """Among Python's own numbers, and weak ones that stand for those, it works in 64 bits as Python does."""
    kinds = [
        value.is_weak if isinstance(value, Scalar) else isinstance(value, (int, float)) and None for value in values
    ]
    if False in kinds or True not in kinds:
        return compute(*values)
    trace = current()
    before, trace.default_float = trace.default_float, f64
    result = compute(*_with_weakness(values, False))
    trace.default_float = before
    return _with_weakness(result, True)


def polynomial(number: Any, depth: int = 12) -> dict[tuple[int, ...], int]:
    """An integer as a sum of products of values: the coefficient of each, by their numbers."""
    number = known(number)
    if not isinstance(number, Scalar):
        return {(): number} if number else {}
    if not (number.origin and depth):
        return {(number.number,): 1}
    name, *operands = number.origin
    first, second = (polynomial(own, depth - 1) for own in (*operands, 0)[:2])
    terms = [*first.items(), *((key, -factor if name == "sub" else factor) for key, factor in second.items())]
    if name == "mul":
        terms = [(tuple(sorted(a + b)), x * y) for a, x in first.items() for b, y in second.items()]
    total: dict[tuple[int, ...], int] = {}
    for key, factor in terms:
        total[key] = total.get(key, 0) + factor
    return {key: factor for key, factor in total.items() if factor}


def operate(name: str, dtype: DType, *operands: Scalar) -> Scalar:
    """An operation of the IR whose result has this type."""
    return Scalar(current().define(name, [operand.number for operand in operands]), dtype)


def constant(number: Any, dtype: DType) -> Scalar:
    if dtype.is_float:
        return Scalar(current().define("constant", (), (dtype.name, float(number))), dtype)
    least, greatest = dtype.limits
    if dtype is bool_:
        number = bool(number)
    elif isinstance(number, float):
        number = int(min(max(number, least), greatest)) if number == number else 0  # noqa: PLR0124
    else:
        number = (number - least) % (greatest - least + 1) + least
    result = Scalar(current().define("constant", (), (dtype.name, number)), dtype)
    result.known, result.magnitude_bits = number, number.bit_length() if number >= 0 else None
    return result


def convert(value: Any, dtype: DType) -> Scalar:
    """An explicit conversion: integers wrap, and floats become integers by rounding toward zero."""
    if isinstance(value, Scalar) and value.dtype is dtype:
        return _with_weakness(value, False) if value.is_weak else value
    value = known(require_number(value))
    if not isinstance(value, Scalar):
        return constant(value, dtype)
    if dtype.is_float and value.fraction:
        return select(value.fraction.is_whole, convert(value.fraction.whole, dtype), value.fraction.real(dtype))
    if dtype is bool_:
        return operate("ne", bool_, value, constant(0, value.dtype))
    result = Scalar(current().define("cast", (value.number,), dtype.name), dtype)
    bits = magnitude_bits(value)
    if dtype.is_integer and bits is not None and bits <= dtype.bits - dtype.is_signed:
        result.magnitude_bits = bits
    if dtype.is_integer and dtype.bits >= 32:
        result.origin = ("cast", value) if value.dtype.is_integer and dtype.bits > value.dtype.bits else None
    return result


def coerce(value: Any, dtype: DType, target: str) -> Scalar:
    """An implicit conversion, for a store or an annotation. It may round and wrap, but does not drop a fraction."""
    number = known(require_number(value))
    if dtype.is_integer and isinstance(number, float) and number.is_integer():
        value = number = int(number)
    if dtype.is_integer and common_type([value]).is_float:
        raise CompileError(f"{target} holds {dtype}, and this is a float; convert it with `int(...)` or `round(...)`")
    if dtype.is_integer and isinstance(value, int) and not dtype.holds(value):
        raise CompileError(f"{target} holds {dtype}, which {value} does not fit")
    return convert(value, dtype)


def magnitude_bits(value: Scalar) -> int | None:
    if value.magnitude_bits is None and not (value.dtype.is_signed or value.dtype.is_float):
        return value.dtype.bits
    return value.magnitude_bits


def select(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` on numbers that have both been evaluated."""
    if not isinstance(known(condition), Scalar):
        return a if condition else b
    dtype = common_type((a, b))
    return operate("select", dtype, convert(condition, bool_), convert(a, dtype), convert(b, dtype))


def position(sequence: Any, index: Any) -> Any:
    """An index into a sequence in registers, that counts from its start."""
    if isinstance(index, slice):
        return index
    index, length = known(index), len(sequence)
    if not (is_integer(index) or (isinstance(index, Scalar) and index.dtype.bits == 1)):
        raise CompileError(f"an index must be an integer, not {describe(index)}")
    if not length or (isinstance(index, int) and not -length <= index < length):
        if not length or active.trace is None or active.trace.is_certain():
            raise IndexError(f"index {index} is out of range for {describe(sequence)}")
        # Under a run-time condition, it may never be reached.
        current().emit(
            "assert", (constant(False, bool_).number,), (), f"index {index} is out of range for {describe(sequence)}"
        )
        return 0
    if isinstance(index, int):
        return index
    if index.magnitude_bits is None and index.dtype.is_signed:
        index = select(index < 0, index + length, index)
    if current().checked:
        within = (index >= 0) & (index < length)
        current().emit(
            "assert", (within.number, index.number), (), f"index {{}} is out of range for {describe(sequence)}"
        )
    return index
