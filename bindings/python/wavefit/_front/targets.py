"""Assignment: to a name, to memory, or to a part of a value, which gives its name a changed copy."""

import ast
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._annotations import ArrayType
from .._dtypes import as_dtype, is_scalar_type
from .._errors import CompileError
from .._records import has_fields
from .._values import functions
from .._values.matrix import COMPONENTS, Matrix, MatrixType, elementwise, operand, with_shape
from .._values.records import Records
from .._values.scalar import Scalar, coerce, common_type, convert, describe, is_number, known
from .._values.structures import put_together, take_apart
from .._values.trace import current, in_place
from .._values.views import View
from . import indexing, operators, sequences, updates
from .frame import Frame
from .inputs import is_record
from .liveness import changed_in, root
from .ranges import parallel

_PLAIN_SYNTAX: tuple[type, ...] = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple, ast.BinOp)
_PLAIN_SYNTAX += (ast.UnaryOp, ast.expr_context, ast.operator, ast.unaryop)


class Target(NamedTuple):
    """`get` gives a `View` or `Records` for memory, which is then not read yet."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


def conform(value: Any, annotation: Any, what: str) -> Any:
    """Converts a value to an annotation's type, if that is one of Wavefit's."""
    default = current().default_float
    if is_scalar_type(annotation):
        if not is_number(value):
            raise CompileError(f"{what} must be a number, not {describe(value)}")
        if annotation not in (bool, int, float):
            return coerce(value, as_dtype(annotation), what)
        # Python's own types ask only for a kind of number, so constants stay constants and floats keep their width.
        if not isinstance(value, Scalar) and (annotation is not int or isinstance(value, int)):
            return annotation(value)
        keeps = annotation is float and value.dtype.is_float
        return value if keeps else coerce(value, as_dtype(annotation, default), what)
    if isinstance(annotation, MatrixType):
        value = operand(with_shape(value, annotation.shape))
        if getattr(value, "shape", None) != annotation.shape:
            raise CompileError(f"{what} must be a {annotation}, not {describe(value)}")
        return elementwise(lambda entry: conform(entry, annotation.dtype, what), value)
    if isinstance(annotation, ArrayType) and not (
        isinstance(value, Records) and (annotation.element is None or has_fields(annotation.element))
    ):
        return _conform_array(value, annotation, what)
    parts = getattr(annotation, "__args__", ()) if getattr(annotation, "__origin__", None) is tuple else annotation
    if isinstance(parts, tuple) and isinstance(value, tuple) and parts and Ellipsis not in parts:
        if len(parts) != len(value):
            raise CompileError(f"{what} must be a tuple of {len(parts)}, not {describe(value)}")
        return tuple(conform(item, part, what) for item, part in zip(value, parts, strict=True))
    return value


def _conform_array(value: Any, annotation: ArrayType, what: str) -> View:
    inner = annotation.element_shape
    element = annotation.element.dtype if inner else annotation.element
    if not isinstance(value, View):
        raise CompileError(f"{what} must be an {annotation}, not {describe(value)}")
    rank = len(value.lengths) - len(inner) if inner else value.ndim
    fits = element is None or (element is float and value.dtype.is_float) or as_dtype(element) is value.dtype
    if not fits or rank < 0 or (annotation.dims is not None and len(annotation.dims) != rank):
        raise CompileError(f"{what} must be an {annotation}, not an Array[{value.dtype}, {value.ndim}]")
    if inner:
        return value.of_elements(inner)
    return View(value.storage, value.axes, 0) if value.shows_all_axes and element is not None else value


def bind(frame: Frame, name: str, value: Any) -> None:
    current().aliases.see(value)
    frame.names[name] = conform(value, frame.declared[name], f"`{name}`") if name in frame.declared else value


def assign(frame: Frame, node: ast.expr, value: Any) -> None:
    if isinstance(node, ast.Name):
        bind(frame, node.id, value)
    elif isinstance(node, (ast.Tuple, ast.List)):
        _unpack(frame, node.elts, value)
    else:
        with frame.at(node):
            target = locate(frame, node)
            # A call in an index may have changed it.
            current().aliases.require_latest(value)
            target.set(value)


def _unpack(frame: Frame, nodes: list[ast.expr], value: Any) -> None:
    star = next((place for place, node in enumerate(nodes) if isinstance(node, ast.Starred)), None)
    if is_number(value):
        raise CompileError(f"{describe(value)} cannot be unpacked into {len(nodes)} values")
    if isinstance(value, View) and star is None and len(value.lengths) == 1:
        value = value.load_as((len(nodes),))
    items: list[Any] = list(sequences.items(value))
    if star is not None and len(items) >= len(nodes) - 1:
        end = len(items) - (len(nodes) - 1 - star)
        items[star:end] = [items[star:end]]
    if len(items) != len(nodes):
        raise CompileError(f"{len(items)} values cannot be unpacked into {len(nodes)}")
    for node, item in zip(nodes, items, strict=True):
        assign(frame, node.value if isinstance(node, ast.Starred) else node, item)


def locate(frame: Frame, node: ast.expr) -> Target:
    """Evaluates the indices of a target, once."""
    if isinstance(node, ast.Name):
        return Target(lambda: _value_of(frame, node.id), lambda new: _change(frame, node.id, new))
    if not isinstance(node, (ast.Subscript, ast.Attribute)):
        value = frame.read(node)
        return Target(lambda: value, lambda _: _refuse(f"{describe(value)} has no name, so a change would be lost"))
    outer = locate(frame, node.value)
    whole = outer.get()
    current().aliases.require_latest(whole, with_parts=False)
    if isinstance(whole, Records):
        return _memory(
            whole.part(frame.read(node.slice)) if isinstance(node, ast.Subscript) else whole.field(node.attr)
        )
    if isinstance(whole, View) and whole.axes and not whole.lengths:
        raise CompileError(f"this is one number of `{whole.storage.name}`, and has no parts")
    if isinstance(node, ast.Subscript):
        index = frame.read(node.slice)
        if isinstance(whole, View):
            return _memory(whole.part(index))
        return Target(lambda: operators.subscript(whole, index), lambda new: _set_item(outer, whole, index, new))
    if isinstance(whole, View):
        return _memory(whole.component(node.attr))
    return Target(lambda: operators.attribute(whole, node.attr), lambda new: _set_field(outer, whole, node.attr, new))


def _memory(view: View | Records) -> Target:
    return Target(lambda: view, lambda new: write(view, new))


def write(view: View | Records, value: Any, combine: Callable[[Any, Any], Any] | None = None) -> None:
    """Stores into a piece of an array, or updates it. A long piece takes a loop."""
    if isinstance(view, Records):
        for field, part in view.pair_with(value):
            write(field, part, combine)
        return None
    if view.is_short() or not (is_number(value) or (isinstance(value, View) and not value.is_short())):
        return updates.update(view, combine, value) if combine else view.store(value)
    if isinstance(value, View):
        if len(value.lengths) != len(view.lengths):
            raise CompileError(f"{value.described} and {view.described} differ in rank")
        overlap = current().inputs.overlap(view.storage, value.storage)
        if overlap == "partly" or (overlap == "same" and not view.is_beside(value)):
            raise CompileError("these two slices of one memory may overlap; copy them in a loop of your own")
    runs_once = current().parallel is None and view.storage.space == "global"
    return current().call(_write_all, view, value, combine, runs_once)


@in_place
def _write_all(to: Any, source: Any, combine: Any, in_parallel: bool) -> None:
    """The source is a number, or a view of the same shape."""
    is_array = isinstance(source, View)
    if is_array:
        assert _lengths(to) == _lengths(source), f"the shapes {_lengths(to)} and {_lengths(source)} differ"
    for at in parallel(_lengths(to)) if in_parallel else np.ndindex(_lengths(to)):
        _write_one(to, at, source[at] if is_array else source, combine)


def _lengths(view: View) -> tuple[Any, ...]:
    return view.lengths


def _write_one(to: View, at: Any, value: Any, combine: Any) -> None:
    write(to.part(at), value, combine)


def give_back(frame: Frame, node: ast.expr, old: Any, new: Any) -> None:
    """Shows the caller what a function has done to an argument. Its indices are read again, so they must call nothing."""
    if root(node) not in frame.names or not all(isinstance(own, _PLAIN_SYNTAX) for own in ast.walk(node)):
        return
    outer = locate(frame, node)
    if outer.get() is old:
        outer.set(new)


def _refuse(message: str) -> None:
    raise CompileError(message)


def _value_of(frame: Frame, name: str) -> Any:
    return frame.accumulators[name].view if name in frame.accumulators else frame.look_up(name)


def _change(frame: Frame, name: str, new: Any) -> None:
    old = frame.names.get(name)
    if old is None or current().inputs.is_from_host(old):
        raise CompileError(f"`{name}` is from outside this function, where only the elements of arrays can be changed")
    if frame.outside.get(name) is old:
        raise CompileError(f"`{name}` is from outside the parallel loop, whose iterations cannot change it")
    bind(frame, name, new)
    if element := current().elements.get(id(old)):
        current().elements[id(new)] = element._replace(value=new)
        _warn_if_lost(frame, name, element.place.name)


def _warn_if_lost(frame: Frame, name: str, array: str) -> None:
    statement = frame.statement
    assigns = isinstance(statement, (ast.Assign, ast.AugAssign)) and name in changed_in(statement)
    if statement and (assigns or isinstance(statement, ast.Expr)) and name not in frame.liveness.after[statement]:
        current().warnings[current().place] = (
            f"`{name}` is a copy of an element, and nothing reads this change; store it, as in `{array}[i] = {name}`"
        )


def change(target: Target, old: Any, new: Any) -> None:
    """What Python does to an object in place."""
    with current().aliases.changing(old, new):
        target.set(new)


def in_type_of(array: Any, new: Any) -> Matrix:
    """An array of NumPy's keeps its type when it is changed."""
    dtype = common_type(array.entries)
    if dtype.is_float:
        return elementwise(lambda entry: convert(entry, dtype) if _is_typed(array) else functions.as_floats(entry), new)
    return elementwise(lambda entry: coerce(entry, dtype, "this array"), new)


def _is_typed(array: Matrix) -> bool:
    """Python's floats alone make an array of f64, to which nothing needs rounding."""
    return any(hasattr(entry, "dtype") for entry in array.entries)


def _set_item(outer: Target, whole: Any, index: Any, new: Any) -> None:
    if not isinstance(whole, (Matrix, list, dict)):
        raise CompileError(f"{describe(whole)} cannot have an item assigned; use a list or a `wf.Vector`")
    changed = whole | {known(index): new} if isinstance(whole, dict) else indexing.with_item(whole, index, new)
    change(outer, whole, in_type_of(whole, changed) if current().aliases.is_numpys(whole) else changed)


def _set_field(outer: Target, whole: Any, name: str, new: Any) -> None:
    if isinstance(whole, Matrix) and len(whole.shape) == 1 and name in tuple(COMPONENTS):
        return _set_item(outer, whole, COMPONENTS.index(name), new)
    pieces = take_apart(whole)
    if not (is_record(whole) and pieces and any(field.name == name for field in dataclasses.fields(whole))):
        raise CompileError(f"a kernel cannot assign `{name}` of {describe(whole)}; keep what changes in an array")
    kind, parts = pieces
    changed = put_together(kind, [new if own == name else part for own, part in zip(kind[1], parts, strict=True)])
    return change(outer, whole, changed)
