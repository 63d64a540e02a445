"""NumPy's `sum`, `mean`, `prod`, `min`, `max`, `any`, `all` and `@` of long vectors.

They take every number whatever the rank, keep a NaN, and add up in a type that is wide enough.
"""

import ast
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import DType, f32, f64, i64
from .._errors import CompileError
from .._values import functions
from .._values.arithmetic import number_type
from .._values.complex import Complex
from .._values.matrix import Matrix, build, in_32_bits
from .._values.numbers import is_nan
from .._values.records import Records
from .._values.scalar import Scalar, common_type, constant, convert, is_number, known
from .._values.trace import current, in_place
from .._values.views import View
from . import folds
from .frame import Frame
from .ranges import parallel
from .sequences import Counted, counted, items, make_range, product, zipped

NAMES = ("sum", "prod", "mean", "min", "max", "any", "all", "argmin", "argmax")
# A long sum of f32 stops growing. Many GPUs are slow at f64, so only the sums of blocks of this length are added in it.
_BLOCK = 32


def along(reduce: Callable[[Any], Any], value: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Reduces along an axis. The others must be short."""
    if axis is None and not keepdims:
        return reduce(value)
    value = value if isinstance(value, (View, Matrix)) else Matrix(value)
    lengths = [known(own) for own in (value.lengths if isinstance(value, View) else value.shape)]
    axis = known(axis)
    if not (axis is None or (isinstance(axis, int) and -len(lengths) <= axis < len(lengths))):
        raise CompileError(f"`axis` must be a constant, and {value.described} has {len(lengths)} axes")
    is_reduced = [axis is None or own == axis % len(lengths) for own in range(len(lengths))]
    if any(isinstance(length, Scalar) for length, gone in zip(lengths, is_reduced, strict=True) if not gone):
        raise CompileError("the length of this result is known only at run time; write a loop over its elements")
    indices = itertools.product(
        *([slice(None)] if gone else range(n) for n, gone in zip(lengths, is_reduced, strict=True))
    )
    entries = [reduce(value.part(index) if isinstance(value, View) else value[index]) for index in indices]
    shape = tuple(1 if gone else n for n, gone in zip(lengths, is_reduced, strict=True) if keepdims or not gone)
    return build(shape, entries) if shape else entries[0]


@in_place
def _place_of_best(numbers: Any, best: Any, is_better: Any) -> Any:
    """The first, or the first NaN."""
    place = 0
    for at, number in enumerate(numbers):
        if is_better(number, best) | (is_nan(number) & (best == best)):  # noqa: PLR0124
            place, best = at, number
    return place


def _flat(view: View) -> Counted:
    indices = product(*map(make_range, view.lengths))
    return Counted(indices.length, lambda number: view.part(indices.item(number)).read())


def over_array(name: str, value: Any) -> Any:
    if isinstance(value, Records) and value.kind is complex and name in ("sum", "mean"):
        return Complex(*(over_array(name, part) for part in value.fields.values()))
    if name in ("argmin", "argmax"):
        numbers = _flat(value) if isinstance(value, View) else _numbers(value)
        first = counted(numbers).item(0)
        return current().call(_place_of_best, numbers, first, operator.lt if name == "argmin" else operator.gt)
    name = {"min": "minimum", "max": "maximum"}.get(name, name)
    if isinstance(value, View):
        return _over_view(name, value)
    numbers = _numbers(value)
    if name == "mean":
        return in_32_bits(lambda own: own.sum() / len(own), functions.as_floats(Matrix(numbers)))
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


def is_for_all_threads(view: View) -> bool:
    """Whether a parallel loop is to go through it. In a loop over rows, each row would cost launches of its own."""
    trace = current()
    is_whole = len(view.lengths) == len(view.axes)
    return (
        trace.parallel is None
        and view.storage.space == "global"
        and not view.is_short()
        and (is_whole or not trace.depth)
    )


@in_place
def _reduce_in_parallel(name: str, lengths: Any, term: Any, total: Any) -> Any:
    if name == "sum":
        for at in parallel(lengths):
            total += term(at)
    elif name == "minimum":
        for at in parallel(lengths):
            total = np.minimum(total, term(at))
    elif name == "maximum":
        for at in parallel(lengths):
            total = np.maximum(total, term(at))
    elif name == "any":
        for at in parallel(lengths):
            total |= term(at) != 0
    else:
        for at in parallel(lengths):
            total &= term(at) != 0
    return total


def _in_parallel(name: str, view: View, term: Callable[[Any], Any], first: Any) -> Any:
    """`term` takes an index."""
    return current().call(_reduce_in_parallel, name, view.lengths, term, first)


def _over_view(name: str, view: View) -> Any:
    is_parallel = name != "prod" and is_for_all_threads(view)
    if is_parallel and name not in ("sum", "mean"):
        first = name == "all" if name in ("any", "all") else constant(view.dtype.limits[name == "minimum"], view.dtype)
        return _in_parallel(name, view, lambda at: view.part(at).read(), first)
    if name not in ("sum", "prod", "mean"):
        return _over_axes(view, lambda number: number, lambda terms: folds.over_sequence(name, terms))
    dtype = number_type(Scalar(-1, view.dtype))
    wide = f64 if name == "mean" and not dtype.is_float else _wide(dtype)

    def combine(terms: Counted) -> Any:
        return folds.over_sequence(name, terms, constant(1, wide)) if name == "prod" else _sum(terms, wide)

    if is_parallel:
        wide = f64 if wide.is_float else wide
        result = _in_parallel("sum", view, lambda at: convert(view.part(at).read(), wide), constant(0, wide))
    else:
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

    if is_for_all_threads(a) and is_for_all_threads(b):
        total = f64 if wide.is_float else wide
        return convert(_in_parallel("sum", a, lambda at: convert(term(at), total), constant(0, total)), dtype)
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
