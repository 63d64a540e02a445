"""What Python's built-in functions, `math` and NumPy's functions of numbers mean in a kernel."""

import ast
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import as_dtype, i64
from .._errors import CompileError
from . import array_folds, calls, cooperation, expressions, folds, library, sequences
from . import functions as f
from .matrix import Matrix, elementwise, operand
from .messages import Text, print_line
from .scalar import Scalar, common_type, is_number
from .trace import current
from .views import View

Function = Callable[..., Any]


def _whole(rounding: Function) -> Function:
    return lambda x: f.cast(rounding(x), i64)


def _round(x: Any, digits: Any = None) -> Any:
    return _whole(f.rint)(x) if digits is None else f.rint(x * 10.0**digits) / 10.0**digits


def _fold(name: str) -> Function:
    return lambda sequence, start=None: folds.over_sequence(name, sequence, start)


def _array_fold(name: str) -> Function:
    return lambda value: array_folds.over_array(name, value)


def _extreme(name: str) -> Function:
    def function(*values: Any, key: Any = None) -> Any:
        if len(values) == 1 and is_number(values[0]):
            raise CompileError(f"`{name}` needs two numbers or more, or a sequence")
        sequence = values[0] if len(values) == 1 else values
        return folds.over_sequence(name, sequence) if key is None else folds.by_key(name, sequence, key)

    return function


def _sorted(sequence: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    """By odd-even transposition, which is stable and has no branch."""
    items = list(sequences.items(sequence))
    for sweep in range(len(items)):
        for at in range(sweep % 2, len(items) - 1, 2):
            items[at : at + 2] = folds.ordered(ast.Gt if reverse else ast.Lt, key, *items[at : at + 2])
    return items


def _isinstance(value: Any, kinds: Any) -> bool:
    """A kernel does not tell Python's numbers from NumPy's, nor one library's arrays from another's."""
    from .._host.arrays import Array  # Arrays are built on the front end.

    if isinstance(value, Scalar):
        own = float if value.dtype.is_float else int if value.dtype.is_integer else bool
        return issubclass(own, kinds) or issubclass(np.dtype(value.dtype.numpy or float).type, kinds)
    if isinstance(value, View) and issubclass(Array, kinds):
        return True
    return isinstance(value, kinds) or (current().aliases.is_numpys(value) and issubclass(np.ndarray, kinds))


def _logarithm(x: Any, base: Any = None) -> Any:
    return f.log(x) if base is None else f.log(x) / f.log(base)


def _hypot(*values: Any) -> Any:
    return functools.reduce(f.hypot, values) if len(values) > 1 else abs(values[0])


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return (a == b) | f.isfinite(a - b) & (abs(a - b) <= f.maximum(rel_tol * f.maximum(abs(a), abs(b)), abs_tol))


def _as_matrix(entries: Any, dtype: Any = None) -> Any:
    value = operand(entries)
    if dtype is None and isinstance(value, Matrix):
        # All its entries have one type.
        if any(isinstance(entry, Scalar) for entry in value.entries):
            return f.cast(value, common_type(value.entries))
        return f.as_floats(value) if any(isinstance(entry, float) for entry in value.entries) else value
    return value if dtype is None else f.cast(value, dtype)


def _as_array(value: Any, dtype: Any = None) -> Any:
    trace = current()
    if trace.aliases.is_numpys(value):
        own = value.dtype if isinstance(value, View) else common_type(value.entries)
        if dtype is None or as_dtype(dtype, trace.default_float) is own:
            return value
    return trace.aliases.numpy_array(_as_matrix(value, dtype))


def _from_library(name: str) -> Function:
    return functools.partial(elementwise, lambda *numbers: calls.call(getattr(library, name), *numbers))


def _map(function: Any, *values: Any) -> list[Any]:
    return sequences.ahead_of_time((calls.call(function, *row) for row in sequences.zipped(*values)), values)


def _dot(a: Any, b: Any) -> Any:
    return expressions.binary(ast.MatMult, a, b) if isinstance(a, View) and isinstance(b, View) else f.dot(a, b)


def _logical(function: Function) -> Function:
    return lambda a, b: elementwise(lambda x, y: function(f.truth(x), f.truth(y)), a, b)


# These have a meaning of their own even for constants.
_ALWAYS: dict[Any, Function] = {
    print: print_line,
    range: sequences.make_range,
    enumerate: sequences.enumerated,
    zip: sequences.zipped,
    reversed: sequences.backwards,
    np.ndindex: sequences.indices,
    itertools.product: sequences.product,
    map: _map,
    functools.reduce: lambda function, values, *first: functools.reduce(
        functools.partial(calls.call, function), sequences.items(values), *first
    ),
    isinstance: _isinstance,
    int: f.to_int,
    float: f.to_float,
    np.array: _as_matrix,
    np.asarray: _as_array,
    np.zeros: cooperation.local,
    np.empty: cooperation.local,
    np.eye: Matrix.identity,
}

_AT_RUN_TIME: dict[Any, Function] = {
    len: sequences.length,
    bool: f.truth,
    str: Text.of,
    abs: f.absolute,
    pow: f.power,
    round: _round,
    sorted: _sorted,
    tuple: sequences.items,
    list: lambda value: list(sequences.items(value)),
    min: _extreme("min"),
    max: _extreme("max"),
    **{own: _fold(own.__name__) for own in (sum, any, all, math.fsum, math.prod)},
    math.floor: _whole(f.floor),
    math.ceil: _whole(f.ceil),
    math.trunc: _whole(f.trunc),
    math.log: _logarithm,
    math.hypot: _hypot,
    math.dist: lambda a, b: (f.as_floats(a) - f.as_floats(b)).norm(),
    math.isclose: _is_close,
    math.gcd: _from_library("greatest_common_divisor"),
    math.isqrt: _from_library("whole_square_root"),
    **dict.fromkeys((math.asinh, np.arcsinh), _from_library("inverse_sinh")),
    **dict.fromkeys((math.acosh, np.arccosh), _from_library("inverse_cosh")),
    **dict.fromkeys((math.atanh, np.arctanh), _from_library("inverse_tanh")),
    **{
        own: functools.partial(elementwise, getattr(operator, name))
        for own, name in (
            (np.add, "add"),
            (np.subtract, "sub"),
            (np.multiply, "mul"),
            (np.divide, "truediv"),
            (np.floor_divide, "floordiv"),
            (np.mod, "mod"),
        )
    },
    np.dot: _dot,
    math.pow: f.float_power,
    np.power: f.power,
    np.log: f.log,
    np.hypot: f.hypot,
    np.floor: f.floor,
    np.ceil: f.ceil,
    np.trunc: f.trunc,
    np.rint: f.rint,
    np.round: f.rint,
    np.abs: f.absolute,
    np.sign: f.sign,
    np.clip: lambda x, low, high: f.numpy_minimum(f.numpy_maximum(x, low), high),
    np.where: f.select,
    np.square: lambda x: f.power(x, 2),
    np.logical_and: _logical(operator.and_),
    np.logical_or: _logical(operator.or_),
    np.logical_not: lambda x: elementwise(f.logical_not, x),
    np.fmin: f.minimum,
    np.fmax: f.maximum,
    np.minimum: f.numpy_minimum,
    np.maximum: f.numpy_maximum,
    np.amin: _array_fold("min"),
    np.amax: _array_fold("max"),
    **{getattr(np, name): _array_fold(name) for name in ("sum", "prod", "mean", "min", "max", "any", "all")},
    **{getattr(np, name): f.vector_method(name) for name in ("cross", "outer", "trace")},
    np.transpose: lambda value: expressions.transposed(value),
    np.linalg.norm: f.norm,
    np.linalg.det: lambda value: f.vector_method("determinant")(f.as_floats(value)),
    np.linalg.inv: f.vector_method("inverse"),
}
for _module in (math, np):
    _AT_RUN_TIME[_module.fabs] = lambda x: f.copysign(x, 1)
    _AT_RUN_TIME[_module.degrees] = lambda x: x * (180 / math.pi)
    _AT_RUN_TIME[_module.radians] = lambda x: x * (math.pi / 180)
    for _name in (
        *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "erf", "copysign", "fmod", "fma"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "isnan", "isinf", "isfinite"),
    ):
        _own = getattr(_module, f"arc{_name[1:]}" if _module is np and _name[0] == "a" else _name, None)
        if _own:
            _AT_RUN_TIME[_own] = getattr(f, _name)


def stand_in(function: Any, is_fixed: bool) -> Function | None:
    """What takes a function's place. With `is_fixed`, all its arguments are constants."""
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda value=0: f.cast(value, function)
    try:
        found = _ALWAYS.get(function)
        # NumPy's own would refuse a vector of constants, or give an array for it.
        return found or (None if is_fixed and not is_numpys(function) else _AT_RUN_TIME.get(function))
    except TypeError:
        return None


def is_numpys(function: Any) -> bool:
    return isinstance(function, np.ufunc) or (getattr(function, "__module__", None) or "").startswith("numpy")


def is_generic(function: Any) -> bool:
    """Whether it only moves its arguments about, or applies their own operators."""
    module = getattr(function, "__module__", None)
    return module in ("_operator", "dataclasses") or function in (
        functools.partial,
        divmod,
        dict,
        getattr,
        hasattr,
        slice,
        callable,
    )
