"""From a kernel's annotations and one call's arguments to its parameters, and to what later arguments must match."""

import dataclasses
from typing import Any

import numpy as np

from .._annotations import ArrayType, Const
from .._dtypes import DType, as_dtype, bool_, f64, i64, is_scalar_type
from .._errors import ArgumentError, Place
from .._host.layouts import element_shape, is_array, layout_of
from .._native import Buffer
from .evaluations import is_plain
from .inputs import Inputs
from .matrix import Matrix, MatrixType
from .scalar import describe, is_number
from .trace import Trace, current, tracing

# Stands for the argument where a kernel is only looked at.
ABSENT = object()
# The native module's form: a kind and two details.
Matcher = tuple[str, Any, Any]


def mentions_f64(annotation: Any, value: Any = ABSENT) -> bool:
    """Whether a parameter or a result is of f64 by its annotation, or by its array."""
    if value is not ABSENT and is_array(value):
        return value.dtype in (f64, np.float64)
    if isinstance(annotation, tuple) or hasattr(annotation, "__args__"):
        return any(map(mentions_f64, annotation if isinstance(annotation, tuple) else annotation.__args__))
    return annotation is f64 or annotation is np.float64


def declare(name: str, annotation: Any, value: Any) -> tuple[Any, Matcher]:
    """What stands for an argument in the kernel, and the matcher for it."""
    if annotation is np.ndarray or (isinstance(annotation, type) and issubclass(annotation, Buffer)):
        annotation = ArrayType()
    if isinstance(annotation, ArrayType):
        return _array(name, annotation, value)
    if is_scalar_type(annotation):
        return _number(name, as_dtype(annotation, current().default_float), value, None)
    if isinstance(annotation, MatrixType):
        return _matrix(name, annotation, value)
    if value is ABSENT:
        raise ArgumentError(f"the annotation of `{name}` does not say all; give arguments like those of a call")
    if annotation is Const or annotation is str:
        return _constant(name, value)
    return _inferred(name, value)


def match_all(arguments: dict[str, tuple[Any, Any]]) -> list[Matcher]:
    """Checks the arguments of a kernel that needs no reading. Each comes after its annotation."""
    with tracing(Trace(Place("", 1, 1, 0, ""), f64, False)) as trace:
        trace.inputs = Inputs()
        return [declare(name, *pair)[1] for name, pair in arguments.items()]


def _inferred(name: str, value: Any) -> tuple[Any, Matcher]:
    if is_array(value):
        return _array(name, ArrayType(), value)
    if is_number(value):
        kind = float if isinstance(value, float) else type(value)
        dtype = as_dtype(kind, current().default_float) if is_scalar_type(kind) else i64
        return _number(name, dtype, value, type(value))
    if isinstance(value, (tuple, list, Matrix)) and not any(map(is_array, value)) and _is_numeric(value):
        items, matchers = zip(*(_inferred(f"{name}_{place}", item) for place, item in enumerate(value)), strict=True)
        whole = type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return whole, ("items", matchers, type(value))
    return _constant(name, value)


def _is_numeric(value: Any) -> bool:
    return (
        is_number(value) or isinstance(value, (tuple, list, Matrix)) and len(value) > 0 and all(map(_is_numeric, value))
    )


def _constant(name: str, value: Any) -> tuple[Any, Matcher]:
    return current().inputs.adopt(value, name), _constant_matcher(value)


def _constant_matcher(value: Any) -> Matcher:
    # Such a container is often made anew for each call.
    if isinstance(value, (tuple, list, Matrix)) and not is_plain(value):
        return "items", [_constant_matcher(item) for item in value], type(value)
    is_frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return (
        "constant",
        value,
        is_plain(value) or (is_frozen and all(map(is_plain, getattr(value, "__dict__", {0: []}).values()))),
    )


def _number(name: str, dtype: DType, value: Any, exact_class: type | None) -> tuple[Any, Matcher]:
    if value is not ABSENT:
        _check_number(name, dtype, value)
    return current().inputs.add_scalar(name, dtype), ("number", dtype.name, exact_class)


def _check_number(name: str, dtype: DType, value: Any) -> None:
    if not is_number(value) or not (dtype.is_float or isinstance(value, (int, np.integer, np.bool_))):
        kind = "a number" if dtype.is_float else "a truth value" if dtype is bool_ else "an integer"
        raise ArgumentError(f"the argument `{name}` must be {kind}, not {describe(value)}")
    if not (dtype.is_float or dtype.holds(int(value))):
        raise ArgumentError(f"the argument `{name}` is {value}, which does not fit {dtype}")


def _matrix(name: str, annotation: MatrixType, value: Any) -> tuple[Any, Matcher]:
    length, *inner = annotation.shape
    if value is not ABSENT and (isinstance(value, Buffer) or np.shape(value) != annotation.shape):
        raise ArgumentError(f"the argument `{name}` must be a {annotation}, not {describe(value)}")
    row = MatrixType(annotation.dtype, tuple(inner)) if inner else annotation.dtype
    rows: Any = [ABSENT] * length if value is ABSENT else value
    parts = (declare(f"{name}_{place}", row, own) for place, own in enumerate(rows))
    items, matchers = zip(*parts, strict=True)
    return Matrix(items), ("items", matchers, None)


def _array(name: str, annotation: ArrayType, value: Any) -> tuple[Any, Matcher]:
    inner, dims = annotation.element_shape, annotation.dims
    element = annotation.element.dtype if inner else annotation.element
    dtype = None if element is None else as_dtype(element, current().default_float)
    if value is not ABSENT:
        if not is_array(value):
            raise ArgumentError(f"the argument `{name}` must be an array, not {describe(value)}")
        own, shape = layout_of(value)
        dims = (None,) * max(len(shape) - len(inner), 0) if dims is None else dims
        fits_type = dtype is None or own is dtype or (element is float and own.is_float)
        lengths = zip(dims + inner, shape, strict=False)
        if not fits_type or len(dims + inner) != len(shape) or any(isinstance(a, int) and a != b for a, b in lengths):
            raise ArgumentError(f"the argument `{name}` must be an {annotation}, but holds {own} in the shape {shape}")
        dtype = own
    if dtype is None or dims is None:
        raise ArgumentError(f"the annotation of `{name}` does not say all; give arguments like those of a call")
    if element is not None:
        storage = current().inputs.add_array(name, dtype, dims + inner)
        return storage.view(len(inner)), ("array", dtype.name, (len(dims + inner), None))
    made = element_shape(value)
    storage = current().inputs.add_array(name, dtype, dims[: len(dims) - len(made)] + made)
    return storage.view_as_made(made), ("array", dtype.name, (len(dims), made))
