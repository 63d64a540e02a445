"""Complex numbers of which a part is known only when the kernel runs. Constants stay Python's own."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import CompileError
from . import functions as f
from .numbers import as_float
from .scalar import Scalar, is_integer, is_number, known, select

# A greater power is more accurate through the logarithm.
_MOST_MULTIPLIED_POWER = 16


def is_complex(value: Any) -> bool:
    return isinstance(value, (Complex, complex, np.complexfloating))


def make(real: Any = 0.0, imag: Any = 0.0) -> Any:
    """`complex(real, imag)`."""
    if is_complex(real) or is_complex(imag):
        return Complex(*parts(real)) + Complex(0.0, 1.0) * imag
    if isinstance(real, Scalar) or isinstance(imag, Scalar):
        return Complex(as_float(real), as_float(imag))
    return complex(real, imag)


def parts(value: Any) -> tuple[Any, Any]:
    return (value.real, value.imag) if is_complex(value) else (value, 0.0)


def _both_ways(compute: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(a: Any, b: Any) -> Any:
        return compute(a, b) if is_number(b) or is_complex(b) else NotImplemented

    return forward, lambda b, a: compute(a, b) if is_number(a) or is_complex(a) else NotImplemented


def _partwise(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: Complex(*map(function, parts(a), parts(b)))


def _multiply(a: Any, b: Any) -> "Complex":
    if not (is_complex(a) and is_complex(b)):
        factor, own = (b, a) if is_complex(a) else (a, b)
        return Complex(own.real * factor, own.imag * factor)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Any, b: Any) -> "Complex":
    if not is_complex(b):
        return Complex(a.real / b, a.imag / b)
    # Scaled, so that no square overflows.
    scale = f.maximum(abs(b.real), abs(b.imag))
    x, y = b.real / scale, b.imag / scale
    return _divide(_multiply(a, Complex(x, -y)), b.real * x + b.imag * y)


def _power(base: Any, exponent: Any) -> Any:
    fixed = known(exponent)
    if isinstance(fixed, Scalar) or not is_integer(fixed) or abs(fixed) > _MOST_MULTIPLIED_POWER:
        own = Complex(*parts(base))
        return choose(own == 0, Complex(f.to_float(Complex(*parts(exponent)) == 0), 0.0), exp(log(own) * exponent))
    if fixed < 2:
        return base if fixed == 1 else 1 + 0j if fixed == 0 else 1 / _power(base, -fixed)
    half = _power(base * base, fixed // 2)
    return half * base if fixed % 2 else half


def _is_equal(a: Any, b: Any) -> Any:
    return operator.and_(*map(operator.eq, parts(a), parts(b)))


class Complex:
    __slots__ = ("imag", "real")
    __array_ufunc__ = None
    described = "a complex number"

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag

    __add__, __radd__ = _both_ways(_partwise(operator.add))
    __sub__, __rsub__ = _both_ways(_partwise(operator.sub))
    __mul__, __rmul__ = _both_ways(_multiply)
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __pow__, __rpow__ = _both_ways(_power)
    __eq__, __ne__ = _both_ways(_is_equal)[0], _both_ways(lambda a, b: f.logical_not(_is_equal(a, b)))[0]

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __pos__(self) -> "Complex":
        return self

    def __abs__(self) -> Any:
        return f.hypot(self.real, self.imag)

    def __bool__(self) -> bool:
        raise CompileError("a complex number has no truth value in a kernel; compare it with 0")

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    conj = conjugate


def choose(condition: Any, a: Any, b: Any) -> Complex:
    return Complex(*(select(condition, *pair) for pair in zip(parts(a), parts(b), strict=True)))


def phase(z: Any) -> Any:
    return f.atan2(*parts(z)[::-1])


def rect(radius: Any, angle: Any) -> Any:
    return make(radius * f.cos(angle), radius * f.sin(angle))


def exp(z: Complex) -> Any:
    return rect(f.exp(z.real), z.imag)


def log(z: Complex) -> Complex:
    return Complex(f.log(abs(z)), phase(z))


def sqrt(z: Complex) -> Complex:
    """The greater part has no cancellation, and the other follows from it."""
    greater = f.sqrt(abs(z.real) / 2 + abs(z) / 2)
    lesser = abs(z.imag) / select(greater == 0, 1.0, 2 * greater)
    is_right = z.real >= 0
    return Complex(select(is_right, greater, lesser), f.copysign(select(is_right, lesser, greater), z.imag))


def sin(z: Complex) -> Complex:
    return Complex(f.sin(z.real) * f.cosh(z.imag), f.cos(z.real) * f.sinh(z.imag))


def cos(z: Complex) -> Complex:
    return Complex(f.cos(z.real) * f.cosh(z.imag), -f.sin(z.real) * f.sinh(z.imag))
