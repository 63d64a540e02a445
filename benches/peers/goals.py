"""The project's goals for speed, each held against what was measured."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import host_tables
from against_hip import EMULATED_SIZES
from markdown import table
from results import NAMES, Results, TargetResults

Verdict = tuple[str, str, bool]  # The goal, the measured figure, and whether it meets the goal.


def _executed(name: str, target: TargetResults) -> Iterator[Verdict]:
    ratios = target.executed_ratios()
    mean = geometric_mean(ratios.values())
    yield "executed instructions at most 0.6 of HIP's", f"{mean:.3f}", mean <= 0.6
    worst = max(ratios, key=lambda kernel: ratios[kernel])
    above = sum(ratio > 1.1 for ratio in ratios.values())
    yield "no kernel above 1.1 of HIP's", f"{above} above; highest {ratios[worst]:.2f} ({worst})", above == 0

    ours = target.executed["wavefit"]
    if name == "gfx942" and "saxpy" in ours:
        each = ours["saxpy"]["instructions"] / EMULATED_SIZES["saxpy"]["n"]
        yield "saxpy at most 0.06 instructions an element", f"{each:.4f}", each <= 0.06
    for kernel in ("dot", "max_abs"):
        if kernel in ours:
            atomics = 1024 * ours[kernel]["atomics"] / EMULATED_SIZES[kernel]["n"]
            yield f"{kernel} at most 1 atomic per 1,024 elements", f"{atomics:.4g}", atomics <= 1


def _static(target: TargetResults) -> Iterator[Verdict]:
    for figure, title in (("instructions", "static instructions"), ("sgprs", "SGPRs")):
        ours, theirs = target.static_mean("wavefit", figure), target.static_mean("hip", figure)
        yield f"{title} at most HIP's", f"{ours:.2f} against {theirs:.2f}", ours <= theirs
    if "quadrants" in target.static:
        own, peer = target.static["wavefit"], target.static["quadrants"]
        lost = [kernel for kernel in target.kernels if own[kernel]["instructions"] >= peer[kernel]["instructions"]]
        measured = f"all but {', '.join(lost)}" if lost else f"all {len(own)}"
        yield "fewer instructions than Quadrants in each kernel", measured, not lost
    spills, scratch = target.static_sum("wavefit", "spills"), target.static_sum("wavefit", "scratch_bytes")
    yield "no spills or scratch", f"{spills} spills, {scratch} bytes", spills == scratch == 0


def _compile_time(target: TargetResults) -> Iterator[Verdict]:
    for peer, goal in (("quadrants", 10), ("triton", 5)):
        if peer in target.compile_ms:
            factor = target.compile_mean(peer) / target.compile_mean("wavefit")
            yield f"compiles {goal} times as fast as {NAMES[peer]}", f"{factor:.2f} times", factor >= goal


def _host(host: dict[str, Any]) -> Iterator[Verdict]:
    time, heap = map(max, zip(*map(host_tables.growth, host["scaling"].values()), strict=True))
    # A little above 1 is still linear work, since a large kernel does not fit the processor's caches.
    yield (
        "own stages grow linearly (exponent at most 1.15)",
        f"time {time:.2f}, heap {heap:.2f}",
        max(time, heap) <= 1.15,
    )
    is_fast = all(hit is not None and hit < 1 for hit in host["cache"].values())
    yield "every hit on disk under 1 ms", host_tables.disk_hits(host["cache"]), is_fast
    for kernel, own in host["launch"].items():
        added, allocations = own["wavefit_ns"] - own["bare_ns"], own["allocations"]
        measured = f"{added:.0f} ns, {allocations} allocations"
        yield f"{kernel}'s launch adds under 300 ns and no allocation", measured, added < 300 and allocations == 0


def goals(results: Results) -> str:
    """A row for each goal that the results bear on."""
    verdicts = [
        (name, verdict)
        for name, target in results.targets.items()
        for verdict in (*_executed(name, target), *_static(target), *_compile_time(target))
    ]
    if results.host:
        verdicts += [("host", verdict) for verdict in _host(results.host)]
    rows = [[name, goal, measured, "met" if met else "**missed**"] for name, (goal, measured, met) in verdicts]
    return table(["target", "goal", "measured", ""], rows, text_columns=4)
