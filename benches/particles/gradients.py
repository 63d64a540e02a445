"""Times a run with its gradient against the plain run, beside Warp and Quadrants, and compares the gradients."""

import importlib
import json
import statistics
import sys
import tempfile
from typing import Any

import numpy as np
import racing

REPEATS = 7
ROWS = {"forward": "the plain run", "both": "with the gradient", "compiling": "compiling both"}


def measure(program: str, racer: str) -> dict[str, Any]:
    module = importlib.import_module(f"gradients_{racer}")
    own, gradients = getattr(module, program.title())(), []
    first = racing.seconds(lambda: gradients.append(own.both()), module.synchronize)
    # The stencil's edges last in Wavefit's two arrays, and not in the peers'. That does not reach the middle.
    whole = gradients[0].numpy()
    middle = whole[len(whole) // 2 + 16 :] if program != "stencil" else whole[500:, 500:]
    own.forward()
    forward, both = (
        statistics.median(racing.seconds(run, module.synchronize) for _ in range(REPEATS))
        for run in (own.forward, own.both)
    )
    return {"forward": forward, "both": both, "compiling": first - both, "gradient": middle.ravel()[:192].tolist()}


def print_memory(device: str) -> None:
    wavefit = importlib.import_module("wavefit")
    with wavefit.device(device):
        jelly = importlib.import_module("gradients_wavefit").Jelly()
        jelly.both()
        budget = jelly.tape.saved_bytes
        for factor in 1, 10:
            jelly.steps *= factor
            taken = racing.seconds(lambda: jelly.both(budget), wavefit.synchronize)
            print(f"{jelly.steps} steps: {jelly.tape.saved_bytes >> 20} MiB of {budget >> 20}, {1e3 * taken:.0f} ms.")


def with_empty_cache(device: str, program: str, racer: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        return racing.in_new_process(device, cache, program, racer)


def main() -> None:
    options = racing.options_of(__doc__, ("stencil", "bodies", "jelly"))
    if options.one:
        print(json.dumps(measure(*options.one)))
        return
    racing.print_head(options.racers)
    differences = []
    for program in options.programs:
        rounds = [
            {racer: with_empty_cache(options.device, program, racer) for racer in options.racers}
            for _ in range(options.rounds)
        ]
        for figure, title in ROWS.items():
            racing.print_row(f"{program.title()}: {title}", figure, rounds)
        ours = np.array(rounds[0]["wavefit"]["gradient"])
        for racer, figures in rounds[0].items():
            if not np.abs(figures["gradient"] - ours).max() < 1e-2 * np.abs(ours).max():
                differences.append(f"{program}: {racer}'s gradient begins {figures['gradient'][:4]}, and ours {ours[:4]}")
    racing.print_foot(options)
    if "jelly" in options.programs:
        print_memory(options.device)
    if differences:
        sys.exit("\n".join(differences))


if __name__ == "__main__":
    main()
