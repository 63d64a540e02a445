"""What operators, subscripts and attributes give, for any value."""

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from types import FunctionType
from typing import Any

import numpy as np

from .._dtypes import DType, as_dtype, is_scalar_type
from .._errors import CompileError
from .._values import functions
from .._values.complex import Complex, is_complex, parts
from .._values.matrix import COMPONENTS, Matrix, operand, with_shape
from .._values.records import Records
from .._values.scalar import Scalar, common_type, describe, is_number, known, magnitude_bits, select
from .._values.trace import current, in_place
from .._values.views import View
from . import indexing, rearranging, sequences
from .source import is_users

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
# The methods of NumPy's arrays that are its functions too.
_NUMPY_METHODS = {"sum", "prod", "mean", "min", "max", "any", "all", "argmin", "argmax", "argsort", "cumsum", "clip"}
_NUMPY_METHODS |= {"ravel", "diagonal", "squeeze", "swapaxes", "repeat", "round"}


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
        return current().call(method, a, b)
    if method := own_method(b, f"__r{name}__"):
        return current().call(method, b, a)
    if kind is ast.MatMult and all(isinstance(own, View) and len(own.lengths) == 1 for own in (a, b)):
        return current().call(np.dot, a, b)
    if isinstance(a, View) or isinstance(b, View):
        a, b = _loaded(a, b, kind), _loaded(b, a, kind)
    if kind is not ast.MatMult and all(map(aliases.is_numpys, operands)):
        a, b = rearranging.broadcast(a, b)
    if isinstance(a, Scalar) and is_complex(b) or isinstance(b, Scalar) and is_complex(a):
        a, b = (Complex(*parts(own)) if is_complex(own) else own for own in (a, b))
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
    is_alike = isinstance(other, Matrix) and kind is not ast.MatMult
    return with_shape(value, other.shape) if is_alike and not value.is_short() else operand(value)


def compare(kind: type, a: Any, b: Any) -> Any:
    if (isinstance(a, DType) or isinstance(b, DType)) and is_scalar_type(a) and is_scalar_type(b):
        a, b = as_dtype(a), as_dtype(b)
    if kind in (ast.Is, ast.IsNot):
        if is_number(a) and is_number(b) and (isinstance(a, Scalar) or isinstance(b, Scalar)):
            raise CompileError("`is` cannot compare run-time numbers; use `==`")
        if a is not b:
            current().inputs.tell_apart(a, b)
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


@in_place
def _holds(array: Any, wanted: Any) -> Any:
    return any(value == wanted for value in array)


def _contains(container: Any, value: Any) -> Any:
    if isinstance(container, (range, sequences.Range)):
        number, rest = divmod(value - container.start, container.step)
        return (rest == 0) & (number >= 0) & (number < sequences.length(container))
    if isinstance(container, View) and not container.is_short():
        return current().call(_holds, container, value)
    if isinstance(container, str):
        return value in container
    return reduce(operator.or_, (compare(ast.Eq, value, item) for item in sequences.items(container)), False)


def subscript(value: Any, index: Any) -> Any:
    if isinstance(value, (View, Matrix)) and isinstance(index, tuple) and any(own is None for own in index):
        return rearranging.rearranged(lambda places: places[index], value, is_view=True)
    if isinstance(value, (View, Records)):
        return value.part(index).read()
    sequences.require_on_host(value)
    if method := own_method(value, "__getitem__"):
        return current().call(method, value, index)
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
    if isinstance(value, Records) and value.kind is complex and name in ("sum", "mean"):
        return functools.partial(getattr(np, name), value)
    if isinstance(value, Records):
        return (
            value.field(name).read() if name in value.fields or name not in ("shape", "ndim") else getattr(value, name)
        )
    if isinstance(value, (View, Matrix)):
        # Wavefit's own vectors ignore a NaN, and NumPy's keep it.
        if name in _NUMPY_METHODS and (aliases.is_numpys(value) or not hasattr(Matrix, name)):
            return functools.partial(getattr(np, name), value)
        if name in ("reshape", "flatten"):
            return functools.partial(getattr(rearranging, name), value)
    if isinstance(value, View) and name not in ("shape", "ndim", "size", "dtype"):
        if name in tuple(COMPONENTS):
            return value.component(name).read()
        if name in ("T", "transpose"):
            return transposed(value) if name == "T" else functools.partial(transposed, value)
        if not hasattr(Matrix, name):
            raise CompileError(f"{value.described} has no `{name}` in a kernel")
        value = aliases.numpy_array(operand(value))
    if isinstance(value, Matrix) and name == "T":
        return transposed(value)
    if isinstance(value, Matrix) and name in ("ndim", "size", "dtype"):
        return {"ndim": len(value.shape), "size": len(value.entries), "dtype": common_type(value.entries)}[name]
    if isinstance(value, Scalar) and value.dtype.is_integer and name in ("bit_count", "bit_length"):
        return functools.partial(getattr(functions, name), value)
    if isinstance(value, Scalar) and name in ("real", "imag"):
        return value if name == "real" else value.dtype(0)
    if isinstance(value, Scalar) and name not in ("dtype", "astype"):
        raise CompileError(f"{describe(value)} has no `{name}`")
    getter = getattr(getattr(type(value), name, None), "fget", None)
    if isinstance(getter, FunctionType) and is_users(getter):
        return current().call(getter, value)
    return current().inputs.attribute(value, name, name)
