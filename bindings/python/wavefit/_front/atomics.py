"""The atomic functions, whose first argument is a place rather than a value."""

import ast
from typing import Any

from .._errors import CompileError
from .._values.functions import documented
from .._values.matrix import build
from .._values.scalar import coerce, describe
from .._values.views import View
from . import expressions, targets, updates
from .frame import Frame
from .liveness import root


class Atomic:
    """Called as `f(x[i], value)`, or as `f(x, i, value)`. It gives the old value."""

    __name__: str

    def __init__(self, name: str, doc: str, operands: tuple[str, ...] = ("value",)) -> None:
        self._operands = len(operands)
        documented(self, f"atomic_{name}({', '.join(('element', *operands))})", doc)

    def __repr__(self) -> str:
        return f"wavefit.{self.__name__}"

    def __call__(self, place: Any, *values: Any) -> Any:
        raise CompileError(f"`wf.{self.__name__}` can be used only inside a kernel, on an element of an array")

    def read_call(self, frame: Frame, node: ast.Call) -> Any:
        name = self.__name__
        if node.keywords or len(node.args) <= self._operands:
            raise CompileError(f"`{name}` takes an array's element and {self._operands} more, none of them by name")
        place, values = targets.locate(frame, node.args[0]).get(), expressions.read_all(frame, node.args[1:])
        if not isinstance(place, View):
            raise CompileError(f"`{name}` needs an array's element, such as `x[i]`, not {describe(place)}")
        if indices := values[: len(values) - self._operands]:
            place, values = place.part(tuple(indices)), values[len(indices) :]
        if place.outer_rank and not (values and hasattr(values[0], "entries")):
            raise CompileError(f"`{name}` needs an element of {place.described}, such as `{place.storage.name}[0]`")
        accumulator = frame.accumulators.get(root(node.args[0]))
        if accumulator and self._operands == 1:
            return accumulator.add(name.removeprefix("atomic_"), place, values[0])
        olds = []
        for pairs in zip(*(place.pair_with(value) for value in values or [0]), strict=True):
            operands = [coerce(entry, place.dtype, f"`{place.storage.name}`") for _, entry in pairs[: self._operands]]
            olds.append(updates.atomic(name, pairs[0][0], *operands))
        if name == "atomic_store" or not place.lengths:
            return olds[0]
        return build(getattr(values[0], "shape", place.lengths) if values else place.lengths, olds)


atomic_add = Atomic("add", "Adds to an element such as `x[i]` atomically, and gives its old value.")
atomic_sub = Atomic("sub", "Subtracts from an element atomically, and gives its old value.")
atomic_min = Atomic("min", "Keeps the lesser in an element atomically, and gives its old value. A NaN is ignored.")
atomic_max = Atomic("max", "Keeps the greater in an element atomically, and gives its old value. A NaN is ignored.")
atomic_and = Atomic("and", "`&=` on an element atomically. It gives the old value.")
atomic_or = Atomic("or", "`|=` on an element atomically. It gives the old value.")
atomic_xor = Atomic("xor", "`^=` on an element atomically. It gives the old value.")
atomic_exchange = Atomic("exchange", "Replaces an element atomically, and gives its old value.")
atomic_store = Atomic("store", "Writes an element atomically.")
atomic_cas = Atomic(
    "cas", "Replaces an element that has the expected bits, and gives its old value.", ("expected", "value")
)
atomic_load = Atomic("load", "Reads an element atomically.", ())
