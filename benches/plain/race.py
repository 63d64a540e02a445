"""Times plain loops on an NVIDIA GPU, beside PyTorch and torch.compile, and checks their results.

It needs Wavefit's Python package and PyTorch. `benches/peers/plain_tables.py` shows what it writes.
"""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import argparse
import datetime
import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import wavefit as wf

from cases import SETS, Case

sys.path.append(str(Path(__file__).parents[1] / "peers"))
from device_timer import LONG_CALL_US, Run, time_calls

BUILDS: dict[str, dict[str, Any]] = {
    "wavefit": {"fast_math": True},
    "strict": {},
    "tuned": {"fast_math": True, "tune": True},
    "unmapped": {"fast_math": True, "without": ("map",)},
}
# Enough for tuning to settle.
WARM_UP_CALLS = 50


def device_time(run: Run) -> float:
    """Median microseconds a call."""
    run()
    if time_calls(run, 1) > LONG_CALL_US:
        return time_calls(run, 1)
    return statistics.median(time_calls(run, 10) for _ in range(5))


def copies(case: Case) -> list[Any]:
    return [a.clone() if torch.is_tensor(a) else a for a in case.arguments]


def checked(kernel: Callable[..., object], case: Case, want: torch.Tensor) -> Run | None:
    """A call on copies of the arguments, if it gives PyTorch's result."""
    arguments = copies(case)
    run = partial(kernel, *(wf.from_dlpack(a) if torch.is_tensor(a) else a for a in arguments))
    run()
    got = arguments[case.output][case.part]
    allowed = {torch.float16: 1e-2, torch.float32: 1e-4, torch.float64: 1e-10}.get(got.dtype, 0)
    return run if (got.double() - want).abs().max() <= allowed * want.abs().max() else None


def race(name: str, source: str, case: Case) -> dict[str, float]:
    want, times = case.peer(*copies(case)).double(), {}
    for build, options in BUILDS.items():
        run = checked(wf.compile(source, **options)[name], case, want)
        if run:
            for _ in range(WARM_UP_CALLS if build == "tuned" else 0):
                run()
            times[build] = device_time(run)
        # A long `f32` sum in the order written stops growing.
        elif build in ("wavefit", "tuned"):
            sys.exit(f"{name}: Wavefit and PyTorch differ")
    for peer, run_peer in {"pytorch": case.peer, "compiled": torch.compile(case.peer, dynamic=False)}.items():
        times[peer] = device_time(partial(run_peer, *copies(case)))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the JSON file to write")
    parser.add_argument("--set", action="append", choices=SETS, help="may repeat; default: all")
    options = parser.parse_args()
    wf.set_default_device("cuda")
    machine = (
        f"Measured on {datetime.date.today()} on one {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}."
    )
    results: dict[str, Any] = {"machine": machine, "sets": {}}
    for group in options.set or SETS:
        source = Path(__file__).with_name(f"{group}.wf").read_text()
        for name, make in SETS[group].items():
            results["sets"].setdefault(group, {})[name] = times = race(name, source, make())
            speed = min(times["pytorch"], times["compiled"]) / times["wavefit"]
            print(f"{name:16}{speed:6.2f}", {who: round(us, 1) for who, us in times.items()}, flush=True)
            options.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
