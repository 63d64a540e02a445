"""Calls. A function that the user wrote is read in place; Wavefit's own run now, and emit what they stand for."""

import ast
import functools
import inspect
import operator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from .._errors import CompileError
from .._values.matrix import Matrix
from .._values.scalar import Scalar, describe
from .._values.trace import current
from . import array_folds, atomics, expressions, folds, operators, sequences, standard, targets
from .control import escapable, usable
from .frame import Frame, reads
from .liveness import LIST_CHANGES
from .merging import RESULT
from .sequences import is_dynamic
from .source import definition_at, definition_of, is_library, is_ours, is_users

_MOST_NESTED_CALLS = 48
# These would be called once, when compiling, where the reader expects a call each time.
_IMPURE_MODULES = (
    "random",
    "_random",
    "numpy.random",
    "secrets",
    "time",
    "datetime",
    "os",
    "posix",
    "io",
    "_io",
    "sys",
)
_IMPURE_METHODS = {*LIST_CHANGES, "sort", "remove", "update", "popitem", "setdefault", "add", "discard"}
_IMPURE_METHODS |= {"__setitem__", "__delitem__", "__iadd__", "__imul__", "__ior__"}
_IMPURE_FUNCTIONS = (setattr, delattr, operator.setitem, operator.delitem)


def static(value: Any, *more: Any) -> Any:
    """Evaluates Python when compiling. A loop over the result is unrolled, and a branch on it is chosen then."""
    return (value, *more) if more else value


class Closure:
    """A function that is defined inside a kernel."""

    described = "a function"

    def __init__(self, frame: Frame, node: ast.FunctionDef | ast.Lambda) -> None:
        self.frame, self.definition = frame, definition_at(node, frame.definition.file)
        given, own = node.args, inspect.Parameter
        positional = [(one, own.POSITIONAL_ONLY) for one in given.posonlyargs]
        defaults = [None] * (len(given.posonlyargs + given.args) - len(given.defaults)) + given.defaults
        rows = [
            *zip([*positional, *((one, own.POSITIONAL_OR_KEYWORD) for one in given.args)], defaults, strict=True),
            ((given.vararg, own.VAR_POSITIONAL), None),
            *zip([(one, own.KEYWORD_ONLY) for one in given.kwonlyargs], given.kw_defaults, strict=True),
            ((given.kwarg, own.VAR_KEYWORD), None),
        ]
        self.signature = inspect.Signature(
            [
                own(one.arg, kind, default=frame.read(value) if value else own.empty)
                for (one, kind), value in rows
                if one
            ]
        )
        notes = {name: one.annotation for name, one in self.definition.parameters.items()}
        notes["return"] = getattr(node, "returns", None)
        self.annotations = {name: frame.read(note) for name, note in notes.items() if note}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        frame = Frame(self.definition, self.frame.function, self.frame)
        return _inline(frame, self.signature, self.annotations, arguments, named)


@reads(ast.Lambda)
def _lambda(frame: Frame, node: ast.Lambda) -> Closure:
    return Closure(frame, node)


@reads(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    if any(ast.unparse(own).rpartition(".")[2] != "func" for own in node.decorator_list):
        raise CompileError("a function inside a kernel cannot be decorated")
    frame.names[node.name] = Closure(frame, node)


def annotations_of(function: FunctionType, strict: bool = False) -> dict[str, Any]:
    """With strings evaluated. Unless `strict`, one that cannot be is only a note to the reader."""
    found = {}
    for name, note in function.__annotations__.items():
        try:
            scope = getattr(function, "_wavefit_scope", {})
            found[name] = eval(note, function.__globals__, scope) if isinstance(note, str) else note
        except NameError:
            if strict:
                raise
    return found


@reads(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    start = current().count
    if isinstance(node.func, ast.Attribute) and node.func.attr in LIST_CHANGES:
        target = targets.locate(frame, node.func.value)
        owner = target.get()
        if isinstance(owner, list):
            changed = list(owner)
            result = getattr(changed, node.func.attr)(*expressions.read_all(frame, node.args))
            targets.change(target, owner, changed)
            return result
        function = operators.attribute(owner, node.func.attr)
    elif isinstance(node.func, ast.Attribute):
        with frame.at(node.func):
            owner = frame.read(node.func.value, with_parts=False)
            function = operators.attribute(owner, node.func.attr)
    else:
        owner, function = None, frame.read(node.func)
    if function is static:
        return _static(frame, node)
    if isinstance(function, atomics.Atomic):
        return function.read_call(frame, node)
    if len(node.args) >= 1 and isinstance(node.args[0], (ast.GeneratorExp, ast.ListComp)):
        fold, keywords = folds.named(function), [own.arg for own in node.keywords]
        if fold in ("min", "max") and keywords == ["default"] and len(node.args) == 1 and not current().in_static:
            total = folds.over_comprehension(frame, f"{fold} or default", node.args[0])
            return folds.or_default(total, frame.read(node.keywords[0].value))
        if fold and not keywords and not current().in_static and (len(node.args) == 1 or function is sum):
            if isinstance(node.args[0], ast.ListComp) and function.__module__ == "numpy":
                return array_folds.over_comprehension(frame, fold, node.args[0])
            trace, written = current(), list[Any]()
            trace.write_watchers.append(written.append)
            with trace.into([]) as fused:
                total = folds.over_comprehension(frame, fold, node.args[0], *expressions.read_all(frame, node.args[1:]))
            trace.write_watchers.pop()
            # Python makes a list before it evaluates the start, which shows if either writes an array.
            if not (written and node.args[1:] and isinstance(node.args[0], ast.ListComp)):
                trace.block.append(fused)
                return total
    arguments = expressions.read_all(frame, node.args)
    named: dict[str, Any] = {}
    for keyword in node.keywords:
        named.update({keyword.arg: frame.read(keyword.value)} if keyword.arg else frame.read(keyword.value))
    result, changed = _call_on_elements(function, arguments, named, start)
    if changed:
        given = [(own.value, named[own.arg]) for own in node.keywords if own.arg]
        given += (
            [] if any(isinstance(own, ast.Starred) for own in node.args) else zip(node.args, arguments, strict=True)
        )
        for own, value in [(getattr(node.func, "value", node.func), function if owner is None else owner), *given]:
            if id(value) in changed:
                targets.give_back(frame, own, value, changed.pop(id(value)))
    return result


def _call_on_elements(function: Any, arguments: list[Any], named: dict[str, Any], start: int) -> tuple[Any, Any]:
    """Gives the result and the changed arguments. The elements that were read since `start` are no copies."""
    trace, changed = current(), dict[int, Any]()
    trace.changed_arguments = changed
    given = (getattr(function, "__self__", None), *arguments, *named.values())
    elements = [trace.elements[id(own)] for own in given if id(own) in trace.elements]
    places = {id(own.value): own.place for own in elements if own.time > start}
    if not places:
        return call(function, *arguments, **named), changed
    with trace.into([]) as by_value:
        result = call(function, *arguments, **named)
    if not changed.keys() & places.keys():
        trace.block.append(by_value)
        return result, changed
    # Working in the array itself, its updates are atomic where iterations may meet.
    if id(given[0]) in places:
        function = MethodType(function.__func__, places[id(given[0])])
    arguments = [places.get(id(own), own) for own in arguments]
    return _call_on_elements(function, arguments, {key: places.get(id(own), own) for key, own in named.items()}, start)


def _static(frame: Frame, node: ast.Call) -> Any:
    trace = current()
    before, trace.in_static = trace.in_static, True
    value = sequences.frozen(static(*expressions.read_all(frame, node.args)))
    trace.in_static = before
    sequences.require_on_host(value)
    if isinstance(value, Scalar):
        raise CompileError(
            "this is known only at run time; a parameter annotated with `wf.Const` is known when compiling"
        )
    return value


def call(function: Any, /, *arguments: Any, **named: Any) -> Any:
    """Calls any Python object, as a kernel does."""
    trace = current()
    if isinstance(function, functools.partial):
        adopt = functools.partial(trace.inputs.adopt, is_from_host=False)
        keywords = {name: adopt(value) for name, value in function.keywords.items()}
        return call(adopt(function.func), *map(adopt, function.args), *arguments, **keywords | named)
    if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType) and is_users(function.__func__):
        return call(function.__func__, function.__self__, *arguments, **named)
    if not callable(function):
        raise CompileError(f"{describe(function)} cannot be called")
    is_fixed = not is_dynamic((arguments, named))
    if trace.in_static and is_fixed and not is_ours(function):
        return trace.inputs.evaluate(function, *arguments, **named)
    if function is getattr and (len(arguments) == 2 or call(hasattr, *arguments[:2])):
        return operators.attribute(*arguments[:2])
    is_complex = any(isinstance(own, complex) for own in arguments)
    if not is_fixed and (result := standard.of_complex(function, arguments)) is not NotImplemented:
        return result
    if not (is_fixed and is_complex and standard.is_numpys(function)) and (
        stand_in := standard.stand_in(function, is_fixed)
    ):
        _require_latest(arguments)
        return _as_numpy_gives(stand_in(*arguments, **named), function, arguments)
    # A kernel is read in place too.
    function = getattr(function, "_python_function", function)
    if isinstance(function, FunctionType) and is_users(function):
        trace.inputs.note_function(function)
        frame = Frame(definition_of(function), function)
        return _inline(frame, _signature(function), annotations_of(function), arguments, named)
    own_call = type(function).__call__
    if isinstance(own_call, FunctionType) and is_users(own_call):
        return call(own_call, function, *arguments, **named)
    _require_callable_now(function, is_fixed)
    _require_latest((getattr(function, "__self__", None), *arguments, *named.values()))
    if is_ours(function):
        result = trace.inputs.adopt(function(*arguments, **named), is_from_host=False)
    else:
        result = trace.inputs.evaluate(function, *arguments, **named)
    return _as_numpy_gives(result, function, arguments)


def _require_latest(values: tuple[Any, ...]) -> None:
    """A later argument may have changed an earlier one."""
    for value in values:
        current().aliases.require_latest(value)


def _as_numpy_gives(result: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """Marks a vector or a matrix that would be a new array of NumPy's in the plain function, or a view of one."""
    aliases, name = current().aliases, getattr(function, "__name__", "")
    if isinstance(result, tuple) and hasattr(result, "_fields") and standard.is_numpys(function):
        return type(result)(*map(aliases.numpy_array, result))
    if not isinstance(result, Matrix) or standard.may_give_a_view(function):
        return result
    if standard.is_numpys(function):
        return aliases.numpy_array(result)
    if isinstance(owner := getattr(function, "__self__", None), Matrix) and aliases.is_numpys(owner):
        return (
            aliases.numpy_array(result, owner if name == "transpose" else None) if name in dir(np.ndarray) else result
        )
    is_operator = function in (abs, pow) or getattr(function, "__module__", None) == "_operator"
    return aliases.result_of(result, arguments) if is_operator and name != "getitem" else result


@functools.lru_cache(maxsize=1024)
def _signature(function: FunctionType) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def _require_callable_now(function: Any, is_fixed: bool) -> None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", type(function).__name__)
    if is_ours(function):
        if function.__module__.startswith(("wavefit._host", "wavefit._memory")):
            raise CompileError(f"`{name}` works on the host only; in a kernel, `wf.local` and `wf.shared` make arrays")
        return
    module = getattr(function, "__module__", None) or type(owner).__module__
    if any(module == own or module.startswith(f"{own}.") for own in _IMPURE_MODULES) or name in (
        "input",
        "open",
        "exec",
    ):
        hint = "use `wf.random`" if "random" in module else "pass its result as an argument"
        raise CompileError(f"`{name}` would run only once, when compiling; {hint}")
    if isinstance(owner, (list, dict, set)) and name in _IMPURE_METHODS:
        raise CompileError(f"a kernel does not support `{name}` of a {type(owner).__name__}")
    if any(function is own for own in _IMPURE_FUNCTIONS):
        raise CompileError(f"a kernel does not support `{name}`; write the statement")
    is_record = isinstance(function, type) and not is_library(module)
    if not (is_fixed or is_record or isinstance(owner, (tuple, list, dict)) or standard.is_generic(function)):
        package = "numpy" if isinstance(function, np.ufunc) else module.replace("builtins", "")
        raise CompileError(f"a kernel does not support `{f'{package}.{name}'.lstrip('.')}`, except on constants")


def _inline(
    frame: Frame, signature: inspect.Signature, notes: dict[str, Any], arguments: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    trace, name = current(), frame.definition.name
    if len(trace.frames) > _MOST_NESTED_CALLS:
        raise CompileError(f"`{name}` is recursive, and only constants can end a recursion in a kernel; use a loop")
    try:
        bound = signature.bind(*arguments, **named)
    except TypeError as error:
        raise CompileError(f"this call does not suit `{name}`: {error}") from None
    bound.apply_defaults()
    for own, value in bound.arguments.items():
        is_many = signature.parameters[own].kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        value = trace.inputs.adopt(value, own, is_from_host=False)
        trace.aliases.see(value)
        frame.names[own] = value if is_many else targets.conform(value, notes.get(own), f"`{own}` of `{name}`")
    frame.declared[RESULT] = notes.get("return")
    changed, given = trace.changed_arguments, {own: frame.names[own] for own in frame.definition.changed}
    result = _run(frame)
    for own, old in given.items():
        if frame.reachable and frame.names[own] is not old and trace.aliases.may_follow(old, frame.names[own]):
            changed[id(old)] = frame.names[own]
    trace.changed_arguments = changed
    return result


def _run(frame: Frame) -> Any:
    trace, definition = current(), frame.definition
    is_shown = definition.file is not None and bool(trace.frames)
    trace.callers += [trace.place] * is_shown
    trace.frames.append(frame)
    with escapable(frame, definition.liveness.always) as frame.returning:
        frame.run(definition.body)
        frame.names = frame.names | {RESULT: None}
    trace.frames.pop()
    del trace.callers[len(trace.callers) - is_shown :]
    return usable(frame.names.get(RESULT), f"the result of `{definition.name}`")
