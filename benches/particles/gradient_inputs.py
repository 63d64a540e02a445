"""The sizes and the first states of the race of gradients. A GPU gets enough to fill it."""

from typing import Any

import numpy as np
from racing import IS_GPU

STENCIL_SIDE, STENCIL_STEPS = 4096 if IS_GPU else 1024, 20
BODIES, BODY_STEPS = 32_768 if IS_GPU else 2048, 4
# The jelly covers a quarter of the grid, with four particles to a cell.
CELLS, JELLY_STEPS = 1024 if IS_GPU else 128, 20
DT = 0.02 / CELLS


def random(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def jelly() -> tuple[Any, Any]:
    """The positions and the velocities."""
    return np.float32(0.25 + 0.5 * np.argwhere(np.ones((CELLS, CELLS))) / CELLS), random(CELLS**2, 2)
