"""The demagnetising tensor by the midpoint rule, at the sample points that mumax3 uses.

A magnetised cell is two charged faces, whose field is averaged over the other cell. Nearer cells get more points.
"""

import math

import numpy as np
from newell import ENTRIES, Field

import wavefit as wf

# Points are spaced by at most about the gap between the cells over this. It is mumax3's default.
ACCURACY = 6.0


@wf.func
def midpoint(index: wf.Vector, counts: wf.Vector) -> wf.Vector:
    """The centre of one of the equal parts of a cell, in cells from the cell's centre."""
    return (index + 0.5) / counts - 0.5


@wf.kernel
def integrate(entries: wf.Array, size: wf.dvec3) -> None:
    for at in wf.parallel(entries.shape[1:]):
        offset = at - wf.Vector(entries.shape[1:]) // 2
        gap = (wf.max(abs(offset) - 1, 0) * size).norm() or size.min()
        counts = wf.cast(wf.max(size * ACCURACY / gap, 1) + 0.5, int)
        for axis in wf.static(range(3)):
            normal = wf.Vector([int(own == axis) for own in range(3)])
            # Twice as many charges as points keeps the two from coinciding.
            charges = wf.select(normal, 1, 2 * counts)
            field = wf.dvec3(0)
            for charge in np.ndindex(*charges):
                for point in np.ndindex(*counts):
                    apart = offset + midpoint(wf.Vector(point), counts) - midpoint(wf.Vector(charge), charges)
                    for side in (1, -1):
                        r = (apart - side * normal / 2) * size
                        field += side * r / r.norm() ** 3
            field *= size.prod() / size[axis] / (4 * math.pi * charges.prod() * counts.prod())
            for place, (i, j) in enumerate(ENTRIES):
                if i == axis:
                    entries[place, at] = -field[j]


def tensor(cells: tuple[int, int, int], cell_size: tuple[float, float, float]) -> Field:
    """As `newell.tensor`."""
    entries = np.zeros((len(ENTRIES), *(2 * n - 1 for n in cells)))
    integrate(entries, np.array(cell_size) / min(cell_size))
    return entries
