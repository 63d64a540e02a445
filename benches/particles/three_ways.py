"""Times examples/particles on the CPU beside the same programs in Warp and Quadrants, and compares where they end."""

import argparse
import importlib
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "examples/particles"))

PEERS = {"wavefit": "wavefit", "warp": "warp-lang", "quadrants": "quadrants"}
# The snowballs have met by the last of these steps, and the water is moving.
UNTIMED_STEPS, TIMED_STEPS = 160, 40
CACHES = "WAVEFIT_CACHE_DIR", "WARP_CACHE_PATH", "QD_OFFLINE_CACHE_FILE_PATH", "QD_TMP_DIR", "XDG_CACHE_HOME"
ROWS = {"step": "a step", "cold": "the first step, with an empty cache", "warm": "the first step, with a warm cache"}


def timed(simulation: Any) -> float:
    start = time.perf_counter()
    simulation.step()
    return time.perf_counter() - start


def measure(program: str, peer: str, is_whole: bool) -> dict[str, Any]:
    """Importing, starting the peer and making the arrays are not timed."""
    simulation = getattr(
        importlib.import_module(program if peer == "wavefit" else f"{program}_{peer}"), program.title()
    )()
    first = timed(simulation)
    if not is_whole:
        return {"warm": first}
    steps = [timed(simulation) for _ in range(UNTIMED_STEPS + TIMED_STEPS)][UNTIMED_STEPS:]
    positions = np.asarray(simulation.looks()[0])
    return {
        "cold": first,
        "step": statistics.median(steps),
        "end": [positions.mean(0).tolist(), positions.std(0).tolist()],
    }


def in_new_processes(program: str, peer: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        settings, found = {**os.environ, **dict.fromkeys(CACHES, cache), "WAVEFIT_DEVICE": "cpu"}, {}
        for part in ("whole", "first"):
            output = subprocess.check_output([sys.executable, __file__, "--one", program, peer, part], env=settings)
            found.update(json.loads(next(line for line in output.splitlines() if line.startswith(b"{"))))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.one[0], options.one[1], options.one[2] == "whole")))
        return
    print(f"| ms | {' | '.join(map(str.title, PEERS))} |\n|---|--:|--:|--:|")
    for program in ("snow", "water"):
        runs = [{peer: in_new_processes(program, peer) for peer in PEERS} for _ in range(options.rounds)]
        ends = np.array([run[peer]["end"] for run in runs for peer in PEERS])
        if not np.allclose(ends, ends[0], rtol=2e-3):
            sys.exit(f"the three do not end alike. The means and the deviations of their positions are\n{ends}")
        for figure, title in ROWS.items():
            medians = (1e3 * statistics.median(run[peer][figure] for run in runs) for peer in PEERS)
            cells = (f"{own:,.0f}" if own >= 100 else f"{own:.3g}" for own in medians)
            print(f"| {program.title()}: {title} | {' | '.join(cells)} |", flush=True)
    versions = ", ".join(f"{peer.title()} {importlib.metadata.version(name)}" for peer, name in PEERS.items())
    print(f"\nMedians of {options.rounds} rounds on {len(os.sched_getaffinity(0))} cores. {versions}.")


if __name__ == "__main__":
    main()
