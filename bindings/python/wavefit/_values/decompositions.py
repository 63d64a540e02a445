"""Decompositions of small matrices, by plane rotations. They work on the host too.

Only the loops over sweeps are read as a kernel is. The rest runs at once, and has no branch.
"""

import itertools
import math
import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from .._dtypes import bool_, f32, f64
from .._errors import CompileError
from . import elimination, numbers
from .derivatives import stop_gradient, with_slope
from .matrix import Matrix, Vector, as_floats, cast, operand, with_shape
from .scalar import Scalar, common_type, describe, select
from .trace import IS_TWIN, active, current, in_place

Rows = list[list[Any]]
# Jacobi's methods need about five. This only bounds what rounding could keep going.
_MOST_SWEEPS = 30
# To a derivative, values are equal that are within this many roundings of the greatest.
_TIE = 16


class SVDResult(NamedTuple):
    U: Matrix
    S: Matrix
    Vh: Matrix


class EighResult(NamedTuple):
    eigenvalues: Matrix
    eigenvectors: Matrix


def _prepared(value: Any, is_square: bool = False) -> Matrix:
    """In one type of float, of at least 32 bits."""
    own = operand(value)
    if not isinstance(own, Matrix) or len(own.shape) != 2 or (is_square and own.shape[0] != own.shape[1]):
        raise CompileError(f"this needs a {'square ' * is_square}matrix, not {describe(own)}")
    own = as_floats(own)
    return cast(own, f64 if common_type(own.entries) is f64 else f32) if active.trace else cast(own, f64)


def _epsilon(like: Matrix) -> float:
    return 2.0**-23 if getattr(like.entries[0], "dtype", None) in (f32, "float32") else 2.0**-52


def _identity(order: int, like: Matrix) -> Matrix:
    return cast(Matrix.identity(order), like.entries[0].dtype)


def _scale(matrix: Matrix) -> Any:
    """What to divide it by, so that no square overflows or vanishes."""
    greatest = abs(matrix).max()
    return select(greatest == 0, 1.0, greatest)


def _dot(a: Iterable[Any], b: Iterable[Any]) -> Any:
    return reduce(operator.add, map(operator.mul, a, b))


def _any(conditions: Iterable[Any]) -> Any:
    return reduce(operator.or_, conditions, False)


def _pairs(order: int) -> Iterable[tuple[int, int]]:
    return itertools.combinations(range(order), 2)


def _jacobi(first: Any, second: Any, between: Any, *, epsilon: float) -> tuple[Any, Any]:
    """The cosine and the sine of the least rotation that makes a symmetric 2 x 2 matrix diagonal."""
    gap, twice = second - first, between + between
    square = gap * gap + twice * twice
    # Squares that are far below what counts as converged may have lost their digits.
    adjacent = select(square > epsilon**5, abs(gap) + numbers.sqrt(square), 1.0)
    inverse = 1 / numbers.sqrt(adjacent * adjacent + twice * twice)
    return adjacent * inverse, select(gap < 0, -twice, twice) * inverse


def _rotate(rows: Rows, p: int, q: int, cosine: Any, sine: Any) -> None:
    pairs = list(zip(rows[p], rows[q], strict=True))
    rows[p], rows[q] = [cosine * a - sine * b for a, b in pairs], [sine * a + cosine * b for a, b in pairs]


def _sort(keys: list[Any], *companions: Rows) -> None:
    """Puts the greatest key first, and moves rows with the keys. A swap negates one row, and so keeps a determinant."""
    for sweep in range(len(keys)):
        for p in range(sweep % 2, len(keys) - 1, 2):
            swaps = keys[p] < keys[p + 1]
            keys[p], keys[p + 1] = select(swaps, keys[p + 1], keys[p]), select(swaps, keys[p], keys[p + 1])
            for rows in companions:
                pairs = list(zip(rows[p], rows[p + 1], strict=True))
                rows[p], rows[p + 1] = [select(swaps, b, a) for a, b in pairs], [select(swaps, -a, b) for a, b in pairs]


def _is_skew(columns: Matrix) -> Any:
    """Whether two of the columns, which are given as rows, are further from orthogonal than rounding explains."""
    rows, epsilon = columns.tolist(), _epsilon(columns)
    squares, products = [_dot(row, row) for row in rows], {(p, q): _dot(rows[p], rows[q]) for p, q in _pairs(len(rows))}
    tolerance = epsilon**2 * len(rows[0])
    return _any(own * own > tolerance * squares[p] * squares[q] + epsilon**4 for (p, q), own in products.items())


def _orthogonalise(columns: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """One sweep of Hestenes' method."""
    rows, others = columns.tolist(), right.tolist()
    for p, q in _pairs(len(rows)):
        products = (_dot(rows[a], rows[b]) for a, b in ((p, p), (q, q), (p, q)))
        cosine, sine = _jacobi(*products, epsilon=_epsilon(columns))
        _rotate(rows, p, q, cosine, sine)
        _rotate(others, p, q, cosine, sine)
    return Matrix(rows), Matrix(others)


def _finish_svd(columns: Matrix, right: Matrix, scale: Any) -> SVDResult:
    """Givens rotations make the orthogonal columns diagonal. Unlike dividing by their lengths, that holds at any rank."""
    rows, others = columns.tolist(), right.tolist()
    _sort([_dot(row, row) for row in rows], rows, others)
    (width, height), tiny = columns.shape, _epsilon(columns) ** 4
    upper, left = Matrix(rows).T.tolist(), _identity(height, columns).tolist()
    for p, q in (pair for pair in _pairs(height) if pair[0] < width):
        a, b = upper[p][p], upper[q][p]
        square = a * a + b * b
        inverse = 1 / numbers.sqrt(select(square > tiny, square, 1.0))
        cosine, sine = (
            select(square > tiny, a * inverse, select(a < 0, -1.0, 1.0)),
            select(square > tiny, -b * inverse, 0.0),
        )
        _rotate(upper, p, q, cosine, sine)
        _rotate(left, p, q, cosine, sine)
    return SVDResult(Matrix(left).T, Vector([upper[p][p] for p in range(width)]) * scale, Matrix(others))


def _inverse_gap(gap: Any, least: Any) -> Any:
    """Zero for values that only rounding tells apart. A twin has none of those."""
    return select(abs(gap) > least, 1 / select(abs(gap) > least, gap, 1.0), 0.0)


def _parted(values: list[Any], like: Matrix, floor: Any = None) -> list[Any]:
    """Values that ascend, moved apart in a kernel's twin. The first is also kept from `floor`.

    The derivative of `U f(S) Vh` has `(f(a) - f(b)) / (a - b)` for each two values, which at a tie no derivatives of `U`, `S`
    and `Vh` can give. Here it is a difference quotient, with the step at which rounding and curvature do equal harm.
    """
    epsilon, greatest, is_twin = _epsilon(like), _scale(Vector(values)), Scalar(current().define(IS_TWIN), bool_)
    parted, (before, moved) = [], (floor, floor)
    for value in values:
        own = value
        if before is not None:
            size = numbers.maximum(abs(value), abs(before)) / greatest
            step = greatest * numbers.sqrt(epsilon * select(size > _TIE * epsilon, size, 1.0))
            own = numbers.maximum(value, moved + step)
        parted.append(select(is_twin, own, value))
        before, moved = value, own
    return parted


def _turned(vectors: Matrix, turns: dict[tuple[int, int], Any]) -> Matrix:
    """Gives orthogonal columns the derivative of turning in each plane by an angle, whose own value is zero."""
    rows = vectors.tolist()
    for (p, q), angle in turns.items():
        for row, still in zip(rows, vectors.tolist(), strict=True):
            row[p], row[q] = with_slope(row[p], angle, -still[q]), with_slope(row[q], angle, still[p])
    return Matrix(rows)


def _svd_derivative(matrix: Matrix, result: SVDResult, needs_vectors: bool) -> SVDResult:
    """The sweeps have none to rely on: of a diagonal matrix there are no sweeps at all."""
    if not active.trace:
        return result
    (left, values, right), (height, width) = result, matrix.shape
    if needs_vectors:
        # Only the last can be negative. Where it is zero, the further columns of a tall matrix are tied with it.
        last = values[width - 1]
        sizes = _parted([abs(last), *list(values)[-2::-1]], matrix, 0 * last if height > width else None)
        values = Vector([*sizes[:0:-1], select(last < 0, -sizes[0], sizes[0])])
    change, least = (left.T @ matrix @ right.T).tolist(), _TIE * _epsilon(matrix) * abs(values[0])
    lefts, rights = {}, {}
    for p, q in (pair for pair in _pairs(height) if pair[0] < width):
        zero = 0 * values[p]
        if q >= width:
            lefts[p, q] = with_slope(zero, change[q][p], -_inverse_gap(values[p], least))
            continue
        # Turning both sides alike changes neither the values nor `U Vh`, and near a tie would only add rounding.
        both = zero
        if needs_vectors:
            both = with_slope(zero, change[p][q] + change[q][p], 0.5 * _inverse_gap(values[q] - values[p], least))
        apart = with_slope(zero, change[p][q] - change[q][p], 0.5 * _inverse_gap(values[q] + values[p], least))
        lefts[p, q], rights[p, q] = both + apart, both - apart
    stretches = Vector([with_slope(values[p], change[p][p], 1.0) for p in range(width)])
    return SVDResult(_turned(left, lefts), stretches, _turned(right.T, rights).T)


@in_place
def _svd_of_tall(given: Matrix, needs_vectors: bool) -> SVDResult:
    matrix = stop_gradient(given)
    scale, sweeps = _scale(matrix), 0
    columns, right = (matrix / scale).T, _identity(matrix.shape[1], matrix)
    while _is_skew(columns) & (sweeps < _MOST_SWEEPS):
        columns, right = _orthogonalise(columns, right)
        sweeps += 1
    return _svd_derivative(given, _finish_svd(columns, right, scale), needs_vectors)


@in_place
def signed_svd(matrix: Any) -> SVDResult:
    """`U, S, Vh` of a square matrix, as `np.linalg.svd` gives them, but that `U` and `Vh` are rotations.

    So the last of `S` has the sign of the determinant, as the elasticity of an inverted element needs.
    """
    return _svd_of_tall(_prepared(matrix, True), True)


def _unsigned(result: SVDResult, is_wide: bool, full_matrices: bool) -> SVDResult:
    left, values, right = result.U.T.tolist(), list(result.S), result.Vh.tolist()
    last = len(values) - 1
    left[last] = [select(values[last] < 0, -own, own) for own in left[last]]
    # Unlike `abs`, this has a slope at zero, which a product of the factors needs.
    values[last] = select(values[last] < 0, -values[last], values[last])
    # Rounding may have put equal values out of order.
    ordered = Vector(list(itertools.accumulate(values, numbers.minimum))) + 0 * Vector(values)
    ordered = with_slope(stop_gradient(ordered), Vector(values), 1.0)
    tall = Matrix(left if full_matrices else left[: last + 1])
    return SVDResult(Matrix(right).T, ordered, tall) if is_wide else SVDResult(tall.T, ordered, Matrix(right))


@in_place
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    matrix = _prepared(a)
    is_wide = matrix.shape[0] < matrix.shape[1]
    result = _unsigned(_svd_of_tall(matrix.T if is_wide else matrix, compute_uv), is_wide, full_matrices)
    return result if compute_uv else result.S


@in_place
def polar(matrix: Any) -> tuple[Matrix, Matrix]:
    """The rotation `R` and the symmetric `S` with `matrix = R @ S`. For a reflection, `S` has a negative eigenvalue."""
    given = _prepared(matrix, True)
    left, values, right = _svd_of_tall(given, False)
    rotation, stretch = left @ right, _scaled_columns(right.T, values) @ right
    # Unlike its factors, it has a derivative where singular values repeat.
    return rotation, with_slope(stop_gradient(stretch), rotation.T @ given, 1.0)


def _scaled_columns(matrix: Matrix, factors: Matrix) -> Matrix:
    return Matrix([row * factors for row in matrix])


def _symmetric(matrix: Matrix, triangle: str) -> Matrix:
    if triangle not in ("L", "U"):
        raise CompileError(f"`UPLO` must be 'L' or 'U', not {triangle!r}")
    rows = (matrix if triangle == "L" else matrix.T).tolist()
    return Matrix([[rows[max(i, j)][min(i, j)] for j in range(len(rows))] for i in range(len(rows))])


def _is_off_diagonal(matrix: Matrix) -> Any:
    rows = matrix.tolist()
    return _any(abs(rows[p][q]) > _epsilon(matrix) / 4 for p, q in _pairs(len(rows)))


def _diagonalise(matrix: Matrix, vectors: Matrix) -> tuple[Matrix, Matrix]:
    """One sweep of Jacobi's method."""
    rows, others = matrix.tolist(), vectors.tolist()
    for p, q in _pairs(len(rows)):
        first, second, between = rows[p][p], rows[q][q], rows[p][q]
        cosine, sine = _jacobi(first, second, between, epsilon=_epsilon(matrix))
        tangent = sine / cosine
        _rotate(rows, p, q, cosine, sine)
        _rotate(others, p, q, cosine, sine)
        rows[p][p], rows[q][q], rows[p][q], rows[q][p] = first - tangent * between, second + tangent * between, 0.0, 0.0
        for place, row in enumerate(rows):
            row[p], row[q] = (row[p], row[q]) if place in (p, q) else (rows[p][place], rows[q][place])
    return Matrix(rows), Matrix(others)


def _finish_eigh(matrix: Matrix, vectors: Matrix, scale: Any) -> EighResult:
    keys, rows = [-row[place] for place, row in enumerate(matrix.tolist())], vectors.tolist()
    _sort(keys, rows)
    return EighResult(Vector(keys) * -scale, Matrix(rows).T)


def _eigh_derivative(matrix: Matrix, result: EighResult) -> EighResult:
    if not active.trace:
        return result
    values, vectors = Vector(_parted(list(result.eigenvalues), matrix)), result.eigenvectors
    change, least = (vectors.T @ matrix @ vectors).tolist(), _TIE * _epsilon(matrix) * abs(values).max()
    turns = {
        (p, q): with_slope(0 * values[p], change[p][q], _inverse_gap(values[q] - values[p], least))
        for p, q in _pairs(len(values))
    }
    return EighResult(
        Vector([with_slope(own, change[p][p], 1.0) for p, own in enumerate(values)]), _turned(vectors, turns)
    )


@in_place
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    given = _symmetric(_prepared(a, True), UPLO)
    matrix = stop_gradient(given)
    scale, vectors, sweeps = _scale(matrix), _identity(len(matrix), matrix), 0
    matrix = matrix / scale
    while _is_off_diagonal(matrix) & (sweeps < _MOST_SWEEPS):
        matrix, vectors = _diagonalise(matrix, vectors)
        sweeps += 1
    return _eigh_derivative(given, _finish_eigh(matrix, vectors, scale))


def solve(a: Any, b: Any) -> Matrix:
    matrix = _prepared(a, True)
    sides = as_floats(operand(with_shape(b, matrix.shape[:1])))
    if getattr(sides, "shape", (0,))[0] != len(matrix):
        raise CompileError(f"{matrix.described} and {describe(sides)} make no system of equations")
    if len(sides.shape) == 2:
        return Matrix(elimination.solve(matrix.tolist(), sides.tolist()))
    return Vector([row[0] for row in elimination.solve(matrix.tolist(), [[own] for own in sides])])


def cholesky(a: Any, *, upper: bool = False) -> Matrix:
    """It has a NaN if the matrix is not positive definite."""
    matrix = _prepared(a, True)
    rows, factor = (matrix.T if upper else matrix).tolist(), (0 * _identity(len(matrix), matrix)).tolist()
    for j, i in itertools.combinations_with_replacement(range(len(rows)), 2):
        rest = rows[i][j] - _dot(factor[i][:j], factor[j][:j]) if j else rows[i][j]
        factor[i][j] = select(rest > 0, numbers.sqrt(rest), math.nan) if i == j else rest / factor[j][j]
    return Matrix(factor).T if upper else Matrix(factor)
