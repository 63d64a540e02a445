"""Expressions, but for calls."""

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._errors import CompileError
from .._values import functions
from .._values.matrix import operand
from .._values.records import Records
from .._values.scalar import Scalar, known
from .._values.trace import current
from .._values.views import View
from . import sequences, targets
from .control import branch
from .frame import Frame, reads
from .messages import Hole, Text
from .operators import attribute, binary, compare, own_method, subscript

_UNARY: dict[type, Callable[..., Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}


@reads(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Any:
    return node.value


@reads(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Any:
    value = frame.look_up(node.id)
    # A function that changes an array's element has it by reference.
    return value.read() if isinstance(value, Records) else value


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
    if sequences.is_dynamic(values):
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
        return current().call(method, value)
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


@reads(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    return subscript(frame.read(node.value, with_parts=False), frame.read(node.slice))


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
