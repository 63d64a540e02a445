"""Gaussian elimination with partial pivoting, on rows of floats. It has no branch, so all stays in registers."""

import math
from typing import Any

from .numbers import divide
from .scalar import select

Rows = list[list[Any]]


def _triangulate(rows: Rows) -> Any:
    """Makes the square at the left upper triangular, in place. Gives whether it has swapped an odd number of times."""
    is_odd: Any = False
    for step in range(len(rows)):
        for other in range(step + 1, len(rows)):
            swaps = abs(rows[other][step]) > abs(rows[step][step])
            pairs = list(zip(rows[step][step:], rows[other][step:], strict=True))
            rows[step][step:] = [select(swaps, b, a) for a, b in pairs]
            rows[other][step:] = [select(swaps, a, b) for a, b in pairs]
            is_odd = is_odd ^ swaps
        # A pivot of zero has only zeros below it.
        pivot = select(rows[step][step] == 0, 1.0, rows[step][step])
        for row in rows[step + 1 :]:
            factor = row[step] / pivot
            row[step + 1 :] = [a - factor * b for a, b in zip(row[step + 1 :], rows[step][step + 1 :], strict=True)]
    return is_odd


def determinant(rows: Rows) -> Any:
    is_odd = _triangulate(rows)
    product = math.prod((row[step] for step, row in enumerate(rows[1:], 1)), start=rows[0][0])
    return select(is_odd, -product, product)


def solve(rows: Rows, sides: Rows) -> Rows:
    """The solution for each column of `sides`. For a singular matrix it is infinite or NaN."""
    order, joined = len(rows), [row + side for row, side in zip(rows, sides, strict=True)]
    _triangulate(joined)
    for step in reversed(range(order)):
        row = joined[step]
        for later in range(step + 1, order):
            row[order:] = [a - row[later] * b for a, b in zip(row[order:], joined[later][order:], strict=True)]
        row[order:] = [divide(own, row[step]) for own in row[order:]]
    return [row[order:] for row in joined]
