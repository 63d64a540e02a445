"""What the races against Warp and Quadrants share: each measurement is a process of its own, with its own cache."""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2] / "examples/particles"))

PACKAGES = {"wavefit": "wavefit", "warp": "warp-lang", "quadrants": "quadrants"}
CACHES = "WAVEFIT_CACHE_DIR", "WARP_CACHE_PATH", "QD_OFFLINE_CACHE_FILE_PATH", "QD_TMP_DIR", "XDG_CACHE_HOME"
# The driver keeps what it has made of PTX.
CACHES_OF_CUDA = ("CUDA_CACHE_PATH",)
# In a measuring process.
IS_GPU = os.environ.get("WAVEFIT_DEVICE") == "cuda"


def options_of(description: str | None, programs: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--peers", nargs="*", choices=("warp", "quadrants"), default=["warp", "quadrants"])
    parser.add_argument("--programs", nargs="+", choices=list(programs), default=list(programs))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.racers = ["wavefit", *options.peers]
    return options


def in_new_process(device: str, cache: str, *arguments: str) -> dict[str, Any]:
    """Runs this script with `--one`, and gives the JSON that it prints."""
    settings = {**os.environ, **dict.fromkeys(CACHES + CACHES_OF_CUDA, cache), "WAVEFIT_DEVICE": device}
    output = subprocess.check_output([sys.executable, sys.argv[0], "--one", *arguments], env=settings)
    return json.loads(next(line for line in output.splitlines() if line.startswith(b"{")))


def seconds(run: Callable[[], object], synchronize: Callable[[], object], repeats: int = 1) -> float:
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    synchronize()
    return (time.perf_counter() - start) / repeats


def print_head(racers: list[str]) -> None:
    print(f"| ms | {' | '.join(map(str.title, racers))} |\n|---|{'--:|' * len(racers)}")


def print_row(title: str, figure: str, rounds: list[dict[str, Any]]) -> None:
    """Each round has the figures of each racer."""
    medians = (1e3 * statistics.median(own[racer][figure] for own in rounds) for racer in rounds[0])
    print(f"| {title} | {' | '.join(f'{own:,.0f}' if own >= 100 else f'{own:.3g}' for own in medians)} |", flush=True)


def print_foot(options: argparse.Namespace) -> None:
    versions = ", ".join(f"{own.title()} {importlib.metadata.version(PACKAGES[own])}" for own in options.racers)
    print(
        f"\nMedians of {options.rounds} rounds on {options.device}, with {len(os.sched_getaffinity(0))} cores. {versions}."
    )
