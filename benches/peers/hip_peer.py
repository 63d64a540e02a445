"""Hand-written HIP, compiled by clang for the device alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from records import Launch, Outcome, Target, blocks
from timing import Stopwatch
from toolchain import DEV, ROOT, example, llvm
from workloads import Workload

SOURCES = ROOT / "emulator" / "tests" / "hip"
BLOCK = 256
RESIDENT_BLOCKS = 8  # Of one multiprocessor.


@dataclass(frozen=True)
class Call:
    entry: str
    arguments: list[Any]
    grid: tuple[int, int]
    block: tuple[int, int] = (BLOCK, 1)


def _striding(entry: str, arguments: list[Any], grid: int) -> Call:
    """A kernel with a grid-stride loop takes the number of threads last."""
    return Call(entry, [*arguments, grid * BLOCK], (grid, 1))


def plan(work: Workload, processors: int) -> list[Call]:
    """The host code: what to launch for one call. The grids of the striding kernels were tuned on an H100."""
    name, given = work.kernel, work.arguments
    match name, work.sizes:
        case "fill_exact", _:
            return [Call(name, given, (65536 // BLOCK, 1))]
        case "jacobi", {"h": h, "w": w}:
            return [Call(name, [*given, h, w], (blocks(w - 2, 64), blocks(h - 2, 4)), (64, 4))]
        case "dot" | "max_abs", {"n": n}:
            return [_striding(name, [*given, n], blocks(n, 8 * BLOCK))]
        case "histogram", {"n": n}:
            # Each block clears and adds up a table, so there are no more than run at once.
            return [_striding(name, [*given, n], min(blocks(n, 32 * BLOCK), RESIDENT_BLOCKS * processors))]
        case "mandelbrot", {"h": h, "w": w}:
            return [Call(name, [*given, h, w], (blocks(w, 64), blocks(h, 4)), (64, 4))]
        case "spmv", {"rows": rows}:
            return [Call(name, [*given, rows], (blocks(rows, BLOCK), 1))]
        case "particles_to_grid", {"n": n, "g": g}:
            return [Call(name, [*given, n, g], (blocks(n, BLOCK), 1))]
        case "matmul", {"m": m, "k": k, "n": n}:
            return [Call(name, [*given, k, n], (n // 16, m // 16), (16, 16))]
        case "group_offsets", {"groups": groups}:
            return [Call(name, [*given, groups], (1, 1))]
        case "select_and_scale", {"n": n}:
            count, kept = given[2:]
            return [
                Call("clear_count", [count], (1, 1), (1, 1)),
                Call("select_above", [*given, n], (blocks(n, 16 * BLOCK), 1)),
                _striding("scale_kept", [count, kept], blocks(n, 16 * BLOCK)),
            ]
        case "rigid_step", {"links": links, "envs": envs}:
            return [Call(name, [*given, envs], (blocks(envs, BLOCK), links))]
        case _:
            return [Call(name, [*given, work.sizes["n"]], (blocks(work.sizes["n"], BLOCK), 1))]


class Compiler:
    """Each compilation is a new clang process and a new linker process: clang has no warm mode."""

    def __init__(self, target: Target, scratch: Path) -> None:
        self._image = scratch / "kernel.hsaco"
        self._processors = target.processors
        self._flags = [
            *("-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"),
            *("-O3", "-ffast-math", "-munsafe-fp-atomics"),
            *(f"--offload-arch={target.name}", f"-DWAVE={target.wave_size}"),
        ]

    def start_round(self) -> None:
        """Nothing is cached, so there is nothing to forget."""

    def compile(self, work: Workload, stopwatch: Stopwatch) -> list[Launch]:
        with stopwatch.lap():
            llvm("clang", *self._flags, SOURCES / f"{work.kernel}.hip", "-o", self._image)
        image = self._image.read_bytes()
        return [Launch(image, call.entry, call.grid, call.block) for call in plan(work, self._processors)]


def run(image: bytes, work: Workload, target: Target, scratch: Path) -> Outcome:
    """Runs a kernel's code object on the emulator."""
    arrays = [argument for argument in work.arguments if isinstance(argument, np.ndarray)]
    files = [str(scratch / f"{place}.bin") for place in range(len(arrays))]
    for array, file in zip(arrays, files, strict=True):
        array.tofile(file)
    code_object = scratch / "hip.hsaco"
    code_object.write_bytes(image)

    def encode(argument: Any) -> dict[str, Any]:
        if isinstance(argument, np.ndarray):
            return {"buffer": [array is argument for array in arrays].index(True)}
        return {"f32" if isinstance(argument, float) else "i32": argument}

    launches = [
        {"entry": c.entry, "grid": [*c.grid, 1], "block": [*c.block, 1], "arguments": list(map(encode, c.arguments))}
        for c in plan(work, target.processors)
    ]
    job = {"target": target.name, "code_object": str(code_object), "buffers": files, "launches": launches}
    executed = example(DEV, "launch_code_object", stdin=json.dumps(job))
    results = [np.fromfile(file, array.dtype).reshape(array.shape) for array, file in zip(arrays, files, strict=True)]
    return Outcome(executed, results)
