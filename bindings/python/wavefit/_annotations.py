"""What the parameters of a kernel can be annotated with, beside scalar types."""

from typing import Any, NamedTuple, get_args

from ._dtypes import is_scalar_type
from ._errors import ArgumentError
from ._records import has_fields
from ._values.matrix import MatrixType


class ArrayType(NamedTuple):
    """`wf.Array[element, shape]`. What is `None` is taken from the argument."""

    element: Any = None
    dims: tuple[int | str | None, ...] | None = None

    @classmethod
    def subscripted(cls, item: Any) -> "ArrayType":
        element, *rest = item if isinstance(item, tuple) else (item,)
        if (
            not (element is Any or is_scalar_type(element) or isinstance(element, MatrixType) or has_fields(element))
            or len(rest) > 1
        ):
            raise ArgumentError("an array's type is written as `wf.Array[wf.f32, 2]` or `wf.Array[wf.f32, ('n', 3)]`")
        element = None if element is Any else element
        if not rest:
            return cls(element)
        # A type checker wants `Literal[2]` for 2.
        (shape,) = get_args(rest[0]) or rest
        dims = (None,) * shape if isinstance(shape, int) and shape >= 0 else shape
        if not isinstance(dims, (tuple, list)) or not all(dim is None or isinstance(dim, (int, str)) for dim in dims):
            raise ArgumentError(f"{shape!r} is neither a rank nor a tuple of lengths, names and `None`s")
        return cls(element, tuple(dims))

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self.element.shape if isinstance(self.element, MatrixType) else ()

    def __repr__(self) -> str:
        element = getattr(self.element, "__name__", self.element) or "Any"
        if self.dims is None:
            return f"Array[{element}]"
        return f"Array[{element}, {self.dims if any(dim is not None for dim in self.dims) else len(self.dims)}]"


class Const:
    """Marks a parameter whose value is built into the code: `wf.Const`, or `wf.Const[int]`."""

    def __class_getitem__(cls, item: Any) -> type["Const"]:
        return cls
