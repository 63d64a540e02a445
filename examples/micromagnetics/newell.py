"""The demagnetising tensor between two equal cuboids, by Newell, Williams and Dunlop (J. Geophys. Res. 98, 1993)."""

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float64]

# The tensor is symmetric, so these entries are all of it.
ENTRIES = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


def _over(a: Field, b: Field) -> Field:
    """Where `b` is zero, the term that needs this has a factor of zero."""
    return a / np.where(b == 0, 1, b)


def _diagonal(x: Field, y: Field, z: Field) -> Field:
    r = np.sqrt(x * x + y * y + z * z)
    return (
        y / 2 * (z * z - x * x) * np.arcsinh(_over(y, np.hypot(x, z)))
        + z / 2 * (y * y - x * x) * np.arcsinh(_over(z, np.hypot(x, y)))
        - x * y * z * np.arctan(_over(y * z, x * r))
        + (2 * x * x - y * y - z * z) * r / 6
    )


def _off_diagonal(x: Field, y: Field, z: Field) -> Field:
    r = np.sqrt(x * x + y * y + z * z)
    return (
        x * y * z * np.arcsinh(_over(z, np.hypot(x, y)))
        + y / 6 * (3 * z * z - y * y) * np.arcsinh(_over(x, np.hypot(y, z)))
        + x / 6 * (3 * z * z - x * x) * np.arcsinh(_over(y, np.hypot(x, z)))
        - z**3 / 6 * np.arctan(_over(x * y, z * r))
        - z * y * y / 2 * np.arctan(_over(x * z, y * r))
        - z * x * x / 2 * np.arctan(_over(y * z, x * r))
        - x * y * r / 3
    )


def tensor(cells: tuple[int, int, int], cell_size: tuple[float, float, float]) -> Field:
    """Each of `ENTRIES`, along x, y and z for the offsets from `1 - n` to `n - 1` cells. H is minus this times M."""
    size = np.array(cell_size) / min(cell_size)
    at = np.meshgrid(*(np.arange(-n, n + 1) * step for n, step in zip(cells, size, strict=True)), indexing="ij")
    entries = []
    for i, j in ENTRIES:
        others = [at[axis] for axis in range(3) if axis not in (i, j)]
        values = _diagonal(at[i], *others) if i == j else _off_diagonal(at[i], at[j], *others)
        for axis in range(3):
            values = -np.diff(values, 2, axis)
        entries.append(values / (4 * np.pi * size.prod()))
    return np.array(entries)
