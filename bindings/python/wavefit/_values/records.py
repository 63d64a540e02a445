"""Arrays of structs and of complex numbers inside a kernel. Each field is an array of its own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import CompileError
from . import complex as complexes
from .matrix import Matrix
from .scalar import describe, is_number
from .trace import current
from .views import View


class Element(NamedTuple):
    """A struct, where in an array it has come from, and how many values the kernel had by then."""

    value: Any
    place: "Records"
    time: int


class Records:
    """Some elements of such an array. `kind` is a dataclass, `complex`, or `None` for NumPy's records.

    An element of NumPy's is a view, as it is there. Any other is read as a value.
    """

    def __init__(self, name: str, kind: Any, fields: dict[str, "View | Records"], ndim: int) -> None:
        self.name, self.kind, self.fields, self.ndim = name, kind, fields, ndim

    @property
    def described(self) -> str:
        return f"the array `{self.name}`" if self.ndim else f"an element of `{self.name}`"

    @property
    def lengths(self) -> tuple[Any, ...]:
        return next(iter(self.fields.values())).lengths[: self.ndim]

    shape = lengths

    def __bool__(self) -> bool:
        raise CompileError(f"{self.described} has no truth value; test a field")

    def __iter__(self) -> Iterator[Any]:
        raise CompileError(f"{self.described} cannot be unrolled; use a `for` loop, or name its fields")

    def field(self, name: str) -> "View | Records":
        if name not in self.fields:
            raise CompileError(f"{self.described} has no field `{name}`; its fields are {', '.join(self.fields)}")
        return self.fields[name]

    def part(self, index: Any) -> "View | Records":
        """A field by its name, or some elements. Nothing is read."""
        if isinstance(index, str):
            return self.field(index)
        given = index if isinstance(index, tuple) else () if index is None else (index,)
        indices = tuple(entry for item in given for entry in (item if isinstance(item, (Matrix, tuple)) else (item,)))
        if len(indices) > self.ndim or any(item is Ellipsis for item in indices):
            raise CompileError(f"{self.described} takes {self.ndim} indices or slices, and no `...`")
        fields = {name: own.part(indices) for name, own in self.fields.items()}
        return Records(self.name, self.kind, fields, self.ndim - sum(not isinstance(own, slice) for own in indices))

    def read(self) -> Any:
        """The element, if that is what it is, and else itself."""
        if self.ndim or self.kind is None:
            return self
        values = {name: own.read() for name, own in self.fields.items()}
        if self.kind is complex:
            return complexes.Complex(**values)
        # Its constructor has run already, and might change the fields again.
        element = object.__new__(self.kind)
        for name, value in values.items():
            object.__setattr__(element, name, value)
        current().elements[id(element)] = Element(element, self, current().count)
        return element

    def pair_with(self, value: Any) -> list[tuple[View, Any]]:
        """Each field that is no struct, with what a value has for it."""
        if isinstance(value, Records) and list(value.fields) == list(self.fields):
            parts = [own.read() for own in value.fields.values()]
        elif self.kind is complex and (is_number(value) or complexes.is_complex(value)):
            parts = list(complexes.parts(value))
        elif self.kind not in (None, complex) and isinstance(value, self.kind):
            parts = [current().inputs.attribute(value, name, name) for name in self.fields]
        elif isinstance(value, tuple) and len(value) == len(self.fields):
            parts = list(value)
        else:
            raise CompileError(f"{describe(value)} cannot be put in {self.described}")
        pairs = zip(self.fields.values(), parts, strict=True)
        return [
            pair for own, part in pairs for pair in (own.pair_with(part) if isinstance(own, Records) else [(own, part)])
        ]
