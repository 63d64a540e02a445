"""Times examples/particles beside the same programs in Warp and Quadrants, and compares where they end."""

import importlib
import json
import statistics
import sys
import tempfile
from typing import Any

import numpy as np
import racing

import wavefit as wf

# Each is an example, and what is changed in it. The large ones fill a GPU.
PROGRAMS: dict[str, tuple[str, dict[str, float]]] = {
    "snow": ("snow", {}),
    "water": ("water", {}),
    "large-snow": ("snow", {"PARTICLES": 1 << 20, "CELLS": 144, "DT": 2e-4 / 3}),
    "large-water": ("water", {"SPACING": 0.005}),
}
# The snowballs have met by the last of the untimed steps, and the water is moving.
UNTIMED_STEPS, BATCHES, BATCH = 160, 8, 5
ROWS = {"step": "a step", "cold": "the first step, with an empty cache", "warm": "the first step, with a warm cache"}


def measure(program: str, racer: str, part: str) -> dict[str, Any]:
    """Importing, starting the peer and making the arrays are not timed."""
    name, changes = PROGRAMS[program]
    example = importlib.import_module(name)
    vars(example).update(changes)
    if racer == "wavefit":
        size = example.PARTICLES if name == "snow" else example.SPACING
        simulation, synchronize = getattr(example, name.title())(size), wf.synchronize
    else:
        peer = importlib.import_module(f"{name}_{racer}")
        simulation, synchronize = getattr(peer, name.title())(), peer.synchronize
    first = racing.seconds(simulation.step, synchronize)
    if part == "first":
        return {"warm": first}
    racing.seconds(simulation.step, synchronize, UNTIMED_STEPS * (3 if changes else 1))
    step = statistics.median(racing.seconds(simulation.step, synchronize, BATCH) for _ in range(BATCHES))
    positions = simulation.looks()[0]
    positions = (positions.numpy() if racer == "wavefit" else positions).astype(float)
    return {"cold": first, "step": step, "end": [positions.mean(0).tolist(), positions.std(0).tolist()]}


def cold_and_warm(device: str, program: str, racer: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        whole = racing.in_new_process(device, cache, program, racer, "whole")
        return whole | racing.in_new_process(device, cache, program, racer, "first")


def main() -> None:
    options = racing.options_of(__doc__, PROGRAMS)
    if options.one:
        print(json.dumps(measure(*options.one)))
        return
    racing.print_head(options.racers)
    for program in (own for own in options.programs if options.device != "cpu" or not PROGRAMS[own][1]):
        rounds = [
            {racer: cold_and_warm(options.device, program, racer) for racer in options.racers}
            for _ in range(options.rounds)
        ]
        ends = np.array([figures["end"] for own in rounds for figures in own.values()])
        if not np.allclose(ends, ends[0], rtol=2e-3):
            sys.exit(f"they do not end alike. The means and the deviations of their positions are\n{ends}")
        for figure, title in ROWS.items():
            racing.print_row(f"{program.replace('-', ' ').capitalize()}: {title}", figure, rounds)
    racing.print_foot(options)


if __name__ == "__main__":
    main()
