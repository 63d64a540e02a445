"""Reads a kernel, for one call's kinds of arguments, into a module of the IR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._dtypes import DType, f32, f64
from .._errors import CompileError, Error, Place
from .._values.fragment import FragmentType
from .._values.scalar import Scalar, describe, known
from .._values.structures import leaves
from .._values.trace import Trace, flatten, tracing
from .._values.views import Storage, View
from . import calls, loops, parameters, statements  # noqa: F401  Importing them registers their readers.
from .aliasing import Aliases
from .blueprints import Blueprint
from .control import usable
from .declarations import valid_name
from .frame import Exit, Frame
from .guards import History, Matcher
from .inputs import Inputs
from .merging import RESULT, Fixed, Group, Layout, converted, dtypes, gather, lay_out, spread
from .source import Definition
from .updates import drop_needless_atomics


@dataclass
class Reading:
    """A kernel of the IR, and when and how Python calls it. The native `Specialization` reads these fields."""

    module: _native.Module
    name: str
    matchers: Sequence[Matcher]
    # Whether the kernel may write each argument, and then each value that is passed after them.
    written: Sequence[bool]
    guards: Sequence[Any] = ()
    passed: Sequence[int] = ()
    passed_matchers: Sequence[Matcher] = ()
    finish: Callable[[tuple[Any, ...]], Any] | None = None
    checks: Sequence[Callable[[], bool]] = ()
    overlaps: Sequence[Any] = ()
    warnings: dict[Place, str] = field(default_factory=dict)
    # For each loop that one thread runs: the parameter and the axis that tell its length, unless it is surely long.
    serial_loops: Sequence[tuple[int | None, int, Place]] = ()
    # What `passed` leads to now. The call that has it read takes this away, so that nothing stays alive.
    first_passed: list[Any] = field(default_factory=list)
    # That of a Python kernel, until it has been stored and built.
    blueprint: Blueprint | None = None
    # Whether the guards tell all that it follows from, so that another process may use it.
    is_portable: bool = False


def read_kernel(
    function: FunctionType,
    definition: Definition,
    arguments: dict[str, Any],
    default_float: DType | None,
    checked: bool,
    history: History,
) -> Reading:
    """Without a `default_float`, that is f64 if the kernel has any, and else f32."""
    code = function.__code__
    start = (
        definition.file.place(definition.node)
        if definition.file
        else Place(code.co_filename, code.co_firstlineno, 1, 0, "")
    )
    trace = Trace(start, default_float or f32, checked)
    trace.inputs, trace.aliases, trace.call = Inputs(history), Aliases(), calls.call
    try:
        # NumPy's typed constants wrap, as a kernel's numbers do.
        with tracing(trace), np.errstate(all="ignore"):
            notes = calls.annotations_of(function, strict=True)
            if not default_float and any(
                parameters.mentions_f64(notes.get(name), arguments.get(name)) for name in (*arguments, "return")
            ):
                trace.default_float = f64
            reading = _read(trace, Frame(definition, function), notes, arguments)
    except Exception as error:  # noqa: BLE001
        passed = trace.inputs.changing
        if not passed and not history.needs_shapes and trace.inputs.named_arrays():
            history.needs_shapes = True
            return read_kernel(function, definition, arguments, default_float, checked, history)
        if not passed:
            history.needs_shapes = False
            raise _located(error, trace) from (None if isinstance(error, (Error, RecursionError)) else error)
        # One of these may be needed when compiling: most likely an integer, and one on the line that has failed.
        suspects = [own for own in passed if not isinstance(own.value, float)] or passed
        history.needed.update(
            own.way for own in [own for own in suspects if own.place.line == trace.place.line] or suspects
        )
        return read_kernel(function, definition, arguments, default_float, checked, history)
    if (
        not default_float
        and trace.default_float is f32
        and any(own.dtype is f64 for own in trace.inputs.named_arrays())
    ):
        return read_kernel(function, definition, arguments, f64, checked, history)
    if restless := trace.inputs.guards.restless():
        reading.warnings[restless.place] = (
            f"`{restless.label}` keeps changing, and this kernel is compiled again each time; "
            "pass it as a plain argument, or keep it in an array"
        )
    return reading


def _located(error: Exception, trace: Trace) -> Error:
    if isinstance(error, Error) and error.filename:
        return error
    callers = trace.callers[:-9:-1]
    if isinstance(error, Error):
        return (CompileError if trace.frames else type(error))(error.message, trace.place, callers)
    if isinstance(error, RecursionError):
        return CompileError("this is nested too deeply; split it, or use a loop", trace.place, callers)
    return CompileError(f"{type(error).__name__}: {error}", trace.place, callers)


def _read(trace: Trace, frame: Frame, notes: dict[str, Any], arguments: dict[str, Any]) -> Reading:
    inputs, definition = trace.inputs, frame.definition
    matchers: list[Matcher] = []
    for name, value in arguments.items():
        with frame.at(definition.parameters[name]):
            frame.names[name], matcher = parameters.declare(len(matchers), name, notes.get(name), value)
        trace.aliases.see(frame.names[name], is_of_host=True)
        matchers.append(matcher)
    declared = list(frame.names.values())
    frame.declared[RESULT] = notes.get("return")
    frame.returning = Exit()
    trace.frames.append(frame)
    trace.exits.append(frame.returning)
    frame.run(definition.body)
    if frame.reachable:
        frame.returning.take(frame, {RESULT: None})
    has_fractions = _spell_out_fractions(trace, frame.returning)
    layout = _return(trace, frame.returning)
    body = trace.finish()
    head = flatten(inputs.declare(body))
    drop_needless_atomics(head + body)
    blueprint = Blueprint(valid_name(definition.name), trace.files, head + flatten(trace.block))
    arrays = [
        own.storage if isinstance(own, View) and matcher[0] == "array" else None
        for own, matcher in zip(declared, matchers, strict=True)
    ]
    hidden = inputs.declared[len(inputs.declared) - len(inputs.passed) :]
    return Reading(
        blueprint.build(),
        blueprint.name,
        matchers,
        [isinstance(own, Storage) and own.is_written for own in (*arrays, *hidden)],
        inputs.guards.described(),
        [guard.index for guard, _ in inputs.passed],
        [matcher for _, matcher in inputs.passed],
        None if isinstance(layout, DType) or layout == Fixed(None) else partial(_result, layout, has_fractions),
        [*inputs.guards.checks, *inputs.evaluations.checks()],
        list(inputs.overlaps.values()),
        trace.warnings,
        _serial_loops(trace),
        [guard.value for guard, _ in inputs.passed],
        blueprint,
        inputs.is_portable(),
    )


def _result(layout: Layout, has_fractions: bool, numbers: tuple[Any, ...]) -> Any:
    result = gather(layout, iter(numbers))
    return _chosen(result) if has_fractions else result


def _serial_loops(trace: Trace) -> list[tuple[int | None, int, Place]]:
    found: list[tuple[int | None, int, Place]] = []
    for place, stop in trace.serial_loops:
        if isinstance(known(stop), int):
            found += [(None, 0, place)] * (known(stop) >= _native.LONG_SERIAL_LOOP)
        elif length := trace.inputs.length_of(stop):
            found.append((length[0], length[1], place))
    return found


class _Either(NamedTuple):
    """A result that is an integer or a float, by the sign of an exponent."""

    is_whole: Any
    whole: Any
    real: Any


def _spell_out_fractions(trace: Trace, returning: Exit) -> bool:
    """Whether there were any. Where several results meet, a power is used as an integer."""

    def spelt_out(value: Any) -> Any:
        if isinstance(value, Scalar) and value.fraction:
            return _Either(*value.fraction[:2], value.fraction.real(f64))
        return tuple(map(spelt_out, value)) if type(value) is tuple else value

    if len(returning.edges) != 1:
        return False
    names, gap = returning.edges[0][:2]
    with trace.into(gap):
        names[RESULT] = spelt_out(names[RESULT])
    return bool(gap)


def _chosen(value: Any) -> Any:
    if isinstance(value, _Either):
        return value.whole if value.is_whole else value.real
    return tuple(map(_chosen, value)) if type(value) is tuple else value


def _return(trace: Trace, returning: Exit) -> Layout:
    results = [edge.names[RESULT] for edge in returning.edges] or [None]
    if any(result is None for result in results) and any(result is not None for result in results):
        raise CompileError("this kernel returns a value on some paths, and nothing on others")
    if any(isinstance(leaf, View) for leaf in leaves(results)):
        raise CompileError("a kernel cannot return an array; it writes the arrays that it is given")
    layout = lay_out(results, 0, varies=True)
    _require_numbers(layout)
    with trace.into(trace.start):
        for dtype in dtypes(layout):
            trace.emit(
                "result", detail=(dtype.dtype.name, *dtype.shape) if isinstance(dtype, FragmentType) else str(dtype)
            )
    for edge in returning.edges:
        with trace.into(edge.gap):
            trace.emit("return", [number.number for number in spread(layout, edge.names[RESULT])])
    # Only a path that has failed an assertion comes here.
    trace.emit("return", [converted(0, dtype).number for dtype in dtypes(layout)])
    return layout


def _require_numbers(layout: Layout) -> None:
    if isinstance(layout, Fixed) and not isinstance(usable(layout.value, "the kernel's result"), (str, type(None))):
        raise CompileError(f"a kernel returns numbers, vectors and tuples of them, not {describe(layout.value)}")
    if isinstance(layout, Group):
        for part in layout.parts:
            _require_numbers(part)
