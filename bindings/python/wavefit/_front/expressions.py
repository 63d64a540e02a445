"""Expressions, but for calls."""

import ast
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from types import FunctionType
from typing import Any

from .._dtypes import DType, as_dtype, is_scalar_type
from .._errors import CompileError
from . import array_folds, calls, functions, indexing, library, sequences, targets
from .control import branch
from .frame import Frame, reads
from .matrix import COMPONENTS, Matrix, operand, with_shape
from .messages import Hole, Text
from .scalar import Scalar, common_type, describe, is_number, known, magnitude_bits, select
from .source import is_ours, is_users
from .trace import current
from .views import View

OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.MatMult: ("@", operator.matmul),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}
_UNARY: dict[type, Callable[..., Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}


@reads(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Any:
    if isinstance(node.value, complex):
        raise CompileError("a kernel has no complex numbers; use a pair of floats, or a `wf.vec2`")
    return node.value


@reads(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Any:
    return frame.look_up(node.id)


@reads(ast.NamedExpr)
def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    value = frame.read(node.value)
    targets.assign(frame, node.target, value)
    return value


def read_all(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    values: list[Any] = []
    for node in nodes:
        values += sequences.items(frame.read(node.value)) if isinstance(node, ast.Starred) else [frame.read(node)]
    return values


@reads(ast.Tuple, ast.List)
def _display(frame: Frame, node: ast.Tuple | ast.List) -> Any:
    values = read_all(frame, node.elts)
    return values if isinstance(node, ast.List) else tuple(values)


@reads(ast.Set)
def _set(frame: Frame, node: ast.Set) -> Any:
    values = read_all(frame, node.elts)
    if calls.is_dynamic(values):
        raise CompileError("a set of run-time values can stand only after `in`; use a tuple")
    return frozenset(map(known, values))


@reads(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Any:
    made: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        made.update({known(frame.read(key)): frame.read(value)} if key else frame.read(value))
    return made


@reads(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*(frame.read(part) if part else None for part in (node.lower, node.upper, node.step)))


def own_method(value: Any, name: str) -> FunctionType | None:
    """A method that the user wrote, which is read as the kernel is."""
    method = getattr(type(value), name, None)
    return method if isinstance(method, FunctionType) and is_users(method) else None


def binary(kind: type, a: Any, b: Any) -> Any:
    symbol, function = OPERATORS[kind]
    name, aliases, operands = function.__name__.rstrip("_"), current().aliases, (a, b)
    # The second may have changed the first.
    aliases.require_latest(a)
    if method := own_method(a, f"__{name}__"):
        return calls.call(method, a, b)
    if method := own_method(b, f"__r{name}__"):
        return calls.call(method, b, a)
    if kind is ast.MatMult and all(isinstance(own, View) and len(own.lengths) == 1 for own in (a, b)):
        return array_folds.dot(a, b)
    if isinstance(a, View) or isinstance(b, View):
        a, b = _loaded(a, b, kind), _loaded(b, a, kind)
    if isinstance(a, (list, tuple)) != isinstance(b, (list, tuple)) and kind is ast.Mult:
        a, b = known(a), known(b)
    if isinstance(a, str) and kind is ast.Mod:
        raise CompileError("a kernel formats text with f-strings only")
    try:
        return aliases.result_of(current().inputs.evaluate(function, a, b), operands)
    except TypeError:
        hint = "; make a `wf.Vector` of it" if isinstance(a, (list, tuple)) or isinstance(b, (list, tuple)) else ""
        raise CompileError(f"`{symbol}` does not apply to {describe(a)} and {describe(b)}{hint}") from None


def _loaded(value: Any, other: Any, kind: type) -> Any:
    if not isinstance(value, View):
        return value
    return with_shape(value, other.shape) if isinstance(other, Matrix) and kind is not ast.MatMult else operand(value)


@reads(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Any:
    # A long sum is a deep tree, which must not need a deep stack.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = frame.read(chain[-1].left)
    for link in reversed(chain):
        right = frame.read(link.right)
        with frame.at(link):
            value = binary(type(link.op), value, right)
    return value


@reads(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    value = frame.read(node.operand)
    if isinstance(node.op, ast.Not):
        return functions.logical_not(value)
    if isinstance(node.op, ast.Invert) and isinstance(value, bool):
        return not value
    function = _UNARY[type(node.op)]
    if method := own_method(value, f"__{function.__name__}__"):
        return calls.call(method, value)
    return current().aliases.result_of(function(operand(value) if isinstance(value, View) else value), [value])


def _short_circuit(frame: Frame, stops_at: bool, operands: Sequence[Callable[[], Any]]) -> Any:
    """`or` stops at the first true operand, and `and` at the first false one."""
    value = operands[0]()
    if len(operands) == 1:
        return value
    holds = functions.truth(value)
    if not isinstance(holds, Scalar):
        return value if holds == stops_at else _short_circuit(frame, stops_at, operands[1:])
    sides = (lambda: stops_at if holds is value else value), lambda: _short_circuit(frame, stops_at, operands[1:])
    return branch(frame, holds, sides if stops_at else (sides[1], sides[0]), None)


def _later(frame: Frame, node: ast.expr) -> Callable[[], Any]:
    return lambda: frame.read(node)


@reads(ast.BoolOp)
def _boolean(frame: Frame, node: ast.BoolOp) -> Any:
    return _short_circuit(frame, isinstance(node.op, ast.Or), [_later(frame, own) for own in node.values])


@reads(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    holds = functions.truth(frame.read(node.test))
    if isinstance(holds, Scalar):
        return branch(frame, holds, (_later(frame, node.body), _later(frame, node.orelse)), None)
    return frame.read(node.body if holds else node.orelse)


@reads(ast.Compare)
def _comparison(frame: Frame, node: ast.Compare) -> Any:
    values = [frame.read(node.left)]

    def link(kind: ast.cmpop, right: ast.expr) -> Callable[[], Any]:
        def next_pair() -> Any:
            if isinstance(right, ast.Set) and isinstance(kind, (ast.In, ast.NotIn)):
                values.append(tuple(read_all(frame, right.elts)))
            else:
                values.append(frame.read(right))
            return compare(type(kind), *values[-2:])

        return next_pair

    return _short_circuit(frame, False, list(map(link, node.ops, node.comparators)))


def compare(kind: type, a: Any, b: Any) -> Any:
    if (isinstance(a, DType) or isinstance(b, DType)) and is_scalar_type(a) and is_scalar_type(b):
        a, b = as_dtype(a), as_dtype(b)
    if kind in (ast.Is, ast.IsNot):
        if is_number(a) and is_number(b) and (isinstance(a, Scalar) or isinstance(b, Scalar)):
            raise CompileError("`is` cannot compare run-time numbers; use `==`")
        return (a is b) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn):
        return _contains(b, a) if kind is ast.In else functions.logical_not(_contains(b, a))
    if isinstance(a, (tuple, list)) and isinstance(b, (tuple, list)):
        current().aliases.require_latest(a)
        return _compare_sequences(kind, a, b)
    return binary(kind, a, b)


def _compare_sequences(kind: type, a: Sequence[Any], b: Sequence[Any]) -> Any:
    result = OPERATORS[kind][1](len(a), len(b))
    for left, right in reversed(list(zip(a, b, strict=False))):
        result = functions.select(compare(ast.Eq, left, right), result, compare(kind, left, right))
    return result


def _contains(container: Any, value: Any) -> Any:
    if isinstance(container, (range, sequences.Range)):
        number, rest = divmod(value - container.start, container.step)
        return (rest == 0) & (number >= 0) & (number < sequences.length(container))
    if isinstance(container, View) and not container.is_short():
        return calls.call(library.holds, container, value)
    if isinstance(container, str):
        return value in container
    return reduce(operator.or_, (compare(ast.Eq, value, item) for item in sequences.items(container)), False)


def subscript(value: Any, index: Any) -> Any:
    if isinstance(value, View):
        return value.part(index).read()
    if method := own_method(value, "__getitem__"):
        return calls.call(method, value, index)
    if is_number(value):
        raise CompileError(f"{describe(value)} cannot be indexed")
    if isinstance(value, tuple) and isinstance(index, tuple):
        return reduce(subscript, index, value)
    if isinstance(value, (range, sequences.Range, sequences.Counted)) and isinstance(known(index), Scalar):
        own = sequences.counted(value)
        return own.item(index if magnitude_bits(index) is not None else select(index < 0, index + own.length, index))
    inputs, aliases = current().inputs, current().aliases
    aliases.require_latest(value, with_parts=False)
    if isinstance(value, (tuple, list, Matrix)):
        return inputs.adopt(aliases.part_of(indexing.item(value, index), value), is_from_host=False)
    return inputs.evaluate(operator.getitem, value, known(index))


@reads(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    return subscript(frame.read(node.value, with_parts=False), frame.read(node.slice))


def transposed(value: Any) -> Any:
    """A view, where NumPy's would be."""
    aliases = current().aliases
    if not isinstance(value, View):
        return aliases.part_of(operand(value).T, value)
    if len(value.lengths) == 1:
        return value
    return aliases.loaded_early(aliases.numpy_array(operand(value).T), [value.storage.number])


def attribute(value: Any, name: str) -> Any:
    aliases = current().aliases
    if isinstance(value, View) and name not in ("shape", "ndim", "size", "dtype"):
        if name in tuple(COMPONENTS):
            return value.component(name).read()
        if name in array_folds.NAMES:
            return functools.partial(array_folds.over_array, name, value)
        if name in ("T", "transpose"):
            return transposed(value) if name == "T" else functools.partial(transposed, value)
        if not hasattr(Matrix, name):
            raise CompileError(f"{value.described} has no `{name}` in a kernel")
        value = aliases.numpy_array(operand(value))
    if isinstance(value, Matrix) and name == "T":
        return transposed(value)
    if isinstance(value, Matrix) and (name == "mean" or (name in array_folds.NAMES and aliases.is_numpys(value))):
        return functools.partial(array_folds.over_array, name, value)
    if isinstance(value, Matrix) and name in ("ndim", "size", "dtype"):
        return {"ndim": len(value.shape), "size": len(value.entries), "dtype": common_type(value.entries)}[name]
    if isinstance(value, Scalar) and value.dtype.is_integer and name in ("bit_count", "bit_length"):
        return functools.partial(getattr(functions, name), value)
    if isinstance(value, Scalar) and name not in ("dtype", "astype"):
        raise CompileError(f"{describe(value)} has no `{name}`")
    getter = getattr(getattr(type(value), name, None), "fget", None)
    if isinstance(getter, FunctionType) and not is_ours(getter) and is_users(getter):
        return calls.call(getter, value)
    return current().inputs.attribute(value, name, name)


@reads(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    return attribute(frame.read(node.value, with_parts=False), node.attr)


@reads(ast.JoinedStr)
def _text(frame: Frame, node: ast.JoinedStr) -> Any:
    return Text.joined(frame.read(part) for part in node.values)


@reads(ast.FormattedValue)
def _hole(frame: Frame, node: ast.FormattedValue) -> Any:
    value, spec = frame.read(node.value), frame.read(node.format_spec) if node.format_spec else ""
    if not isinstance(spec, str):
        raise CompileError("a format must be known when compiling")
    return Hole(repr(value) if node.conversion == ord("r") and isinstance(value, str) else value, spec)


def _generate(frame: Frame, clauses: Sequence[ast.comprehension], sequence: Any) -> Iterator[None]:
    """Binds the names for each item of a comprehension in turn. `sequence` is that of the first clause."""
    for item in sequences.items(sequence):
        current().aliases.require_unchanged(sequence)
        targets.assign(frame, clauses[0].target, item)
        for test in clauses[0].ifs:
            holds = functions.truth(frame.read(test))
            if isinstance(holds, Scalar):
                raise CompileError("a list's length must be known when compiling, so this condition must be too")
            if not holds:
                break
        else:
            yield from _generate(frame, clauses[1:], frame.read(clauses[1].iter)) if clauses[1:] else [None]


@reads(ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
def _comprehension(frame: Frame, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> Any:
    if isinstance(node, ast.SetComp):
        raise CompileError("a kernel does not support set comprehensions")
    with frame.comprehension(node) as scope:
        sequence = scope.read(node.generators[0].iter)
        steps = _generate(scope, node.generators, sequence)
        if isinstance(node, ast.DictComp):
            return {known(scope.read(node.key)): scope.read(node.value) for _ in steps}
        items = (scope.read(node.elt) for _ in steps)
        return list(items) if isinstance(node, ast.ListComp) else sequences.ahead_of_time(items, [sequence])
