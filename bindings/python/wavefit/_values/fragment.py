"""A matrix that the lanes of a wave hold together, and what acts on each of its elements."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._dtypes import DType, as_dtype, f32, f64, i8, i32, i64
from .._errors import CompileError
from .entrywise import Entrywise
from .scalar import Scalar, common_type, constant, convert, describe, known, require_number
from .trace import current

Shape = tuple[int, int]
# A row's or a column's number is below 2 to this power.
_POSITION_BITS = 8


class FragmentType(NamedTuple):
    dtype: DType
    shape: Shape

    def make(self, name: str, *operands: int) -> "Fragment":
        """By an operation of the IR."""
        return Fragment(current().define(name, operands), self)

    def sides(self) -> list[int]:
        return [constant(side, i64).number for side in self.shape]

    def convert(self, value: Any) -> "Fragment":
        """A number stands for all elements."""
        if isinstance(value, Fragment):
            return value.astype(self.dtype)
        return self.make("fragment_splat", convert(value, self.dtype).number, *self.sides())


class Fragment(Entrywise):
    """A matrix that a wave holds. Operators and functions act on each element, and `@` is the matrix product."""

    __slots__ = ("number", "type")
    # Makes NumPy's scalars leave `a * b` to us.
    __array_ufunc__ = None

    def __init__(self, number: int, type: FragmentType) -> None:
        self.number, self.type = number, type

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """Its rows and its columns."""
        return self.type.shape

    @property
    def described(self) -> str:
        return "a {} x {} fragment of {}".format(*self.shape, self.dtype)

    def __bool__(self) -> bool:
        raise CompileError(f"{self.described} has no truth value; use `wf.select` or `wf.fragment_map`")

    def __getitem__(self, index: Any) -> Any:
        raise CompileError(f"{self.described} cannot be indexed, since no lane has it all; use `wf.fragment_map`")

    def _entrywise(self, function: Callable[..., Any], *operands: Any) -> Any:
        return each(function, *operands)

    def __matmul__(self, other: Any) -> "Fragment":
        sums = {i8: i32, f64: f64}.get(self.dtype, f32)
        zeros = FragmentType(sums, (self.shape[0], require_fragment(other).shape[1])).convert(0)
        return fragment_mma(self, other, zeros)

    def astype(self, dtype: Any) -> "Fragment":
        """Converts each element."""
        to = as_dtype(dtype, current().default_float)
        return self if to is self.dtype else each(lambda element: convert(element, to), self)

    @property
    def T(self) -> "Fragment":
        """The transpose."""
        return FragmentType(self.dtype, self.shape[::-1]).make("fragment_transpose", self.number)

    def sum(self, axis: int, keepdims: bool = False) -> "Fragment":
        """The sums along an axis, which stays with a length of 1."""
        return self._reduce("sum", axis, keepdims)

    def min(self, axis: int, keepdims: bool = False) -> "Fragment":
        """The least elements along an axis, which stays with a length of 1. A NaN is ignored."""
        return self._reduce("min", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Fragment":
        """The greatest elements along an axis, which stays with a length of 1. A NaN is ignored."""
        return self._reduce("max", axis, keepdims)

    def _reduce(self, name: str, axis: Any, keepdims: Any) -> "Fragment":
        # Without it, NumPy's result would be broadcast along the other axis.
        if keepdims is not True or not isinstance(known(axis), int) or not -2 <= known(axis) < 2:
            raise CompileError(f"a fragment keeps its two axes; write `{name}(axis=0, keepdims=True)`, or `axis=1`")
        axis, own = known(axis) % 2, self
        if name == "sum" and self.dtype.bits < (32 if self.dtype.is_float else 64):
            own = self.astype(f32 if self.dtype.is_float else i64)
        shape = (self.shape[0], 1) if axis else (1, self.shape[1])
        result = FragmentType(own.dtype, shape).make(f"fragment_{name}", own.number, constant(axis, i64).number)
        return result.astype(self.dtype) if self.dtype.is_float else result


def require_fragment(value: Any) -> Fragment:
    if not isinstance(value, Fragment):
        raise CompileError(f"a fragment is needed here, not {describe(value)}")
    return value


def common_fragment_type(values: Sequence[Any]) -> FragmentType:
    """Of numbers, and of fragments whose sides are equal or 1."""
    rows, columns = zip(*(own.shape for own in values if isinstance(own, Fragment)), strict=True)
    elements = (Scalar(-1, own.dtype) if isinstance(own, Fragment) else own for own in values)
    return FragmentType(common_type(elements), (max(rows), max(columns)))


def mapped(function: Callable[..., Any], fragments: Sequence[Fragment]) -> Fragment:
    """The fragment of `function(row, column, *elements)`."""
    trace = current()
    position = [Scalar(trace.number(), i64, _POSITION_BITS) for _ in range(2)]
    arguments = position + [Scalar(trace.number(), own.dtype) for own in fragments]
    trace.emit("map", [own.number for own in fragments], [own.number for own in arguments])
    # A map has no effects, and so no checks of Python's rules.
    checked, trace.checked = trace.checked, False
    with trace.into(trace.block, deeper=True):
        value = function(*arguments)
        element = convert(value, common_type([value]))
    trace.checked = checked
    return FragmentType(element.dtype, common_fragment_type(fragments).shape).make("end_map", element.number)


def each(function: Callable[..., Any], *values: Any) -> Any:
    """Applies a function of numbers to each element. A number stands for all elements."""

    def one(row: Scalar, column: Scalar, *elements: Scalar) -> Any:
        rest = iter(elements)
        return function(*(next(rest) if isinstance(own, Fragment) else require_number(own) for own in values))

    return mapped(one, [own for own in values if isinstance(own, Fragment)])


def fragment_mma(a: Fragment, b: Fragment, c: Fragment) -> Fragment:
    """`a @ b + c`, by the target's matrix instructions. Sums are `i32` for `i8`, `f64` for `f64`, and else `f32`."""
    return require_fragment(c).type.make("fragment_mma", *(require_fragment(own).number for own in (a, b, c)))
