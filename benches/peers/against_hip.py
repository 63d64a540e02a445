"""Wavefit and hand-written HIP side by side: their code, and what it executes on the same inputs."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import hip_peer
import wavefit_command
from records import Outcome, Target
from static_figures import describe
from timing import Stopwatch
from workloads import SIZES, Sizes, workload

# The work of these two grows faster than their arrays, so at full size they would double the emulator's work.
EMULATED_SIZES: dict[str, Sizes] = SIZES | {"nbody": {"n": 1024}, "matmul": {"m": 128, "k": 512, "n": 128}}

# Of an array's largest magnitude. Fast math lets the two compilers round differently, and sum in any order.
TOLERANCE = 1e-4
# Rounding also moves a few of mandelbrot's points across the edge of the set.
STRAY_POINTS = 1e-4


def compare(binary: Path, target: Target, kernel: str) -> dict[str, Any]:
    """Static and executed figures, each by compiler. Ends the program if the two compute different results."""
    work = workload(kernel, EMULATED_SIZES[kernel])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        hip_code = hip_peer.Compiler(target, scratch).compile(work, Stopwatch())
        hip = hip_peer.run(hip_code[0].image, work, target, scratch)
        wavefit = wavefit_command.run(binary, work, target, scratch)
        wavefit_code = wavefit_command.compile_default(binary, kernel, target, scratch)
        static = {"wavefit": describe(wavefit_code, scratch), "hip": describe(hip_code, scratch)}
    for place, pair in enumerate(zip(_in_order(kernel, wavefit), _in_order(kernel, hip), strict=True)):
        differs = _differences(*pair)
        if differs.mean() > (STRAY_POINTS if kernel == "mandelbrot" else 0):
            ours, theirs = (array[differs][0] for array in pair)
            sys.exit(
                f"{kernel} on {target.name}: array {place} differs in {differs.sum()} of {differs.size} elements, "
                f"first where Wavefit has {ours} and HIP has {theirs}"
            )
    return {"static": static, "executed": {"wavefit": wavefit.executed, "hip": hip.executed}}


def _in_order(kernel: str, outcome: Outcome) -> list[np.ndarray]:
    """The arrays, with the values that select_and_scale keeps in no defined order sorted."""
    if kernel != "select_and_scale":
        return outcome.arrays
    x, count, kept = outcome.arrays
    return [x, count, np.concatenate([np.sort(kept[: count[0]]), kept[count[0] :]])]


def _differences(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if theirs.dtype.kind != "f":
        return np.not_equal(ours, theirs)
    return ~np.isclose(ours, theirs, rtol=0, atol=TOLERANCE * np.abs(theirs).max())
