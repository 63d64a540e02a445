"""Wavefit, through its command."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from records import Launch, Outcome, Target
from toolchain import output
from workloads import KERNELS, SIZES, Workload


def _call(binary: Path, verb: str, kernel: str, *arguments: object) -> Any:
    return json.loads(output(binary, verb, KERNELS / f"{kernel}.wf", "--fast-math", "--no-cache", "--json", *arguments))


def _parameters(kernel: str) -> list[str]:
    source = (KERNELS / f"{kernel}.wf").read_text()
    signature = source.partition(f"kernel {kernel}(")[2].partition(")")[0]
    return re.findall(r"(\w+):", signature)


def compile_default(binary: Path, kernel: str, target: Target, scratch: Path) -> list[Launch]:
    """The code that a launch with the sizes of `sizes.json` would pick."""
    path = scratch / "wavefit.hsaco"
    sizes = [f"{name}={length}" for name, length in SIZES[kernel].items()]
    report = _call(binary, "compile", kernel, "--target", target.name, "-o", path, *sizes)
    image = path.read_bytes()
    return [Launch(image, task["symbol"], tuple(task["grid"] or ()), tuple(task["block"])) for task in report["tasks"]]


def run(binary: Path, work: Workload, target: Target, scratch: Path) -> Outcome:
    """Runs the kernel on the emulator."""
    bindings, arrays = [], {}
    for name, argument in zip(_parameters(work.kernel), work.arguments, strict=True):
        if isinstance(argument, np.ndarray):
            arrays[name] = argument
            np.save(scratch / f"{name}.npy", argument)
            bindings.append(f"{name}={scratch / name}.npy")
        else:
            bindings.append(f"{name}={argument}")
    results = scratch / "results"
    report = _call(binary, "run", work.kernel, "--device", f"emu:{target.name}", "--out", results, *bindings)
    executed: Counter[str] = Counter()
    for task in report["tasks"]:
        executed.update(task["executed"])
    arrays |= {path.stem: np.load(path) for path in results.iterdir()}
    return Outcome(dict(executed), list(arrays.values()))
