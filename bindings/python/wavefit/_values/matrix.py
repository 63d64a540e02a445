"""Small vectors and matrices. They are values, held in registers, and work on the host too."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType, f32, f64, is_scalar_type
from .._errors import CompileError
from . import elimination, numbers
from .entrywise import Entrywise
from .fragment import Fragment, each
from .scalar import Scalar, common_type, describe, is_number, position, require_number, select
from .trace import active

COMPONENTS = "xyzw"
# A larger matrix is inverted by elimination.
_MOST_COFACTORS = 4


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
    object.__setattr__(result, "shape", shape)
    object.__setattr__(result, "entries", tuple(entries))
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
    if on_device := [value for value in values if hasattr(value, "_on_each_element")]:
        return on_device[0]._on_each_element(function, *values)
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


def in_32_bits(compute: Callable[..., Any], *values: Any) -> Any:
    """Works with floats of 16 bits in 32, and rounds once, as NumPy's sums and products do."""
    every = [number for value in values for number in getattr(value, "entries", [value])]
    dtype = common_type(every) if active.trace else f64
    if not (dtype.is_float and dtype.bits == 16):
        return compute(*values)
    return cast(compute(*(cast(value, f32) for value in values)), dtype)


def cast(value: Any, dtype: Any) -> Any:
    """Converts to a type. Integers wrap, and floats become integers by rounding toward zero."""
    return elementwise(lambda number: numbers.cast(number, dtype), value)


DType._cast = staticmethod(cast)


def as_floats(value: Any) -> Any:
    """Integers become floats, and floats stay as they are."""
    return elementwise(numbers.as_float, value)


def _pick(items: list[Any], place: Any) -> Any:
    if not isinstance(place, Scalar):
        return items[place]
    picked = items[0]
    for number in range(1, len(items)):
        picked = elementwise(partial(_either, place == number), items[number], picked)
    return picked


def _either(condition: Any, a: Any, b: Any) -> Any:
    return a if a is b else select(condition, a, b)


class Matrix(Entrywise):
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
        return Matrix, (self.tolist(),)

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

    def _indices(self, index: Any) -> tuple[Any, ...]:
        indices = tuple(index) if isinstance(index, (tuple, Matrix)) else (index,)
        if not 0 < len(indices) <= len(self.shape):
            raise CompileError(f"{self.described} cannot take {len(indices)} indices")
        return indices

    def __getitem__(self, index: Any) -> Any:
        first, *rest = self._indices(index)
        picked = _pick([row[rest[0]] for row in self] if rest else list(self), position(self, first))
        return Matrix(picked) if isinstance(first, slice) else picked

    def with_item(self, index: Any, new: Any) -> "Matrix":
        """A copy in which an entry, a row or a slice is replaced."""
        first, *rest = self._indices(index)
        place, rows, old = position(self, first), list(self), self[(first, *rest)]
        if is_number(old) and not is_number(new):
            raise CompileError(f"{describe(new)} cannot be put in one entry of {self.described}")
        new = elementwise(lambda _, entry: entry, old, new)
        if rest and isinstance(place, slice):
            new = [row.with_item(rest[0], entry) for row, entry in zip(rows[place], new, strict=True)]
        elif rest:
            new = _pick(rows, place).with_item(rest[0], new)
        if isinstance(place, Scalar):
            return Matrix([elementwise(partial(_either, place == at), new, row) for at, row in enumerate(rows)])
        rows[place] = new
        return Matrix(rows)

    def __setitem__(self, index: Any, new: Any) -> None:
        """For plain Python. In a kernel, the name gets a changed copy."""
        self.entries = self.with_item(index, new).entries

    def copy(self) -> "Matrix":
        """Another with the same entries."""
        return build(self.shape, self.entries)

    def __getattr__(self, name: str) -> Any:
        """The components: `x`, `y`, `z` and `w`, and vectors of them such as `xy`."""
        if name and set(name) <= set(COMPONENTS) and len(self.shape) == 1 and set(name) <= set(COMPONENTS[: len(self)]):
            chosen = [self.entries[COMPONENTS.index(letter)] for letter in name]
            return chosen[0] if len(name) == 1 else build((len(name),), chosen)
        raise AttributeError(f"a {type(self).__name__.lower()} has no `{name}` that suits its shape")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Matrix.__slots__:
            return object.__setattr__(self, name, value)
        getattr(self, name)
        for letter, entry in zip(name, [value] if len(name) == 1 else value, strict=True):
            self[COMPONENTS.index(letter)] = entry

    def _entrywise(self, function: Callable[..., Any], *operands: Any) -> Any:
        is_other = any(own is None or isinstance(own, str) for own in operands)
        return NotImplemented if is_other else elementwise(function, *operands)

    def __matmul__(self, other: Any) -> Any:
        other = operand(other)
        if not isinstance(other, Matrix) or self.shape[-1] != other.shape[0]:
            raise CompileError(f"{self.described} cannot be multiplied by {describe(other)}")
        if len(self.shape) == 2:
            return Matrix([row @ other for row in self])
        return in_32_bits(lambda a, b: _total(map(operator.mul, a, b)), self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return Matrix(other) @ self

    def astype(self, dtype: Any) -> "Matrix":
        """Converts each entry."""
        return cast(self, dtype)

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
        return in_32_bits(lambda own: _total(entry * entry for entry in own.entries), self)

    def norm(self) -> Any:
        """The Euclidean length."""
        return in_32_bits(lambda own: numbers.sqrt(own.norm_squared()), as_floats(self))

    def normalized(self) -> "Matrix":
        """Itself over its length."""
        return self * (1 / self.norm())

    def sum(self) -> Any:
        """The sum of the entries."""
        return in_32_bits(lambda own: _total(elementwise(numbers.widened, own).entries), self)

    def prod(self) -> Any:
        """The product of the entries."""
        return in_32_bits(lambda own: reduce(operator.mul, elementwise(numbers.widened, own).entries), self)

    def min(self) -> Any:
        """The least entry."""
        return reduce(numbers.minimum, self.entries)

    def max(self) -> Any:
        """The greatest entry."""
        return reduce(numbers.maximum, self.entries)

    def any(self) -> Any:
        """Whether some entry is true."""
        return reduce(operator.or_, map(numbers.truth, self.entries))

    def all(self) -> Any:
        """Whether every entry is true."""
        return reduce(operator.and_, map(numbers.truth, self.entries))

    def trace(self) -> Any:
        """The sum of the diagonal."""
        return Vector(self.entries[:: self._order() + 1]).sum()

    def determinant(self) -> Any:
        """The determinant."""
        if self._order() > _MOST_COFACTORS:
            return elimination.determinant(as_floats(self).tolist())
        if len(self) == 1:
            return self.entries[0]
        return _total(self.entries[column] * self._cofactor(0, column) for column in range(len(self)))

    def inverse(self) -> "Matrix":
        """The inverse. That of a singular matrix is infinite or NaN."""
        n, own = self._order(), as_floats(self)
        if n > _MOST_COFACTORS:
            return Matrix(elimination.solve(own.tolist(), Matrix.identity(n).tolist()))
        adjugate = build((n, n), (own._cofactor(j, i) if n > 1 else 1 for i in range(n) for j in range(n)))
        return adjugate * numbers.divide(1.0, own.determinant())

    def _cofactor(self, row: int, column: int) -> Any:
        n = len(self)
        kept = (entry for place, entry in enumerate(self.entries) if place // n != row and place % n != column)
        minor = build((n - 1, n - 1), kept).determinant()
        return -minor if (row + column) % 2 else minor

    def _order(self) -> int:
        if self.shape != (len(self), len(self)):
            raise CompileError(f"this needs a square matrix, not {self.described}")
        return len(self)


class Vector(Matrix):
    """`wf.Vector([x, y, z])`, or `wf.Vector(x, y, z)`."""

    __slots__ = ()
