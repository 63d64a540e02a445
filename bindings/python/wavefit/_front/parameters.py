"""From a kernel's annotations and one call's arguments to its parameters, and to what later arguments must match."""

from operator import attrgetter
from typing import Any

import numpy as np

from .._annotations import ArrayType, Const
from .._dtypes import DType, as_dtype, bool_, f64, i64, is_scalar_type
from .._errors import ArgumentError, Place
from .._memory.layouts import element_shape, is_array, layout_of
from .._memory.structs import Structs
from .._native import Buffer
from .._records import complex_part, has_fields
from .._values.complex import Complex, is_complex
from .._values.matrix import Matrix, MatrixType
from .._values.scalar import describe, is_number
from .._values.trace import Trace, current, tracing
from .guards import ANY, Guard, History, Matcher
from .inputs import Inputs

# Stands for the argument where a kernel is only looked at.
ABSENT = object()


def mentions_f64(annotation: Any, value: Any = ABSENT) -> bool:
    """Whether a parameter or a result is of f64 by its annotation, or by its array."""
    if value is not ABSENT and is_array(value):
        return value.dtype in (f64, np.float64, np.complex128)
    if isinstance(annotation, tuple) or hasattr(annotation, "__args__"):
        return any(map(mentions_f64, annotation if isinstance(annotation, tuple) else annotation.__args__))
    return annotation is f64 or annotation is np.float64


def declare(place: int, name: str, annotation: Any, value: Any) -> tuple[Any, Matcher]:
    """What stands for an argument in the kernel, and the matcher for it."""
    inputs = current().inputs
    guard = inputs.guards.argument(place, value, name)
    if annotation is np.ndarray or (isinstance(annotation, type) and issubclass(annotation, (Buffer, Structs))):
        annotation = ArrayType()
    if annotation is not Const and (
        isinstance(value, Structs) or has_fields(getattr(value, "dtype", None)) and is_array(value)
    ):
        return _structs(guard, annotation if isinstance(annotation, ArrayType) else ArrayType()), ANY
    if complex_part(annotation) or (is_complex(value) and annotation is None):
        return _complex(guard, complex_part(annotation or type(value), current().default_float) or f64), ANY
    own, matcher = _declare(name, annotation, value)
    if matcher is ANY:
        return inputs.adopt(inputs.guards.follow(guard).value, name), ANY
    if value is not ABSENT:
        inputs.note_argument(own, guard)
    return own, matcher


def _structs(guard: Guard, annotation: ArrayType) -> Any:
    kind, value = annotation.element, guard.value
    is_kind = kind is None or (has_fields(kind) and bool(complex_part(kind)) == bool(complex_part(value.dtype)))
    if not is_kind or (annotation.dims is not None and len(annotation.dims) != value.ndim):
        raise ArgumentError(
            f"the argument `{guard.label}` must be an {annotation}, but holds {value.dtype} in the shape {value.shape}"
        )
    return current().inputs.capture(guard, kind)


def _complex(guard: Guard, dtype: DType) -> Complex:
    inputs = current().inputs
    if not (is_complex(guard.value) or is_number(guard.value)):
        raise ArgumentError(f"the argument `{guard.label}` must be a complex number, not {describe(guard.value)}")
    guard.matcher = "class", type(guard.value), None
    steps = {part: inputs.guards.step(guard, part, attrgetter(part)) for part in ("real", "imag")}
    return Complex(*(inputs.add_scalar(f"{guard.label}_{part}", dtype, own) for part, own in steps.items()))


def _declare(name: str, annotation: Any, value: Any) -> tuple[Any, Matcher]:
    """`ANY` for a constant."""
    if isinstance(annotation, ArrayType):
        return _array(name, annotation, value)
    if is_scalar_type(annotation):
        return _number(name, as_dtype(annotation, current().default_float), value, None)
    if isinstance(annotation, MatrixType):
        return _matrix(name, annotation, value)
    if value is ABSENT:
        raise ArgumentError(f"the annotation of `{name}` does not say all; give arguments like those of a call")
    if annotation is Const or annotation is str:
        return value, ANY
    return _inferred(name, value)


def match_all(arguments: dict[str, tuple[Any, Any]]) -> list[Matcher]:
    """Checks the arguments of a kernel that needs no reading. Each comes after its annotation."""
    with tracing(Trace(Place("", 1, 1, 0, ""), f64, False)) as trace:
        trace.inputs = Inputs(History())
        return [_declare(name, *pair)[1] for name, pair in arguments.items()]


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
    return value, ANY


def _is_numeric(value: Any) -> bool:
    return (
        is_number(value) or isinstance(value, (tuple, list, Matrix)) and len(value) > 0 and all(map(_is_numeric, value))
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
    parts = (_declare(f"{name}_{place}", row, own) for place, own in enumerate(rows))
    items, matchers = zip(*parts, strict=True)
    return Matrix(items), ("items", matchers, None)


def _array(name: str, annotation: ArrayType, value: Any) -> tuple[Any, Matcher]:
    inner, dims = annotation.element_shape, annotation.dims
    element = annotation.element.dtype if inner else annotation.element
    if has_fields(element):
        hint = "give arguments like those of a call" if value is ABSENT else f"not {describe(value)}"
        raise ArgumentError(f"the argument `{name}` must be an {annotation}; {hint}")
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
