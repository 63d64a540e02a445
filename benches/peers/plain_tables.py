"""Puts the results of `benches/plain/race.py` into docs/performance.md, and prints them."""

import argparse
import json
from pathlib import Path

from markdown import bullets, fill, table
from standing import Standing
from toolchain import ROOT

Times = dict[str, dict[str, float]]

PEERS = {"pytorch": "PyTorch", "compiled": "torch.compile"}
BUILDS = {"tuned": "tuned", "strict": "no fast math", "unmapped": "not mapped"}


def section(kernels: Times) -> str:
    def times_of(contender: str) -> dict[str, float]:
        return {name: own[contender] for name, own in kernels.items()}

    def cell(own: dict[str, float], contender: str) -> str:
        return f"{own[contender]:,.1f}" if contender in own else "inexact"

    standing = Standing(times_of("wavefit"), {title: times_of(peer) for peer, title in PEERS.items()})
    rows = [
        [name, *(cell(own, who) for who in ("wavefit", *PEERS)), f"{standing.speeds[name]:.2f}"]
        + [cell(own, build) for build in BUILDS]
        for name, own in kernels.items()
    ]
    header = ["µs a call", "Wavefit", *PEERS.values(), "speed", *BUILDS.values()]
    return (
        f"{bullets([f'Against the best peer of each: {standing.describe(standing.speeds)}'])}\n\n{table(header, rows)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file of a run over all sets")
    results = json.loads(parser.parse_args().results.read_text())
    sections = {f"plain {name}": section(kernels) for name, kernels in results["sets"].items()}
    sections["plain machine"] = results["machine"]
    print("\n\n".join(sections.values()))
    fill(ROOT / "docs" / "performance.md", sections)


if __name__ == "__main__":
    main()
