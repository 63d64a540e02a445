"""Statements, but for loops."""

import ast
import operator
from typing import Any

from .._dtypes import bool_
from .._errors import CompileError
from .._values import functions
from .._values.records import Records
from .._values.scalar import Scalar, convert
from .._values.trace import current
from .._values.views import View
from . import operators, reductions, sequences, targets, updates
from .control import branch
from .frame import Frame, reads
from .liveness import root
from .merging import RESULT
from .messages import Hole, Text


@reads(ast.Pass)
def _nothing(frame: Frame, node: ast.Pass) -> None:
    pass


@reads(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    frame.read(node.value)


def _reduces(frame: Frame, node: ast.stmt) -> bool:
    """Runs the statement if it adds to variables from before the parallel loop."""
    steps = reductions.steps_of(node) if frame.accumulators else []
    owners = [frame.accumulators.get(root(step.target)) for step in steps]
    if not any(owners):
        return False
    for owner, step in zip(owners, steps, strict=True):
        if owner is None:
            raise CompileError("a reduction cannot share its statement with another assignment")
        keeps_nan = step.function is not None and reductions.keeps_nan(step.kind, frame.read(step.function))
        part, value = targets.locate(frame, step.target).get(), frame.read(step.operand)
        owner.add(step.kind, part, value)
        if keeps_nan:
            owner.note_nan(part, value)
    return True


@reads(ast.Assign)
def _assign(frame: Frame, node: ast.Assign) -> None:
    if _reduces(frame, node):
        return
    current().naming = getattr(node.targets[0], "id", "")
    value = frame.read(node.value)
    for target in node.targets:
        targets.assign(frame, target, value)


@reads(ast.AnnAssign)
def _annotated(frame: Frame, node: ast.AnnAssign) -> None:
    if isinstance(node.target, ast.Name):
        frame.declared[node.target.id] = frame.read(node.annotation)
        current().naming = node.target.id
    if node.value:
        targets.assign(frame, node.target, frame.read(node.value))


@reads(ast.AugAssign)
def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    if _reduces(frame, node):
        return
    target = targets.locate(frame, node.target)
    old, function = target.get(), operators.OPERATORS[type(node.op)][1]
    if isinstance(old, View) and not old.outer_rank:
        if function is operator.matmul:
            old.store(operators.binary(ast.MatMult, old.read(), frame.read(node.value)))
        else:
            updates.update_element(old, function, lambda: frame.read(node.value))
        return
    value = frame.read(node.value)
    if isinstance(old, Records):
        is_partwise = old.kind is complex and function in (operator.add, operator.sub)
        whole = value if is_partwise else operators.binary(type(node.op), old.read(), value)
        targets.write(old, whole, function if is_partwise else None)
        return
    if isinstance(old, View) and function is not operator.matmul:
        targets.write(old, value, function)
        return
    aliases, kind = current().aliases, type(node.op)
    if method := operators.own_method(old, f"__i{function.__name__.rstrip('_')}__"):
        new = current().call(method, old, value)
    elif isinstance(old, list):
        new = operators.binary(kind, old, list(sequences.items(value)) if kind is ast.Add else value)
    else:
        new = operators.binary(kind, old, value)
    if isinstance(old, View):
        old.store(new)
    elif isinstance(old, (list, dict)):
        targets.change(target, old, new)
    elif aliases.is_numpys(old):
        targets.change(target, old, targets.in_type_of(old, new))
    elif isinstance(node.target, ast.Name):
        targets.bind(frame, node.target.id, new)
    else:
        target.set(new)


@reads(ast.Delete)
def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise CompileError("a kernel supports `del` of names only")
        frame.names.pop(target.id, None)


@reads(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    if _reduces(frame, node):
        return
    with frame.at(node.test):
        holds = functions.truth(frame.read(node.test))
    if isinstance(holds, Scalar):
        sides = (lambda: frame.run(node.body)), lambda: frame.run(node.orelse)
        branch(frame, holds, sides, frame.liveness.after[node])
    else:
        frame.run(node.body if holds else node.orelse)


@reads(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    if current().parallel is not frame.returning.parallel:
        raise CompileError("`return` cannot leave a parallel loop; `continue` ends an iteration")
    value = frame.read(node.value) if node.value else None
    if node.value:
        value = targets.conform(value, frame.declared.get(RESULT), f"the result of `{frame.definition.name}`")
    frame.returning.take(frame, frame.names | {RESULT: value})


def _fail(holds: Any, message: Any) -> None:
    text = Text.of(message)
    if holds is False and current().is_certain() and isinstance(text.simplest(), str):
        raise CompileError(f"this always fails: {text.simplest()}")
    template, numbers = text.template()
    current().emit("assert", (convert(holds, bool_).number, *numbers), (), template)


@reads(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    holds = functions.truth(frame.read(node.test))
    message = node.msg or ast.copy_location(ast.Constant(ast.unparse(node.test)), node)
    if isinstance(holds, Scalar) and any(isinstance(own, ast.Call) for own in ast.walk(message)):
        # Python makes the message only on a failure.
        branch(frame, holds, (lambda: None, lambda: _fail(False, frame.read(message))), frame.liveness.after[node])
    elif holds is not True:
        _fail(holds, frame.read(message))


@reads(ast.Raise)
def _raise(frame: Frame, node: ast.Raise) -> None:
    if node.exc is None:
        raise CompileError("there is no exception to raise again")
    kind, reasons = (node.exc.func, node.exc.args) if isinstance(node.exc, ast.Call) else (node.exc, [])
    parts = [part for reason in reasons for part in (": ", Hole(frame.read(reason), ""))]
    _fail(False, Text.joined([ast.unparse(kind), *parts]))
    frame.reachable = False
