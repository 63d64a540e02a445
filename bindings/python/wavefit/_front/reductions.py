"""Variables from before a parallel loop that its iterations add to, and the statements that do so."""

import ast
import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType, bool_, f32, i32, u32
from .._errors import CompileError
from .._values import functions
from .._values.arithmetic import number_type
from .._values.complex import Complex, is_complex, parts
from .._values.matrix import Matrix, Vector, build, elementwise, operand
from .._values.scalar import Scalar, common_type, convert
from .._values.trace import current
from .._values.views import Storage, View
from . import updates
from .declarations import declare_array, valid_name
from .liveness import root

_OPERATORS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.BitXor: "xor"}
_OPERATORS |= {ast.BitAnd: "and", ast.BitOr: "or", ast.And: "and", ast.Or: "or"}
_EXTREMES = {"min": "min", "minimum": "min", "fmin": "min", "max": "max", "maximum": "max", "fmax": "max"}
_EXTREME_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "min": (min, np.minimum, np.fmin, functions.least),
    "max": (max, np.maximum, np.fmax, functions.greatest),
}


class Accumulator:
    """Such a variable during the loop, when it lives in a temporary. A complex one is a vector there."""

    def __init__(self, name: str, initial: Any, dtype: DType) -> None:
        self.dtype = self.wanted = dtype
        self._is_complex = is_complex(initial)
        initial = Vector(parts(initial)) if self._is_complex else initial
        stored = dtype if dtype.bits >= 32 else f32 if dtype.is_float else i32 if dtype.is_signed else u32
        shape = initial.shape if isinstance(initial, Matrix) else ()
        storage = Storage(valid_name(name), stored, shape or (1,), "global", current().number())
        declare_array(storage, "temporary_array")
        whole = storage.view(len(shape))
        self.view = whole if shape else whole.part(0)
        self.view.store(initial)
        self._name, self._initial, self._before = name, initial, current().gap()
        self._nans: Accumulator | None = None

    def add(self, kind: str, part: View, value: Any) -> Any:
        """Applies an atomic, gives the old value, and notes the type that the variable needs for it."""
        if self._is_complex and kind not in ("add", "sub") or is_complex(value) and not self._is_complex:
            raise CompileError(
                f"a parallel loop can only add to a complex number, which starts as one: `{self._name} = 0j`"
            )
        value = Vector(parts(value)) if self._is_complex else operand(value)
        numbers = [Scalar(-1, self.wanted), *(value.entries if isinstance(value, Matrix) else [value])]
        self.wanted = number_type(*numbers) if kind in ("add", "sub", "mul") else common_type(numbers)
        olds = []
        for element, entry in part.pair_with(value):
            own = convert(entry, part.dtype)
            if kind == "mul":
                updates.swap_until_it_holds(element, own.__mul__)  # type: ignore[operator]
            else:
                olds.append(updates.atomic(f"atomic_{kind}", element, own))
        return build(part.lengths, olds) if part.lengths else next(iter(olds), None)

    def note_nan(self, part: View, value: Any) -> None:
        """Makes the result NaN where the value is, which an atomic minimum or maximum would ignore."""
        if not self.dtype.is_float:
            return
        if self._nans is None:
            with current().into(self._before):
                self._nans = Accumulator(f"{self._name}_is_nan", functions.isnan(self._initial), bool_)
        self._nans.add("or", View(self._nans.view.storage, part.axes, part.element_rank), functions.isnan(value))

    def result(self) -> Any:
        value = elementwise(lambda entry: convert(entry, self.dtype), self.view.read())
        if self._is_complex:
            return Complex(*value)
        return functions.select(self._nans.result(), math.nan, value) if self._nans else value


def keeps_nan(kind: str, function: Any) -> bool:
    """Whether the function in `best = max(best, v)` gives NaN for a NaN. It must be what its name says."""
    if not any(function is own for own in _EXTREME_FUNCTIONS[kind]):
        raise CompileError(f"a parallel loop can reduce only with the `{kind}` of Python, NumPy or Wavefit")
    return function is np.minimum or function is np.maximum


class Step(NamedTuple):
    """One operand that a statement combines a target with."""

    target: ast.expr
    kind: str
    operand: ast.expr
    # What is called, for a minimum or a maximum.
    function: ast.expr | None = None


def steps_of(node: ast.AST) -> list[Step]:
    """What a statement does, if it has the form of a reduction."""
    if isinstance(node, ast.AugAssign) and type(node.op) in _OPERATORS:
        return [Step(node.target, _OPERATORS[type(node.op)], node.value)]
    if isinstance(node, ast.If):
        return _keeps_extreme(node)
    if not (isinstance(node, ast.Assign) and len(node.targets) == 1):
        return []
    target, value = node.targets[0], node.value
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        every = list(map(_assigns, target.elts, value.elts))
        return [step for steps in every for step in steps] if all(every) else []
    return _assigns(target, value)


def _same(a: ast.expr, b: ast.expr) -> bool:
    return ast.unparse(a) == ast.unparse(b)


def _assigns(target: ast.expr, value: ast.expr) -> list[Step]:
    if isinstance(value, ast.Constant) and isinstance(value.value, (int, float)):
        return [Step(target, "store", value)]
    if isinstance(value, ast.BinOp) and (kind := _OPERATORS.get(type(value.op))):
        if _same(target, value.right) and kind != "sub":
            return [Step(target, kind, value.left)]
        before = _assigns(target, value.left) if isinstance(value.left, ast.BinOp) else []
        return [*before, Step(target, kind, value.right)] if before or _same(target, value.left) else []
    if isinstance(value, ast.BoolOp):
        others = [own for own in value.values if not _same(own, target)]
        rest = ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), ast.BoolOp(value.op, others)))
        step = Step(target, _OPERATORS[type(value.op)], ast.fix_missing_locations(ast.copy_location(rest, value)))
        return [step] if 0 < len(others) < len(value.values) else []
    if isinstance(value, ast.Call) and not value.keywords and (kind := _EXTREMES.get(_last_name(value.func))):
        others = [own for own in value.args if not _same(own, target)]
        return [Step(target, kind, own, value.func) for own in others] if len(others) < len(value.args) else []
    return []


def _keeps_extreme(node: ast.If) -> list[Step]:
    """`if v > best: best = v`, however it is turned."""
    match node:
        case ast.If(ast.Compare(left, [order], [right]), [ast.Assign([target], value)], []):
            if isinstance(order, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
                lesser, greater = (left, right) if isinstance(order, (ast.Lt, ast.LtE)) else (right, left)
                for kind, kept, replaced in (("min", lesser, greater), ("max", greater, lesser)):
                    if _same(kept, value) and _same(replaced, target):
                        return [Step(target, kind, value)]
    return []


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _mentions(*nodes: ast.AST) -> Counter[str | None]:
    return Counter(inner.id for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name))


def reduced_in(body: list[ast.stmt]) -> set[str]:
    """The names that a loop's body only ever reduces into, and in one way: two would depend on their order."""
    others, kinds = _mentions(*body), defaultdict(set)
    pending: list[ast.AST] = list(body)
    while pending:
        node = pending.pop()
        steps = steps_of(node)
        for name in {root(step.target) for step in steps}:
            others[name] -= _mentions(node)[name] - _mentions(*(step.operand for step in steps))[name]
        for target, kind, value, _ in steps:
            kinds[root(target)].add(ast.unparse(value) if kind == "store" else kind.replace("sub", "add"))
        if isinstance(node, ast.Call) and _last_name(node.func).startswith("atomic_") and node.args:
            others[root(node.args[0])] -= 1
            kinds[root(node.args[0])] |= set()
        pending += [step.operand for step in steps] or ast.iter_child_nodes(node)
    return {name for name, own in kinds.items() if name and others[name] == 0 and len(own) <= 1}
