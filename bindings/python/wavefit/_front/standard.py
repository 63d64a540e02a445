"""What Python's built-in functions, `math` and NumPy's functions of numbers mean in a kernel."""

import cmath
import functools
import itertools
import math
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, get_args

import numpy as np

from .._dtypes import i64
from .._errors import CompileError
from .._native import Buffer
from .._values import complex as complexes
from .._values import functions as f
from .._values.matrix import elementwise
from .._values.scalar import Scalar, is_number, weakly
from .._values.trace import current, in_place
from .._values.views import View
from . import array_folds, folds, numpy_arrays, rearranging, sequences
from .messages import Text, print_line

Function = Callable[..., Any]


def _whole(rounding: Function) -> Function:
    return lambda x: f.cast(rounding(x), i64)


def _round(x: Any, digits: Any = None) -> Any:
    return _whole(f.rint)(x) if digits is None else f.rint(x * 10.0**digits) / 10.0**digits


def _fold(name: str) -> Function:
    return lambda sequence, start=None: folds.over_sequence(name, sequence, start)


def _sum(sequence: Any, start: Any = None) -> Any:
    is_long_row = isinstance(sequence, View) and len(sequence.lengths) == 1 and array_folds.is_for_all_threads(sequence)
    return array_folds.over_array("sum", sequence) if is_long_row and start is None else _fold("sum")(sequence, start)


def _extreme(name: str) -> Function:
    def function(*values: Any, key: Any = None, **fallback: Any) -> Any:
        if fallback and (len(values) != 1 or key is not None or set(fallback) != {"default"}):
            raise CompileError(f"in a kernel, `{name}` takes a `key`, or else a `default` after one sequence")
        if fallback:
            return folds.or_default(folds.over_sequence(f"{name} or default", values[0]), fallback["default"])
        if len(values) == 1 and is_number(values[0]):
            raise CompileError(f"`{name}` needs two numbers or more, or a sequence")
        sequence = values[0] if len(values) == 1 else values
        return folds.over_sequence(name, sequence) if key is None else folds.by_key(name, sequence, key)

    return function


def _sorted(sequence: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    return numpy_arrays.sorted_list(list(sequences.items(sequence)), key, reverse)


def _isinstance(value: Any, kinds: Any) -> bool:
    """A kernel does not tell Python's numbers from NumPy's, nor one library's arrays from another's."""
    every = kinds if isinstance(kinds, tuple) else get_args(kinds) or (kinds,)
    if complexes.is_complex(value):
        return issubclass(complex, kinds)
    if isinstance(value, Scalar):
        own = float if value.dtype.is_float else int if value.dtype.is_integer else bool
        return issubclass(own, kinds) or issubclass(np.dtype(value.dtype.numpy or float).type, kinds)
    if isinstance(value, View) and any(isinstance(own, type) and issubclass(own, Buffer) for own in every):
        return True
    return isinstance(value, kinds) or (current().aliases.is_numpys(value) and issubclass(np.ndarray, kinds))


def _logarithm(x: Any, base: Any = None) -> Any:
    return f.log(x) if base is None else f.log(x) / f.log(base)


def _hypot(*values: Any) -> Any:
    return functools.reduce(f.hypot, values) if len(values) > 1 else abs(values[0])


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return (a == b) | f.isfinite(a - b) & (abs(a - b) <= f.maximum(rel_tol * f.maximum(abs(a), abs(b)), abs_tol))


def _each(function: Function) -> Function:
    """For one that is read in place."""
    return functools.partial(elementwise, lambda *numbers: current().call(function, *numbers))


@in_place
def _greatest_common_divisor(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return abs(a)


@in_place
def _whole_square_root(n: Any) -> Any:
    root = int(math.sqrt(f.cast(n, "f64")))
    # The float may have been rounded up to a square.
    return root - (root * root > n)


@in_place
def _inverse_sinh(x: Any) -> Any:
    size = abs(x)
    return math.copysign(math.log1p(size + size * (size / (1 + math.hypot(1, size)))), x)


@in_place
def _inverse_cosh(x: Any) -> Any:
    return math.log1p(x - 1 + math.sqrt(x - 1) * math.sqrt(x + 1))


@in_place
def _inverse_tanh(x: Any) -> Any:
    return math.copysign(math.log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


def _map(function: Any, *values: Any) -> list[Any]:
    return sequences.ahead_of_time((current().call(function, *row) for row in sequences.zipped(*values)), values)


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
        functools.partial(current().call, function), sequences.items(values), *first
    ),
    isinstance: _isinstance,
    complex: complexes.make,
    **numpy_arrays.STAND_INS,
}

_AT_RUN_TIME: dict[Any, Function] = {
    int: f.to_int,
    float: f.to_float,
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
    **{own: _fold(own.__name__) for own in (any, all, math.fsum, math.prod)},
    sum: _sum,
    math.floor: _whole(f.floor),
    math.ceil: _whole(f.ceil),
    math.trunc: _whole(f.trunc),
    math.log: _logarithm,
    math.hypot: _hypot,
    math.dist: lambda a, b: (f.as_floats(a) - f.as_floats(b)).norm(),
    math.isclose: _is_close,
    math.gcd: _each(_greatest_common_divisor),
    math.isqrt: _each(_whole_square_root),
    **dict.fromkeys((math.asinh, np.arcsinh), _each(_inverse_sinh)),
    **dict.fromkeys((math.acosh, np.arccosh), _each(_inverse_cosh)),
    **dict.fromkeys((math.atanh, np.arctanh), _each(_inverse_tanh)),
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
    np.negative: functools.partial(elementwise, operator.neg),
    np.reciprocal: lambda x: elementwise(operator.truediv, 1, x),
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
    **dict.fromkeys((np.real, np.conj), lambda x: x),
    np.imag: lambda x: x * 0,
    **dict.fromkeys((np.angle, cmath.phase), complexes.phase),
    cmath.rect: complexes.rect,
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

# What takes their place for a complex number.
_OF_COMPLEX: dict[Any, Function] = {
    **{
        getattr(own, name): getattr(complexes, name)
        for own in (np, cmath)
        for name in ("exp", "log", "sqrt", "sin", "cos")
    },
    **dict.fromkeys((abs, np.abs), abs),
    **dict.fromkeys((pow, np.power), pow),
    **dict.fromkeys((np.angle, cmath.phase), complexes.phase),
    np.real: operator.attrgetter("real"),
    np.imag: operator.attrgetter("imag"),
    np.conj: complexes.Complex.conjugate,
    cmath.polar: lambda z: (abs(z), complexes.phase(z)),
}


def _can_be_key(function: Any) -> bool:
    """An object of the user's may refuse to be hashed."""
    return isinstance(function, (type, np.ufunc, BuiltinFunctionType, FunctionType)) or is_numpys(function)


def of_complex(function: Any, arguments: tuple[Any, ...]) -> Any:
    """`NotImplemented`, unless this is a function of a complex number that is known only at run time."""
    is_complex = getattr(function, "__module__", None) == "cmath" or (
        bool(arguments) and complexes.is_complex(arguments[0])
    )
    if not (is_complex and _can_be_key(function) and function in _OF_COMPLEX):
        return NotImplemented
    return _OF_COMPLEX[function](complexes.Complex(*complexes.parts(arguments[0])), *arguments[1:])


def may_give_a_view(function: Any) -> bool:
    """Its stand-in has noted already whose memory the result would be in."""
    return any(function is own for own in (np.asarray, np.transpose, *rearranging.VIEWS))


def stand_in(function: Any, is_fixed: bool) -> Function | None:
    """What takes a function's place. With `is_fixed`, all its arguments are constants."""
    if isinstance(function, type) and issubclass(function, np.complexfloating):
        return lambda value=0j: complexes.make(
            *(f.cast(own, np.finfo(function).dtype) for own in complexes.parts(value))
        )
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda value=0: f.cast(value, function)
    if not _can_be_key(function):
        return None
    if function in _ALWAYS:
        return _ALWAYS[function]
    # NumPy's own would refuse a vector of constants, or give an array for it. So would `int` and `float`.
    if function not in _AT_RUN_TIME or (is_fixed and not is_numpys(function) and function not in (int, float)):
        return None
    return lambda *arguments, **named: weakly(functools.partial(_AT_RUN_TIME[function], **named), *arguments)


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
