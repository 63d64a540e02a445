"""What a peer is asked to compile for, and what it hands back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Target:
    """A GPU. `processors` is HIP's multiprocessor count, from which the peers size their grids."""

    name: str
    wave_size: int
    processors: int


TARGETS = {
    "gfx942": Target("gfx942", wave_size=64, processors=304),  # MI300X
    "gfx1100": Target("gfx1100", wave_size=32, processors=48),  # RX 7900 XTX
}


@dataclass(frozen=True)
class Launch:
    """One dispatch of the function `entry` in the code object `image`."""

    image: bytes
    entry: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_lds_bytes: int = 0


@dataclass(frozen=True)
class Outcome:
    """One call on the emulator: what it executed, and each array argument afterwards."""

    executed: dict[str, int]
    arrays: list[np.ndarray]


def blocks(items: int, per_block: int) -> int:
    """How many blocks cover `items`."""
    return -(-items // per_block)
