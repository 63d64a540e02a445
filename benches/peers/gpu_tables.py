"""Puts the results of `on_gpu.py` into docs/performance.md and its chart, and prints them."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from chart import chart
from markdown import bullets, fill, table
from standing import Standing
from toolchain import ROOT

Kernels = dict[str, Any]

PEERS = {"cuda": "CUDA", "triton": "Triton", "pytorch": "PyTorch"}
# The kernels that stream or reduce, each with the places of the arrays that it both reads and writes.
STREAMING = {
    "saxpy": [1],
    "jacobi": [],
    "dot": [],
    "max_abs": [],
    "histogram": [],
    "black_scholes": [],
    "llg_torque": [],
}


def _ratios(kernels: Kernels, other: str) -> dict[str, float]:
    return {name: own["us"][other] / own["us"]["wavefit"] for name, own in kernels.items() if other in own["us"]}


def _bandwidth(name: str, own: Any, contender: str) -> float:
    moved = sum(own["array_bytes"]) + sum(own["array_bytes"][place] for place in STREAMING[name])
    return float(moved / own["us"][contender] / 1000)


def _standing(kernels: Kernels) -> Standing:
    def times_of(contender: str) -> dict[str, float]:
        return {name: own["us"][contender] for name, own in kernels.items() if contender in own["us"]}

    return Standing(times_of("wavefit"), {title: times_of(peer) for peer, title in PEERS.items()})


def times(kernels: Kernels) -> str:
    standing = _standing(kernels)
    rows = [
        [
            name,
            " ".join(f"{size}={length}" for size, length in own["sizes"].items() if size not in ("fences", "columns")),
            *(f"{own['us'][who]:,.1f}" if who in own["us"] else "" for who in ("wavefit", *PEERS)),
            f"{standing.speeds[name]:.2f}",
        ]
        for name, own in kernels.items()
    ]
    alone = ", ".join(f"{title} {median(_ratios(kernels, peer).values()):.2f}" for peer, title in PEERS.items())
    summaries = [
        f"Against the best peer of each kernel: {standing.describe(standing.speeds)}",
        f"The median against one peer, in the kernels that it has: {alone}.",
    ]
    header = ["µs a call", "sizes", "Wavefit", *PEERS.values(), "speed"]
    return f"{bullets(summaries)}\n\n{table(header, rows, text_columns=2)}"


def bandwidths(kernels: Kernels, copy: float) -> str:
    streaming = {name: kernels[name] for name in STREAMING}
    rates = {
        name: {who: _bandwidth(name, own, who) for who in ("wavefit", *PEERS) if who in own["us"]}
        for name, own in streaming.items()
    }
    best = max(copy, *(rate for own in rates.values() for rate in own.values()))
    rows = [
        [name, f"{own['wavefit']:,.0f}", f"{own['wavefit'] / best:.1%}"]
        + [f"{own[peer]:,.0f}" if peer in own else "" for peer in PEERS]
        for name, own in rates.items()
    ]
    note = f"The best of any contender in any kernel is {best:,.0f} GB/s. A copy within the device moves {copy:,.0f}."
    return f"{table(['GB/s', 'Wavefit', 'of the best', *PEERS.values()], rows)}\n\n{note}"


def switches(kernels: Kernels) -> str:
    names = [name for name in next(iter(kernels.values()))["us"] if name not in ("wavefit", *PEERS)]
    columns = [_ratios(kernels, name) for name in names]
    rows = [[kernel, *(f"{column[kernel]:,.2f}" for column in columns)] for kernel in kernels]
    rows.append(["**geometric mean**", *(f"**{geometric_mean(column.values()):.2f}**" for column in columns)])
    return table(["kernel", *names], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file of a run over all kernels")
    results = json.loads(parser.parse_args().results.read_text())
    sections = {
        "gpu times": times(results["kernels"]),
        "gpu bandwidth": bandwidths(results["kernels"], results["copy_gb_s"]),
        "gpu switches": switches(results["kernels"]),
        "gpu machine": results["machine"],
    }
    print("\n\n".join(sections.values()))
    fill(ROOT / "docs" / "performance.md", sections)
    (ROOT / "docs" / "performance.svg").write_text(chart(_standing(results["kernels"]), results["gpu"]))


if __name__ == "__main__":
    main()
