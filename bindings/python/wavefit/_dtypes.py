"""The scalar types, and the type that an operation on two of them has."""

import math
from typing import Any, ClassVar

import numpy as np

from ._errors import ArgumentError, CompileError

# The least and the greatest magnitude of each float that has arithmetic.
_MAGNITUDES = {"f16": (2.0**-24, 65504.0), "bf16": (2.0**-133, 3.38e38), "f32": (2.0**-149, 3.4028235e38)}
_BY_NAME: dict[str, "DType"] = {}
_BY_NUMPY: dict[Any, "DType"] = {}


class DType:
    """A scalar type, such as `wf.f32`. Calling it converts a number or a vector."""

    # Converting is known to the layer of the kernel's values, which sets this.
    _cast: ClassVar[Any]

    def __init__(self, name: str, bits: int, numpy: str | None = None) -> None:
        self.name, self.bits = name, bits
        self.numpy = np.dtype(numpy) if numpy else None
        self.is_integer, self.is_signed, self.is_float = name[0] in "iu", name[0] == "i", "f" in name
        _BY_NAME[name] = self
        if numpy:
            _BY_NUMPY[self.numpy] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Any:
        return as_dtype, (self.name,)

    def __call__(self, value: Any = 0) -> Any:
        return self._cast(value, self)

    @property
    def itemsize(self) -> int:
        """The bytes of an element."""
        return (self.bits + 7) // 8

    @property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest value."""
        if self.is_float:
            return -math.inf, math.inf
        return (-(1 << self.bits - 1), (1 << self.bits - 1) - 1) if self.is_signed else (0, (1 << self.bits) - 1)

    def holds(self, number: float) -> bool:
        """Whether a Python number keeps its value in this type, but for rounding."""
        if self.is_float:
            least, greatest = _MAGNITUDES.get(self.name, (0, math.inf))
            return not (0 < abs(number) < least or greatest < abs(number) < math.inf)
        return isinstance(number, int) and self.limits[0] <= number <= self.limits[1]


bool_ = DType("bool", 1, "?")
i8, i16, i32, i64 = (DType(f"i{bits}", bits, f"int{bits}") for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (DType(f"u{bits}", bits, f"uint{bits}") for bits in (8, 16, 32, 64))
f16, f32, f64 = (DType(f"f{bits}", bits, f"float{bits}") for bits in (16, 32, 64))
bf16 = DType("bf16", 16)
f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz = (DType(f"f8{form}", 8) for form in ("e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"))
_OF_ML_DTYPES = {"bfloat16": bf16, "float8_e4m3fn": f8e4m3, "float8_e5m2": f8e5m2}
_OF_ML_DTYPES |= {"float8_e4m3fnuz": f8e4m3fnuz, "float8_e5m2fnuz": f8e5m2fnuz}


def as_dtype(kind: Any, default_float: DType = f64) -> DType:
    """The type that a `wf.f32`, a name, a NumPy type, `bool`, `int` or `float` stands for."""
    if isinstance(kind, DType):
        return kind
    if kind is float:
        return default_float
    if isinstance(kind, str) and kind in _BY_NAME:
        return _BY_NAME[kind]
    try:
        own = np.dtype(kind if kind is not None else object)
        return _BY_NUMPY.get(own.newbyteorder("=")) or _OF_ML_DTYPES[own.type.__name__]
    except (KeyError, TypeError, ValueError):
        raise ArgumentError(f"`{kind}` is no type of Wavefit's; those are {', '.join(_BY_NAME)}") from None


def is_scalar_type(kind: Any) -> bool:
    if isinstance(kind, type):
        return kind in (bool, int, float) or issubclass(kind, np.generic)
    return isinstance(kind, (DType, np.dtype))


def promote(a: DType, b: DType) -> DType:
    """As in NumPy, but a float is never widened for an integer, and 64-bit integers stay integers."""
    if a is b or b is bool_:
        return a
    if a is bool_:
        return b
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if a.is_float and a.bits == b.bits:
        return f32
    if a.is_signed == b.is_signed:
        return a if a.bits > b.bits else b
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    return u64 if unsigned is u64 else _BY_NAME[f"i{max(signed.bits, 2 * unsigned.bits)}"]


def promote_for_literal(dtype: DType | None, number: float, default_float: DType) -> DType:
    """A Python number takes the type that it meets, if it fits that."""
    if isinstance(number, bool):
        return dtype or bool_
    candidates: tuple[DType | None, ...]
    if dtype and dtype.is_float:
        candidates = (dtype, f32, f64)
    elif isinstance(number, float):
        candidates = (default_float, f64)
    else:
        candidates = (u64, i64) if dtype is u64 else (None if dtype is bool_ else dtype, i64, u64)
    for candidate in candidates:
        if candidate and candidate.holds(number):
            return promote(dtype, candidate) if dtype is u64 else candidate
    raise CompileError(f"the number {number} does not fit 64 bits")
