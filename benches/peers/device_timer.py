"""Times calls on an NVIDIA GPU, by its own events."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import statistics
from collections.abc import Callable

import torch

Run = Callable[[], object]

ROUNDS = 9
CALLS_OF_A_ROUND = 10
# A call that takes longer is timed singly, and in fewer rounds.
LONG_CALL_US = 5000
# Long enough for the host to queue a round behind it, so that no launch waits for Python.
BLOCKER_CYCLES = 4_000_000


def time_calls(run: Run, calls: int) -> float:
    """Microseconds a call, by the device's events."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(BLOCKER_CYCLES)
    start.record()
    for _ in range(calls):
        run()
    end.record()
    end.synchronize()
    return float(1000 * start.elapsed_time(end) / calls)


def time_in_turn(runs: dict[str, Run]) -> dict[str, float]:
    for run in runs.values():
        run()
    is_long = {name: time_calls(run, 1) > LONG_CALL_US for name, run in runs.items()}
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(ROUNDS):
        for name, run in runs.items():
            if not is_long[name] or number < 3:
                samples[name].append(time_calls(run, 1 if is_long[name] else CALLS_OF_A_ROUND))
    return {name: statistics.median(times) for name, times in samples.items()}
