"""NumPy's `sum`, `mean`, `prod`, `min`, `max`, `any`, `all` and `@` of long vectors.

They take every number whatever the rank, keep a NaN, and add up in a type that is wide enough.
"""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from .._dtypes import DType, f32, f64, i64
from . import folds, functions
from .arithmetic import number_type
from .frame import Frame
from .matrix import Matrix
from .scalar import Scalar, common_type, constant, convert, is_number, known
from .sequences import Counted, items, zipped
from .trace import current
from .views import View

NAMES = ("sum", "prod", "mean", "min", "max", "any", "all")
# A long sum of f32 stops growing. Many GPUs are slow at f64, so only the sums of blocks of this length are added in it.
_BLOCK = 32


def over_array(name: str, value: Any) -> Any:
    name = {"min": "minimum", "max": "maximum"}.get(name, name)
    if isinstance(value, View):
        return _over_view(name, value)
    numbers = _numbers(value)
    if name == "mean":
        return functions.in_32_bits(lambda own: own.sum() / len(own), functions.as_floats(Matrix(numbers)))
    return (
        getattr(Matrix(numbers), name)() if name in ("sum", "prod") and numbers else folds.over_sequence(name, numbers)
    )


def _numbers(value: Any) -> tuple[Any, ...]:
    return (value,) if is_number(value) else tuple(number for item in items(value) for number in _numbers(item))


def over_comprehension(frame: Frame, name: str, node: ast.ListComp) -> Any:
    numbers = []

    def prepare(item: Any) -> Any:
        number = over_array(name, item)
        if name not in ("sum", "prod") or not (isinstance(number, Scalar) and number.dtype.is_float):
            return number
        numbers.append(number)
        return convert(number, f64)

    result = folds.over_comprehension(frame, name, node, prepare=prepare)
    return convert(result, common_type(numbers)) if numbers else result


def _over_view(name: str, view: View) -> Any:
    if name not in ("sum", "prod", "mean"):
        return _over_axes(view, lambda number: number, lambda terms: folds.over_sequence(name, terms))
    dtype = number_type(Scalar(-1, view.dtype))
    wide = f64 if name == "mean" and not dtype.is_float else _wide(dtype)

    def combine(terms: Counted) -> Any:
        return folds.over_sequence(name, terms, constant(1, wide)) if name == "prod" else _sum(terms, wide)

    result = _over_axes(view, lambda number: convert(number, wide), combine)
    if name == "mean":
        return convert(result / math.prod(view.lengths), dtype if dtype.is_float else current().default_float)
    return convert(result, dtype) if dtype.is_float else result


def _over_axes(view: View, term: Callable[[Scalar], Any], combine: Callable[[Counted], Any]) -> Any:
    if not view.lengths:
        return term(view.read())
    return combine(Counted(view.lengths[0], lambda index: _over_axes(view.part(index), term, combine)))


def dot(a: View, b: View) -> Any:
    dtype = number_type(Scalar(-1, a.dtype), Scalar(-1, b.dtype))
    wide, pairs = _wide(dtype), zipped(a, b, strict=True)

    def term(index: Any) -> Any:
        return operator.mul(*(convert(number, wide) for number in pairs.item(index)))

    return convert(_sum(Counted(pairs.length, term), wide), dtype)


def _wide(dtype: DType) -> DType:
    return dtype if dtype.bits == 64 else f32 if dtype.is_float else i64


def _sum(terms: Counted, dtype: DType) -> Any:
    length = known(terms.length)
    if dtype is not f32 or (isinstance(length, int) and length <= _BLOCK):
        return folds.over_sequence("sum", terms, constant(0, dtype))

    def block(number: Any) -> Scalar:
        first = number * _BLOCK
        own = Counted(functions.minimum(length - first, _BLOCK), lambda index: terms.item(first + index))
        return convert(folds.over_sequence("sum", own, constant(0, f32)), f64)

    return convert(folds.over_sequence("sum", Counted((length + _BLOCK - 1) // _BLOCK, block), constant(0, f64)), f32)
