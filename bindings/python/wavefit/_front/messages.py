"""The text of `print`, `assert` and `raise`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .. import _printing as printing
from .._dtypes import bool_
from .._errors import CompileError
from .._values.complex import Complex
from .._values.matrix import Matrix, operand
from .._values.scalar import Scalar, known
from .._values.trace import current
from .._values.views import View


class Hole(NamedTuple):
    """A value in an f-string."""

    value: Any
    spec: str


class Text:
    """A string with run-time numbers in it."""

    described = "a text"

    def __init__(self, pieces: Iterable[Any]) -> None:
        self._pieces = [own for piece in pieces for own in _pieces(piece, "")]

    @classmethod
    def of(cls, value: Any) -> "Text":
        return cls([value])

    @classmethod
    def joined(cls, pieces: Iterable[Any]) -> Any:
        return cls(pieces).simplest()

    def simplest(self) -> "str | Text":
        return "".join(self._pieces) if all(isinstance(piece, str) for piece in self._pieces) else self

    def __add__(self, other: Any) -> "Text":
        return Text([self, other])

    def __radd__(self, other: Any) -> "Text":
        return Text([other, self])

    def template(self) -> tuple[str, list[int]]:
        """The builder's template, and the values for its holes."""
        text = (
            _hole(own) if isinstance(own, Hole) else own.replace("{", "{{").replace("}", "}}") for own in self._pieces
        )
        return "".join(text), [piece.value.number for piece in self._pieces if isinstance(piece, Hole)]


def _hole(hole: Hole) -> str:
    dtype = hole.value.dtype
    kind = float if dtype.is_float else bool if dtype is bool_ else int
    format(kind(), hole.spec)
    if set(hole.spec) & set("{}"):
        raise CompileError("a brace cannot be a format's fill")
    return printing.hole(kind, hole.spec)


def _pieces(value: Any, spec: str, is_inner: bool = False) -> Iterator[Any]:
    if isinstance(value, Hole):
        yield from _pieces(*value)
    elif isinstance(value, Text):
        yield from value._pieces
    elif isinstance(value, Complex):
        yield from ("(", *_pieces(value.real, spec), *_pieces(value.imag, f"+{spec}"), "j)")
    elif isinstance(known(value), Scalar):
        yield Hole(value, spec)
    elif isinstance(value, (Matrix, View, list)) or type(value) is tuple:
        items = list(operand(value) if isinstance(value, View) else value)
        yield "(" if isinstance(value, tuple) else "["
        for place, item in enumerate(items):
            yield ", " * (place > 0)
            yield from _pieces(item, spec, is_inner=True)
        yield "," * (len(items) == 1) + ")" if isinstance(value, tuple) else "]"
    else:
        yield (
            repr(value)
            if is_inner and isinstance(value, str)
            else current().inputs.evaluate(format, known(value), spec)
        )


def print_line(*values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    """`print`."""
    pieces = [piece for value in values for piece in (sep, value)][1:]
    template, numbers = Text([*pieces, printing.ending(end)]).template()
    current().emit("print", numbers, (), template)
