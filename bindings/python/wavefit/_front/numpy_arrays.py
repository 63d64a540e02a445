"""What NumPy's functions of whole arrays mean in a kernel, for small arrays and for slices."""

import ast
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import as_dtype
from .._errors import CompileError
from .._values import decompositions
from .._values import functions as f
from .._values.matrix import Matrix, Vector, build, elementwise, operand
from .._values.numbers import is_nan, widened
from .._values.scalar import Scalar, common_type, is_number, known
from .._values.trace import current
from .._values.views import MOST_UNROLLED, View
from . import array_folds, cooperation, folds, operators, rearranging, targets

Function = Callable[..., Any]


def as_matrix(entries: Any, dtype: Any = None) -> Any:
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
    return trace.aliases.numpy_array(as_matrix(value, dtype))


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    dims = tuple(map(known, shape if isinstance(shape, (tuple, list)) else (shape,)))
    if 0 < len(dims) <= 2 and all(isinstance(dim, int) for dim in dims) and 0 < math.prod(dims) <= MOST_UNROLLED:
        return as_matrix(build(dims, [fill_value] * math.prod(dims)), dtype)
    array = cooperation.local(dims, common_type([fill_value]) if dtype is None else dtype)
    if isinstance(fill_value, Scalar) or fill_value != 0:
        targets.write(array, fill_value)
    return array


def _like(fill_value: Any, a: Any, dtype: Any = None) -> Any:
    own = a if isinstance(a, View) else operand(a)
    kind = dtype or (own.dtype if isinstance(own, View) else common_type(getattr(own, "entries", [own])))
    return f.cast(fill_value, kind) if is_number(own) else _full(getattr(own, "lengths", own.shape), fill_value, kind)


def _identity(n: int, m: int | None = None, k: int = 0, dtype: Any = None) -> Any:
    return as_matrix(np.eye(known(n), known(m), known(k)).tolist(), dtype)


def _fold(name: str) -> Function:
    def function(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return array_folds.along(functools.partial(array_folds.over_array, name), a, axis, keepdims)

    return function


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    def of(part: Any) -> Any:
        if isinstance(part, View) and not part.is_short() and len(part.lengths) == 1 and ord in (None, 2):
            return f.sqrt(array_folds.dot(part, part))
        own = f.as_floats(part)
        if ord is None or ord == ("fro" if len(own.shape) == 2 else 2):
            return f.norm(own)
        if ord not in (1, 2, math.inf):
            raise CompileError(f"a kernel has the norms 1, 2, `np.inf` and 'fro', not {ord!r}")
        if len(own.shape) == 1:
            return abs(own).sum() if ord == 1 else array_folds.over_array("max", abs(own))
        if ord == 2:
            return current().call(decompositions.svd, own, compute_uv=False)[0]
        return array_folds.over_array("max", [abs(row).sum() for row in (own.T if ord == 1 else own)])

    return array_folds.along(of, x, axis, keepdims)


def _along_rows(of_row: Function) -> Function:
    """A function that keeps the shape of a vector, along an axis. With none it takes the array as flat."""

    def function(a: Any, axis: Any) -> Any:
        own = operand(a)
        if axis is None or len(own.shape) == 1:
            return Vector(of_row(list(own.entries)))
        is_across = known(axis) in (1, -1)
        rows = Matrix([of_row(list(row)) for row in (own if is_across else own.T)])
        return rows if is_across else rows.T

    return function


def sorted_list(items: list[Any], key: Any = None, reverse: bool = False) -> list[Any]:
    """By odd-even transposition, which is stable and has no branch."""
    for sweep in range(len(items)):
        for at in range(sweep % 2, len(items) - 1, 2):
            items[at : at + 2] = folds.ordered(ast.Gt if reverse else ast.Lt, key, *items[at : at + 2])
    return items


def _ordered(numbers: list[Any], wanted: int) -> list[Any]:
    """The numbers or their places, with NaNs last."""
    rows = sorted_list([(is_nan(own), own, place) for place, own in enumerate(numbers)], _sort_key)
    return [row[wanted] for row in rows]


def _sort_key(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return row[:2]


def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return elementwise(lambda x, y: (x == y) | f.isfinite(x - y) & (abs(x - y) <= atol + rtol * abs(y)), a, b)


def _dot(a: Any, b: Any) -> Any:
    return operators.binary(ast.MatMult, a, b) if not all(map(_is_row, (a, b))) else array_folds.dot(a, b)


def _is_row(value: Any) -> bool:
    return isinstance(value, View) and len(value.lengths) == 1


def _product(a: Any, b: Any) -> Any:
    return _dot(a, b) if isinstance(a, View) and isinstance(b, View) else f.dot(a, b)


def _through_call(function: Function) -> Function:
    return lambda *arguments, **named: current().call(function, *arguments, **named)


_sorted, _order = (_along_rows(functools.partial(_ordered, wanted=place)) for place in (1, 2))
_running_sums = _along_rows(lambda numbers: list(itertools.accumulate(map(widened, numbers))))

STAND_INS: dict[Any, Function] = {
    np.array: as_matrix,
    np.asarray: _as_array,
    np.zeros: cooperation.local,
    np.empty: cooperation.local,
    np.full: _full,
    np.ones: lambda shape, dtype=None: _full(shape, 1.0, dtype),
    np.zeros_like: functools.partial(_like, 0),
    np.empty_like: functools.partial(_like, 0),
    np.ones_like: functools.partial(_like, 1),
    np.full_like: lambda a, fill_value, dtype=None: _like(fill_value, a, dtype),
    np.eye: _identity,
    np.identity: lambda n, dtype=None: _identity(n, dtype=dtype),
    **{own: functools.partial(rearranging.rearranged, own, is_view=True) for own in rearranging.VIEWS},
    **{own: functools.partial(rearranging.rearranged, own) for own in (*rearranging.COPIES, *rearranging.JOINS)},
    np.append: rearranging.append,
    np.transpose: operators.transposed,
    **{getattr(np, name): _fold(name) for name in array_folds.NAMES},
    np.amin: _fold("min"),
    np.amax: _fold("max"),
    np.cumsum: lambda a, axis=None: _running_sums(a, axis),
    np.sort: lambda a, axis=-1, kind=None: _sorted(a, axis),
    np.argsort: lambda a, axis=-1, kind=None: _order(a, axis),
    np.isclose: _is_close,
    np.allclose: lambda *arguments, **named: array_folds.over_array("all", _is_close(*arguments, **named)),
    np.array_equal: lambda a, b: array_folds.over_array("all", elementwise(operator.eq, a, b)),
    np.dot: _product,
    np.matmul: _product,
    **{getattr(np, name): f.vector_method(name) for name in ("cross", "outer", "trace")},
    np.linalg.norm: _norm,
    np.linalg.det: lambda a: f.vector_method("determinant")(f.as_floats(a)),
    np.linalg.inv: f.vector_method("inverse"),
    np.linalg.solve: decompositions.solve,
    np.linalg.cholesky: decompositions.cholesky,
    np.linalg.svd: _through_call(decompositions.svd),
    np.linalg.eigh: _through_call(decompositions.eigh),
    np.linalg.eigvalsh: lambda a, UPLO="L": current().call(decompositions.eigh, a, UPLO)[0],
}
