"""How each Triton kernel is launched."""

from dataclasses import dataclass
from typing import Any

from records import blocks
from workloads import Workload

WIDE = 1024  # Elements a program where the kernel streams a million, so that each lane loads 16 bytes at once.
NARROW = 256  # Where it loops, or has too few elements to fill the device otherwise.
MOST_TABLES = 4096  # Programs of the histogram, each of which adds a whole table to the result.


@dataclass(frozen=True)
class Call:
    entry: str
    arguments: list[Any]
    grid: tuple[int, ...]
    elements: int
    waves: int = 4


def plan(work: Workload) -> list[Call]:
    """The host code: what to launch for one call of a kernel."""
    name, given = work.kernel, work.arguments
    match name, work.sizes:
        case "fill_exact", _:
            return [Call(name, given, (65536 // WIDE,), WIDE)]
        case "jacobi", {"h": h, "w": w}:
            return [Call(name, [*given, w], (blocks(w - 2, WIDE), h - 2), WIDE)]
        case "max_abs", {"n": n}:
            # With fewer elements, the programs queue for their atomics.
            return [Call(name, [*given, n], (blocks(n, 2 * WIDE),), 2 * WIDE)]
        case "histogram", {"n": n}:
            return [Call(name, [*given, n], (min(blocks(n, 4 * WIDE), MOST_TABLES),), 4 * WIDE)]
        case "mandelbrot", {"h": h, "w": w}:
            # One wave, so that the test of the loop needs no barrier.
            return [Call(name, [*given, h, w], (blocks(w, 64), h), 64, waves=1)]
        case "nbody", {"n": n}:
            return [Call(name, [*given, n], (blocks(n, NARROW),), NARROW)]
        case "spmv", {"rows": rows}:
            return [Call(name, [*given, rows], (blocks(rows, 64),), 64, waves=1)]
        case "particles_to_grid", {"n": n, "g": g}:
            return [Call(name, [*given, n, g], (blocks(n, NARROW),), NARROW)]
        case "matmul", {"m": m, "k": k, "n": n}:
            # A 16 x 16 tile is the work of one matrix instruction, and so of one wave.
            return [Call(name, [*given, k, n], (n // 16, m // 16), 16, waves=1)]
        case "group_offsets", {"groups": groups}:
            return [Call(name, [*given, groups], (1,), NARROW)]
        case "select_and_scale", {"n": n}:
            count, kept = given[2:]
            return [
                Call("clear_count", [count], (1,), 1, waves=1),
                Call("select_above", [*given, n], (blocks(n, 2 * WIDE),), 2 * WIDE),
                Call("scale_kept", [count, kept], (blocks(n, 4 * WIDE),), 4 * WIDE, waves=8),
            ]
        case "rigid_step", {"links": links, "envs": envs}:
            return [Call(name, [*given, envs], (blocks(envs, NARROW), links), NARROW)]
        case _:
            return [Call(name, [*given, work.sizes["n"]], (blocks(work.sizes["n"], WIDE),), WIDE)]
