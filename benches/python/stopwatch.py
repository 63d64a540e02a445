"""Timing within one measured process."""

import json
import statistics
import time
from collections.abc import Callable
from typing import Any

BATCHES = 25


def per_call(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int) -> float:
    """The seconds of a call, as the median over batches of this many. One call before them compiles."""
    function(*arguments)
    laps = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        for _ in range(calls):
            function(*arguments)
        laps.append((time.perf_counter() - start) / calls)
    return statistics.median(laps)


def report(**figures: float) -> None:
    print(json.dumps({name: float(value) for name, value in figures.items()}))
