"""Times the sixteen kernels on an NVIDIA GPU, beside hand-written CUDA, Triton and PyTorch, and with each pass off.

It needs nvcc, and a Python with Wavefit's package, PyTorch, Triton and CuPy. `gpu_tables.py` shows what it writes.
"""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import argparse
import dataclasses
import datetime
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
import wavefit as wf

import gpu_contenders as contenders
from device_timer import Run, time_in_turn
from workloads import Sizes, Workload, workload

# Those that stream are many times the L2 cache. `fill_exact` and `group_offsets` cannot fill a GPU.
FULL_SIZES: dict[str, Sizes] = {
    "fill_exact": {},
    "saxpy": {"n": 1 << 27},
    "jacobi": {"h": 8194, "w": 16386},
    "dot": {"n": 1 << 27},
    "max_abs": {"n": 1 << 28},
    "histogram": {"n": 1 << 28},
    "black_scholes": {"n": 1 << 26},
    "mandelbrot": {"h": 8192, "w": 8192},
    "nbody": {"n": 1 << 16},
    "spmv": {"fences": (1 << 22) + 1, "nonzeros": 1 << 25, "columns": 1 << 22, "rows": 1 << 22},
    "llg_torque": {"n": 1 << 25},
    "particles_to_grid": {"n": 1 << 23, "g": 1024},
    "matmul": {"m": 2048, "k": 2048, "n": 2048},
    "group_offsets": {"groups": 1 << 16, "fences": (1 << 16) + 1},
    "select_and_scale": {"n": 1 << 26},
    "rigid_step": {"links": 32, "envs": 1 << 18},
}
SWITCHES: dict[str, dict[str, Any]] = {
    "guard": {"shape": "guard"},
    "loop": {"shape": "loop"},
    "no wide": {"width": 1},
    "no narrow": {"without": ("narrow",)},
    "no hoist": {"without": ("hoist",)},
    "no reduce": {"without": ("reduce",)},
    "no merge": {"without": ("merge",)},
    "no map": {"without": ("map",)},
}
# Of an array's largest magnitude. An `f32` sum of 2^19 parts, in any order, is itself no closer.
TOLERANCE = 2e-3


def check(work: Workload, runs: dict[str, Run]) -> None:
    """Ends the program unless each gives what Wavefit does from the same inputs, which are then put back."""
    arrays = [argument for argument in work.arguments if torch.is_tensor(argument)]
    inputs = [array.clone() for array in arrays]
    expected = None
    for name, run in runs.items():
        run()
        results = [array.double().clone() for array in arrays]
        if work.kernel == "select_and_scale":
            results[2] = results[2][: int(results[1])].sort().values
        expected = expected or results
        for place, (got, want) in enumerate(zip(results, expected, strict=True)):
            allowed = TOLERANCE * want.abs().max() if arrays[place].is_floating_point() else 0
            wrong = float((~((got - want).abs() <= allowed)).double().mean())
            # Rounding moves a few points across the edge of the set, and a few bodies across the floor.
            if wrong > (1e-4 if work.kernel in ("mandelbrot", "rigid_step") else 0):
                sys.exit(f"{work.kernel}: {name} differs from Wavefit in {wrong:.2%} of array {place}")
        for array, given in zip(arrays, inputs, strict=True):
            array.copy_(given)


def measure(on_host: Workload, image: Path | None) -> dict[str, Any]:
    """Without the CUDA peer's image, it times Wavefit alone."""
    arguments = [torch.from_numpy(a).cuda() if isinstance(a, np.ndarray) else a for a in on_host.arguments]
    work = dataclasses.replace(on_host, arguments=arguments)
    if image is None:
        return {"sizes": work.sizes, "us": time_in_turn({"wavefit": contenders.wavefit(work)})}
    runs = {
        "wavefit": contenders.wavefit(work),
        "cuda": contenders.cuda(work, image),
        "triton": contenders.triton(work),
    }
    switched = {name: contenders.wavefit(work, **options) for name, options in SWITCHES.items()}
    # Without the pass, a sum takes its terms one by one, and in `f32` it stops growing.
    check(work, runs | {name: run for name, run in switched.items() if (name, work.kernel) != ("no reduce", "dot")})
    library = contenders.pytorch(work)
    times = time_in_turn(runs | switched | ({"pytorch": library} if library else {}))
    array_bytes = [argument.nbytes for argument in arguments if torch.is_tensor(argument)]
    return {"sizes": work.sizes, "array_bytes": array_bytes, "us": times}


def copy_bandwidth() -> float:
    """GB/s of a copy within the device, counting the bytes read and written."""
    source, target = (torch.rand(1 << 28, device="cuda") for _ in range(2))
    return float(2 * source.nbytes / time_in_turn({"copy": lambda: target.copy_(source)})["copy"] / 1000)


def describe_machine() -> str:
    def output(*command: str) -> str:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    driver = output("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader").split()[0]
    nvcc = output("nvcc", "--version").split("release ")[1].split(",")[0]
    return (
        f"Measured on {datetime.date.today()} on one {torch.cuda.get_device_name()}, with driver {driver}, "
        f"nvcc {nvcc}, Triton {triton.__version__} and PyTorch {torch.__version__}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the JSON file to write")
    parser.add_argument("--kernel", action="append", choices=FULL_SIZES, help="may repeat; default: all")
    parser.add_argument("--alone", action="store_true", help="time only Wavefit, as to compare two versions of it")
    options = parser.parse_args()
    names = options.kernel or list(FULL_SIZES)
    wf.set_default_device("cuda")
    results: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "machine": describe_machine(),
        "copy_gb_s": copy_bandwidth(),
        "kernels": {},
    }
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        works = pool.map(lambda name: workload(name, FULL_SIZES[name]), names)
        images = pool.map(lambda name: None if options.alone else contenders.compile_cuda(name, Path(scratch)), names)
        # All are made before any is timed, so that the host is quiet then.
        for work, image in list(zip(works, images, strict=True)):
            results["kernels"][work.kernel] = figures = measure(work, image)
            print(work.kernel, {name: round(time, 1) for name, time in figures["us"].items()}, flush=True)
            options.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
