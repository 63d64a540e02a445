"""Runs muMAG's standard problems 4 and 5, and compares the mean magnetisation with mumax3's."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import newell
import numpy as np
import portrait
import quadrature
from magnet import Magnet, Tensor
from tqdm import tqdm, trange

import wavefit as wf

SATURATION, EXCHANGE = 800e3, 13e-12
GATE = 1e-3
# In tesla. The rounding of an f32 leaves a few millionths.
RELAXED_TORQUE = 2e-5
FRAMES, FRAME_PICOSECONDS = 100, 10.0


def film(tensor: Tensor) -> Magnet:
    return Magnet(
        np.broadcast_to((1, 0.1, 0), (1, 32, 128, 3)), (500e-9, 125e-9, 3e-9), SATURATION, EXCHANGE, 0.02, tensor
    )


def vortex(tensor: Tensor) -> Magnet:
    y, x = np.mgrid[:32, :32] - 15.5
    r = np.hypot(x, y)
    m = np.stack([-y / r, x / r, 1.5 * np.exp(-r * r / 2)], -1)
    return Magnet(np.broadcast_to(m, (4, 32, 32, 3)), (100e-9, 100e-9, 10e-9), SATURATION, EXCHANGE, 0.1, tensor)


@dataclass
class Problem:
    make: Callable[[Tensor], Magnet]
    drive: dict[str, Any]
    # The means that mumax3's tests expect.
    relaxed: tuple[float, ...] | None
    final: tuple[float, ...]
    # The frame that the picture shows.
    shown: int


PROBLEMS = {
    4: Problem(film, {"applied": (-24.6e-3, 4.3e-3, 0)}, (0.96697, 0.12527, 0), (-0.98461, 0.12604, 0.04327), 14),
    5: Problem(vortex, {"current": 1e12, "xi": 0.05}, None, (-0.23480, -0.09454, 0.02296), FRAMES),
}


def relax(magnet: Magnet) -> None:
    step = 1e-3
    with tqdm(desc="relaxing", unit=" iterations", leave=False) as bar:
        for _ in range(1000):
            step, torque = magnet.descend(step, 20)
            bar.update(20)
            if torque < RELAXED_TORQUE:
                return
    raise RuntimeError(f"the magnet has not relaxed: its torque is still {torque:.1e} T")


def compare(what: str, found: Any, expected: tuple[float, ...]) -> float:
    difference = float(np.abs(found - expected).max())
    print(f"  {what:11} m = ({', '.join(f'{own:8.5f}' for own in found)}), {difference:.1e} from mumax3's")
    return difference


def solve(number: int, tensor: Tensor, picture: Path) -> float:
    """Gives the greatest difference from mumax3's figures."""
    problem, start = PROBLEMS[number], time.perf_counter()
    print(f"Standard problem {number} on {wf.device().id} ({wf.device().name})")
    magnet = problem.make(tensor)
    relax(magnet)
    differences = [compare("relaxed", magnet.mean(), problem.relaxed)] if problem.relaxed else []

    for name, value in problem.drive.items():
        setattr(magnet, name, value)
    step, steps, means, shown = 0.01, 0, [magnet.mean()], None
    for frame in trange(1, FRAMES + 1, desc="running 1 ns", unit=" frames", leave=False):
        step, count = magnet.advance(FRAME_PICOSECONDS, step)
        steps += count
        means.append(magnet.mean())
        shown = magnet.m.numpy() if frame == problem.shown else shown
    differences.append(compare("after 1 ns", means[-1], problem.final))
    print(f"  {steps} steps; {time.perf_counter() - start:.1f} s, with compiling")
    portrait.draw(shown, np.array(means), problem.shown, FRAME_PICOSECONDS).save(picture, optimize=True)
    return max(differences)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=int, help="4, 5, or by default both")
    parser.add_argument("--device", help="by default the first GPU, or else the CPU")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures")
    parser.add_argument("--newell", action="store_true", help="use the exact demagnetising tensor, not mumax3's")
    options = parser.parse_args()
    if not set(options.problems) <= PROBLEMS.keys():
        parser.error("the problems are 4 and 5")
    tensor = newell.tensor if options.newell else quadrature.tensor
    options.out.mkdir(parents=True, exist_ok=True)
    with wf.device(options.device):
        worst = max(
            solve(own, tensor, options.out / f"standard_problem_{own}.png") for own in options.problems or PROBLEMS
        )
    print(f"{'Within' if worst <= GATE else 'Outside'} the gate of {GATE:g}. The pictures are in {options.out}.")
    return int(worst > GATE)


if __name__ == "__main__":
    sys.exit(main())
