"""`+=` and its like on memory, which must give the sequential result in a parallel loop too, and reductions."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from .._dtypes import DType, f32, i32, u32
from .._errors import CompileError
from . import functions
from .arithmetic import number_type
from .liveness import root
from .matrix import Matrix, elementwise, operand
from .scalar import Scalar, coerce, common_type, convert
from .trace import Block, current
from .views import Storage, View

ATOMICS: dict[Callable[..., Any], str] = {
    operator.add: "atomic_add",
    operator.sub: "atomic_sub",
    operator.and_: "atomic_and",
    operator.or_: "atomic_or",
    operator.xor: "atomic_xor",
}
_SYNTAX = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_SYNTAX_OF_TRUTH = {ast.And: "and", ast.Or: "or"}
_EXTREMES = {"min": "min", "minimum": "min", "fmin": "min", "max": "max", "maximum": "max", "fmax": "max"}


class ParallelLoop:
    """The open parallel loop. Values numbered below `limit` are the same in all its iterations."""

    def __init__(self, limit: int, rank: int, block: tuple[int, ...]) -> None:
        self.limit, self.rank, self.block = limit, rank, block
        self._owners: dict[Storage, set[Any]] = {}
        self._undecided: list[tuple[Storage, Block, Block]] = []

    def is_outer(self, value: Any) -> bool:
        return not isinstance(value, Scalar) or value.known is not None or value.number < self.limit

    def note(self, element: View) -> None:
        """Records how an update finds its element: by a rule that gives each iteration its own, or by none."""
        rule = tuple(getattr(axis.start, "affine", None) for axis in element.axes)
        is_own = len({step[0] for step in rule if step}) == self.rank
        self._owners.setdefault(element.storage, set()).add(rule if is_own else None)

    def either(self, storage: Storage, atomic: Block, plain: Block) -> None:
        """Puts the atomic form here, for `close` to replace if it is not needed."""
        current().block.append(atomic)
        self._undecided.append((storage, atomic, plain))

    def close(self) -> None:
        for storage, atomic, plain in self._undecided:
            if len(self._owners[storage]) == 1 and None not in self._owners[storage]:
                atomic[:] = plain


def atomic(name: str, element: View, *values: Scalar) -> Any:
    """An atomic operation on one number."""
    trace, storage = current(), element.storage
    if storage.dtype.bits < 32 or storage.space == "private":
        what = "is private" if storage.space == "private" else f"holds {storage.dtype}"
        raise CompileError(f"atomics need a global or shared array of 32 or 64 bits, and `{storage.name}` {what}")
    storage.is_written |= name != "atomic_load"
    if trace.parallel:
        trace.parallel.note(element)
    operands = [*element.operands(), *(value.number for value in values)]
    return trace.emit(name, operands) if name == "atomic_store" else Scalar(trace.define(name, operands), storage.dtype)


def update(target: View, function: Callable[[Any, Any], Any], value: Any) -> None:
    """`target op= value`."""
    for element, entry in target.pair_with(value):
        _update_number(element, function, entry)


def _update_number(element: View, function: Callable[[Any, Any], Any], value: Any) -> None:
    trace, storage = current(), element.storage
    with trace.into([]) as plain:
        element.store(function(element.read(), value))
    loop = trace.parallel
    if loop is None or storage.space == "private":
        trace.block.append(plain)
    elif storage.dtype.bits >= 32:
        with trace.into([]) as shared:
            if function in ATOMICS:
                atomic(ATOMICS[function], element, coerce(value, storage.dtype, f"`{storage.name}`"))
            else:
                _swap_until_it_holds(element, lambda old: function(old, value))
        loop.either(storage, shared, plain)
    elif storage.space == "parameter" and all(loop.is_outer(axis.start) for axis in element.axes):
        raise CompileError(f"every iteration updates this element, and {storage.dtype} has no atomics; use 32 bits")
    else:
        trace.block.append(plain)


def _swap_until_it_holds(element: View, change: Callable[[Scalar], Any]) -> None:
    trace, bits = current(), f"u{element.dtype.bits}"
    label = trace.define("loop")
    old = atomic("atomic_load", element)
    found = atomic("atomic_cas", element, old, convert(change(old), element.dtype))
    trace.emit("if", ((functions.bit_cast(found, bits) == functions.bit_cast(old, bits)).number,))
    trace.emit("break", (label,))
    trace.emit("end")
    trace.emit("end")


class Accumulator:
    """A variable from outside a parallel loop that the loop reduces into. Meanwhile it lives in scratch memory."""

    def __init__(self, name: str, initial: Any, dtype: DType) -> None:
        self.dtype = self.wanted = dtype
        stored = dtype if dtype.bits >= 32 else f32 if dtype.is_float else i32 if dtype.is_signed else u32
        shape = initial.shape if isinstance(initial, Matrix) else ()
        whole = current().inputs.add_scratch(name, stored, shape or (1,)).view(len(shape))
        self.view = whole if shape else whole.part(0)
        self.view.store(initial)

    def add(self, name: str, part: View, value: Any) -> Any:
        """Notes the type that the variable needs for this, and gives the old value."""
        value = operand(value)
        numbers = [Scalar(-1, self.wanted), *(value.entries if isinstance(value, Matrix) else [value])]
        self.wanted = number_type(*numbers) if name in ("atomic_add", "atomic_sub") else common_type(numbers)
        olds = [atomic(name, element, convert(entry, part.dtype)) for element, entry in part.pair_with(value)]
        return olds[0] if len(olds) == 1 else None

    def result(self) -> Any:
        return elementwise(lambda entry: convert(entry, self.dtype), self.view.read())


def as_reduction(node: ast.AST) -> tuple[ast.expr, str, list[ast.expr]] | None:
    """The target, the atomic and the other operands, if a statement has the form of a reduction."""
    if isinstance(node, ast.AugAssign) and type(node.op) in _SYNTAX:
        return node.target, f"atomic_{_SYNTAX[type(node.op)]}", [node.value]
    if not (isinstance(node, ast.Assign) and len(node.targets) == 1):
        return None
    target, value = node.targets[0], node.value
    if isinstance(value, ast.Constant) and isinstance(value.value, (int, float)):
        return target, "atomic_store", [value]
    if isinstance(value, ast.BinOp):
        name, operands = _SYNTAX.get(type(value.op)), [value.left, value.right]
    elif isinstance(value, ast.BoolOp):
        name, operands = _SYNTAX_OF_TRUTH.get(type(value.op)), value.values
    elif isinstance(value, ast.Call) and not value.keywords:
        name, operands = _EXTREMES.get(_last_name(value.func)), value.args
    else:
        return None
    others = [own for own in operands if ast.unparse(own) != ast.unparse(target)]
    if name and others and len(others) == len(operands) - 1 and (name != "sub" or others[0] is operands[1]):
        return target, f"atomic_{name}", others
    return None


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def reduced_in(body: list[ast.stmt]) -> set[str]:
    """The names that a loop's body only ever reduces into."""
    mentions: dict[str | None, int] = {}
    kinds: dict[str | None, set[str]] = {}
    for node in (inner for statement in body for inner in ast.walk(statement)):
        if isinstance(node, ast.Name):
            mentions[node.id] = mentions.get(node.id, 0) + 1
        elif isinstance(node, ast.Call) and _last_name(node.func).startswith("atomic_") and node.args:
            mentions[root(node.args[0])] = mentions.get(root(node.args[0]), 0) - 1
            kinds.setdefault(root(node.args[0]), set())
        elif form := as_reduction(node):
            target, kind, others = form
            is_repeated = isinstance(node, ast.Assign) and kind != "atomic_store"
            mentions[root(target)] = mentions.get(root(target), 0) - 1 - is_repeated
            # Operations of two kinds would give a result that depends on their order.
            kind = ast.unparse(others[0]) if kind == "atomic_store" else kind.replace("_sub", "_add")
            kinds.setdefault(root(target), set()).add(kind)
    return {name for name, own in kinds.items() if name and mentions[name] == 0 and len(own) <= 1}
