"""Small vectors and matrices. They are values, held in registers, and work on the host too."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import is_scalar_type
from .._errors import CompileError
from .fragment import Fragment, each
from .scalar import describe, is_number, require_number

COMPONENTS = "xyzw"


class MatrixType(NamedTuple):
    """`wf.Vector[wf.f32, 3]` or `wf.Matrix[wf.f32, 2, 2]`. Calling it makes one, from entries or from one for all."""

    dtype: Any
    shape: tuple[int, ...]

    def __call__(self, *entries: Any) -> "Matrix":
        if len(entries) == 1:
            entries = (with_shape(entries[0], self.shape),)
        flat = list(_leaves(entries or [0]))
        if len(flat) not in (1, math.prod(self.shape)):
            raise CompileError(f"{self} has {math.prod(self.shape)} entries, not {len(flat)}")
        return build(self.shape, flat * (math.prod(self.shape) // len(flat))).astype(self.dtype)

    def __repr__(self) -> str:
        kind = "Vector" if len(self.shape) == 1 else "Matrix"
        return f"{kind}[{getattr(self.dtype, '__name__', self.dtype)}, {', '.join(map(str, self.shape))}]"


def _leaves(value: Any) -> Iterator[Any]:
    if is_number(value):
        yield value
    elif isinstance(value, str) or not hasattr(value, "__iter__"):
        require_number(value)
    else:
        for item in value.tolist() if isinstance(value, np.ndarray) else value:
            yield from _leaves(item)


def with_shape(value: Any, shape: tuple[int, ...]) -> Any:
    """Reads a piece of an array that is to have this shape. Any other value stays as it is."""
    return value.load_as(shape) if hasattr(value, "load_as") else value


def build(shape: tuple[int, ...], entries: Iterable[Any]) -> "Matrix":
    result = object.__new__(Vector if len(shape) == 1 else Matrix)
    result.shape, result.entries = shape, tuple(entries)
    return result


def operand(value: Any) -> Any:
    """A number or a matrix, from either of those, nested sequences, or a small piece of an array."""
    if is_number(value) or isinstance(value, Matrix):
        return value
    if hasattr(value, "load_as"):
        return value.load_as(None)
    if not isinstance(value, (tuple, list, range, np.ndarray)):
        return require_number(value)
    return Matrix(value)


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    """Applies a function of numbers to each entry. A number stands for all entries."""
    if any(isinstance(value, Fragment) for value in values):
        return each(function, *values)
    shape = next((value.shape for value in values if isinstance(value, Matrix)), None)
    operands = [operand(with_shape(value, shape) if shape else value) for value in values]
    matrices = [value for value in operands if isinstance(value, Matrix)]
    if not matrices:
        return function(*operands)
    first = matrices[0]
    for other in matrices:
        if other.shape != first.shape:
            raise CompileError(f"{describe(first)} and {describe(other)} do not have one shape")
    columns = (value.entries if isinstance(value, Matrix) else [value] * len(first.entries) for value in operands)
    return build(first.shape, map(function, *columns))


def _total(terms: Iterable[Any]) -> Any:
    return reduce(operator.add, terms)


def _binary(function: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: NotImplemented if b is None or isinstance(b, str) else elementwise(function, a, b)


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _binary(function), _binary(lambda b, a: function(a, b))


class Matrix:
    """`wf.Matrix([[a, b], [c, d]])`. Operators act on each entry, and `@` is the matrix product."""

    __slots__ = ("entries", "shape")
    __array_ufunc__ = None
    shape: tuple[int, ...]
    entries: tuple[Any, ...]

    def __new__(cls, *items: Any) -> Any:
        given = items[0] if len(items) == 1 and not is_number(items[0]) else items
        rows = [operand(row) for row in (given.tolist() if isinstance(given, np.ndarray) else given)]
        shapes = {row.shape if isinstance(row, Matrix) else () for row in rows}
        if len(shapes) != 1 or len(inner := shapes.pop()) > 1:
            raise CompileError("a vector is made of one or more numbers, and a matrix of rows of one length")
        return build((len(rows), *inner), _leaves(rows))

    def __class_getitem__(cls, item: Any) -> MatrixType:
        dtype, *shape = item if isinstance(item, tuple) else (item,)
        is_valid = len(shape) == (1 if cls is Vector else 2) and all(isinstance(n, int) and n > 0 for n in shape)
        if not (is_valid and is_scalar_type(dtype)):
            raise CompileError("these types are written as `wf.Vector[wf.f32, 3]` and `wf.Matrix[wf.f32, 2, 3]`")
        return MatrixType(dtype, tuple(shape))

    def __reduce__(self) -> Any:
        return build, (self.shape, self.entries)

    @staticmethod
    def zeros(*shape: int) -> "Matrix":
        """A vector or a matrix of zeros."""
        return build(shape, [0.0] * math.prod(shape))

    @staticmethod
    def identity(n: int) -> "Matrix":
        """The identity matrix."""
        return build((n, n), (float(i == j) for i in range(n) for j in range(n)))

    @property
    def described(self) -> str:
        return f"a vector of {len(self)}" if len(self.shape) == 1 else "a {} x {} matrix".format(*self.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tolist()})"

    def tolist(self) -> list[Any]:
        """Its entries, or its rows as lists."""
        return [row.tolist() if isinstance(row, Matrix) else row for row in self]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.tolist(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        if len(self.shape) == 1:
            return iter(self.entries)
        width = self.shape[1]
        return (build((width,), self.entries[start : start + width]) for start in range(0, len(self.entries), width))

    def __bool__(self) -> bool:
        raise CompileError(f"{self.described} has no truth value; use `.any()` or `.all()`")

    def __getitem__(self, index: Any) -> Any:
        from .indexing import item  # A run-time index needs the structures, of which this is one.

        return item(self, index)

    def __getattr__(self, name: str) -> Any:
        """The components: `x`, `y`, `z` and `w`, and vectors of them such as `xy`."""
        if set(name) <= set(COMPONENTS) and len(self.shape) == 1 and set(name) <= set(COMPONENTS[: len(self)]):
            chosen = [self.entries[COMPONENTS.index(letter)] for letter in name]
            return chosen[0] if len(name) == 1 else build((len(name),), chosen)
        raise AttributeError(f"a {type(self).__name__.lower()} has no `{name}` that suits its shape")

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)

    def __neg__(self) -> Any:
        return elementwise(operator.neg, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return elementwise(abs, self)

    def __invert__(self) -> Any:
        return elementwise(lambda entry: not entry if isinstance(entry, bool) else ~entry, self)

    def __matmul__(self, other: Any) -> Any:
        other = operand(other)
        if not isinstance(other, Matrix) or self.shape[-1] != other.shape[0]:
            raise CompileError(f"{self.described} cannot be multiplied by {describe(other)}")
        if len(self.shape) == 2:
            return Matrix([row @ other for row in self])
        return functions.in_32_bits(lambda a, b: _total(map(operator.mul, a, b)), self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return Matrix(other) @ self

    def astype(self, dtype: Any) -> "Matrix":
        """Converts each entry."""
        return functions.cast(self, dtype)

    @property
    def T(self) -> "Matrix":
        """The transpose."""
        return self if len(self.shape) == 1 else Matrix(list(zip(*self, strict=True)))

    def transpose(self) -> "Matrix":
        """The transpose."""
        return self.T

    def dot(self, other: Any) -> Any:
        """`self @ other`."""
        return self @ with_shape(other, self.shape[-1:])

    def cross(self, other: Any) -> Any:
        """The cross product: a vector for vectors of 3, and a number for vectors of 2."""
        a, b = self, operand(with_shape(other, self.shape))
        if a.shape not in ((2,), (3,)) or getattr(b, "shape", None) != a.shape:
            raise CompileError(f"a cross product needs two vectors of 2 or 3, not {a.described} and {describe(b)}")
        z = a.x * b.y - a.y * b.x
        return z if len(a) == 2 else Vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, z)

    def outer(self, other: Any) -> "Matrix":
        """The outer product of two vectors."""
        other = operand(other)
        return Matrix([entry * other for entry in self])

    def norm_squared(self) -> Any:
        """The sum of the squares of the entries."""
        return functions.in_32_bits(lambda own: _total(entry * entry for entry in own.entries), self)

    def norm(self) -> Any:
        """The Euclidean length."""
        return functions.in_32_bits(lambda own: functions.sqrt(own.norm_squared()), functions.as_floats(self))

    def normalized(self) -> "Matrix":
        """Itself over its length."""
        return self * (1 / self.norm())

    def sum(self) -> Any:
        """The sum of the entries."""
        return functions.in_32_bits(lambda own: _total(functions.widened(own).entries), self)

    def prod(self) -> Any:
        """The product of the entries."""
        return functions.in_32_bits(lambda own: reduce(operator.mul, functions.widened(own).entries), self)

    def min(self) -> Any:
        """The least entry."""
        return reduce(functions.minimum, self.entries)

    def max(self) -> Any:
        """The greatest entry."""
        return reduce(functions.maximum, self.entries)

    def any(self) -> Any:
        """Whether some entry is true."""
        return reduce(operator.or_, map(functions.truth, self.entries))

    def all(self) -> Any:
        """Whether every entry is true."""
        return reduce(operator.and_, map(functions.truth, self.entries))

    def trace(self) -> Any:
        """The sum of the diagonal."""
        return Vector(self.entries[:: self._order() + 1]).sum()

    def determinant(self) -> Any:
        """The determinant, of a matrix up to 4 x 4."""
        if self._order(4) == 1:
            return self.entries[0]
        return _total(self.entries[column] * self._cofactor(0, column) for column in range(len(self)))

    def inverse(self) -> "Matrix":
        """The inverse, of a matrix up to 4 x 4."""
        n, own = self._order(4), functions.as_floats(self)
        adjugate = build((n, n), (own._cofactor(j, i) if n > 1 else 1 for i in range(n) for j in range(n)))
        return adjugate * (1 / own.determinant())

    def _cofactor(self, row: int, column: int) -> Any:
        n = len(self)
        kept = (entry for place, entry in enumerate(self.entries) if place // n != row and place % n != column)
        minor = build((n - 1, n - 1), kept).determinant()
        return -minor if (row + column) % 2 else minor

    def _order(self, most: float = math.inf) -> int:
        if self.shape != (len(self), len(self)) or len(self) > most:
            limit = f" up to {most} x {most}" if most < math.inf else ""
            raise CompileError(f"this needs a square matrix{limit}, not {self.described}")
        return len(self)


class Vector(Matrix):
    """`wf.Vector([x, y, z])`, or `wf.Vector(x, y, z)`."""

    __slots__ = ()


from . import functions  # Each of the two needs the other, though only when it is called.
