"""Times the example kernels on the CPU, in turns with Quadrants' CPU back end, and fills docs/cpu.md."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import argparse
import datetime
import importlib.metadata
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import markdown
import numpy as np
import quadrants as qd
import quadrants_kernels
from quadrants_peer import allocate
from toolchain import RELEASE, ROOT
from workloads import KERNELS, SIZES, Workload, workload

# Quadrants has shared arrays and block operations only on GPUs.
WAVEFIT_ONLY = {"matmul", "group_offsets"}
ROUND_SECONDS = 0.05
# Long enough for the other side's threads to fall asleep.
PAUSE_SECONDS = 0.005


class Wavefit:
    """A process that has compiled the kernel and launched it once."""

    def __init__(self, work: Workload, program: Path, folder: Path) -> None:
        words, arrays = [], {}
        for place, argument in enumerate(work.arguments):
            if isinstance(argument, np.ndarray):
                argument.tofile(folder / str(place))
                arrays[folder / f"{place}.after"] = argument
                words.append(f"{folder / str(place)}:{'x'.join(map(str, argument.shape))}")
            else:
                words.append(str(argument))
        command = [str(program), str(KERNELS / f"{work.kernel}.wf"), *words]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answer()
        self.results = [np.fromfile(path, like.dtype).reshape(like.shape) for path, like in arrays.items()]

    def _answer(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline() or sys.exit("Wavefit's side failed"))

    def round(self) -> float:
        print(ROUND_SECONDS, file=self.process.stdin, flush=True)
        return self._answer()


class Quadrants:
    """The kernel with its arguments, called once."""

    def __init__(self, work: Workload) -> None:
        self.kernel, self.arguments = getattr(quadrants_kernels, work.kernel), allocate(work)
        self.arrays = [pair for pair in zip(self.arguments, work.arguments) if isinstance(pair[1], np.ndarray)]
        self._refresh()
        self._call()
        self.results = [array.to_numpy() for array, _ in self.arrays]

    def _refresh(self) -> None:
        for array, contents in self.arrays:
            array.from_numpy(contents)

    def _call(self) -> float:
        """On the CPU a call returns when the kernel has ended."""
        start = time.perf_counter()
        self.kernel(*self.arguments)
        return time.perf_counter() - start

    def round(self) -> float:
        self._refresh()
        end, times = time.perf_counter() + ROUND_SECONDS, [self._call(), self._call()]
        while time.perf_counter() < end:
            times.append(self._call())
        return min(times)


def smallest(kernel: str) -> Workload:
    """So little work that its time is that of the call."""
    if kernel == "fill_exact":
        return Workload(kernel, {}, [2.5, np.zeros(1, np.float32)])
    return workload(kernel, {name: {"g": 8, "fences": 2}.get(name, 1) for name in SIZES[kernel]})


def check_agreement(kernel: str, ours: list[np.ndarray], theirs: list[np.ndarray]) -> None:
    if kernel == "select_and_scale":
        ours, theirs = ([*results[:-1], np.sort(results[-1])] for results in (ours, theirs))
    for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        # Rounding decides when a few points of the Mandelbrot set escape.
        allowed = one.size // 1000 if kernel == "mandelbrot" else 0
        tolerance = 2e-3 * np.abs(one).mean() if one.dtype.kind == "f" else 0
        if np.count_nonzero(~np.isclose(one, other, rtol=2e-3 if tolerance else 0, atol=tolerance)) > allowed:
            sys.exit(f"{kernel}: the two sides differ in array {place}")


@dataclass
class Row:
    """Seconds. Quadrants' are those of a call, and of a call that has next to no work."""

    kernel: str
    ours: float
    theirs: tuple[float, float] | None

    def ratio(self) -> float | None:
        return (self.theirs[0] - self.theirs[1]) / self.ours if self.theirs else None

    def cells(self) -> list[str]:
        sizes = ", ".join(f"{name}={size}" for name, size in SIZES[self.kernel].items() if name != "fences")
        theirs = [f"{seconds * 1e6:,.1f}" for seconds in self.theirs] if self.theirs else ["-", "-"]
        ratio = self.ratio()
        return [f"`{self.kernel}`", sizes, f"{self.ours * 1e6:,.1f}", *theirs, "-" if ratio is None else f"{ratio:.2f}"]


def measure(kernel: str, program: Path, rounds: int) -> Row:
    work = workload(kernel, SIZES[kernel])
    with tempfile.TemporaryDirectory() as folder:
        ours = Wavefit(work, program, Path(folder))
    with ours.process:
        theirs = [] if kernel in WAVEFIT_ONLY else [Quadrants(work), Quadrants(smallest(kernel))]
        if theirs:
            check_agreement(kernel, ours.results, theirs[0].results)
        sides: list[Wavefit | Quadrants] = [ours, *theirs]
        fastest = [float("inf")] * len(sides)
        for _ in range(rounds):
            for place, side in enumerate(sides):
                time.sleep(PAUSE_SECONDS)
                fastest[place] = min(fastest[place], side.round())
    return Row(kernel, fastest[0], (fastest[1], fastest[2]) if theirs else None)


def launch_seconds(program: Path, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        ours = Wavefit(smallest("saxpy"), program, Path(folder))
    with ours.process:
        return min(ours.round() for _ in range(rounds))


def report(rows: list[Row], launch: float, rounds: int, load: float) -> str:
    header = ["kernel", "sizes", "Wavefit, µs", "Quadrants, µs", "its empty call, µs", "times faster"]
    text = markdown.table(header, [row.cells() for row in rows], text_columns=2)
    if ratios := [ratio for row in rows if (ratio := row.ratio()) is not None]:
        mean = statistics.geometric_mean(ratios) if min(ratios) > 0 else float("nan")
        text += (
            f"\n\nThe median of the last column is **{statistics.median(ratios):.2f}**, "
            f"its geometric mean {mean:.2f}, and its least {min(ratios):.2f}."
        )
    text += f"\nWavefit's launch of `saxpy` on one element takes {launch * 1e9:,.0f} ns, with a reading of the clock."
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), flags=re.MULTILINE)
    return (
        f"{text}\n\nMeasured on {datetime.datetime.now(datetime.UTC).date()} on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, with Quadrants {importlib.metadata.version('quadrants')}, in "
        f"{rounds} rounds.\nThe load average was {load:.1f} before the run."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="only these; the page is then left as it is")
    parser.add_argument("--rounds", type=int, default=20, help="of 50 ms, for each side and kernel (default: 20)")
    parser.add_argument("--program", type=Path, default=RELEASE / "examples" / "time_on_cpu", help="Wavefit's side")
    args = parser.parse_args()
    if unknown := set(args.kernels) - set(SIZES):
        parser.error(f"there is no kernel {min(unknown)}; there are {', '.join(SIZES)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    load = os.getloadavg()[0]
    qd.init(arch=qd.cpu, enable_fallback=False, offline_cache=False, src_ll_cache=False)
    rows = [measure(kernel, args.program, args.rounds) for kernel in args.kernels or SIZES]
    text = report(rows, launch_seconds(args.program, args.rounds), args.rounds, load)
    print(text)
    if not args.kernels:
        markdown.fill(ROOT / "docs" / "cpu.md", {"beside-quadrants": text})


if __name__ == "__main__":
    main()
