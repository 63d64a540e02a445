"""The tables of Wavefit's own times on the host: large kernels, the cache and launches."""

from statistics import geometric_mean
from typing import Any

from markdown import table

OWN_STAGES = ("parse", "passes", "lower", "link")


def _own_ms(size: dict[str, Any]) -> float:
    return float(sum(size["stages_ms"][stage] for stage in OWN_STAGES))


def scaling(kinds: dict[str, list[dict[str, Any]]]) -> str:
    stages = list(next(iter(kinds.values()))[0]["stages_ms"])
    rows = [
        [
            kind,
            f"{size['operations']:,}",
            *(f"{size['stages_ms'][stage]:,.1f}" for stage in stages),
            f"{1e3 * _own_ms(size) / size['operations']:.1f}",
            f"{size['peak_heap_bytes'] / 1e6:.1f}",
        ]
        for kind, sizes in kinds.items()
        for size in sizes
    ]
    return table(["ms", "operations", *stages, "own µs an operation", "peak heap, MB"], rows)


def disk_hits(hits_ms: dict[str, float | None]) -> str:
    times = {kernel: time for kernel, time in hits_ms.items() if time is not None}
    if len(times) < len(hits_ms):
        return f"{len(hits_ms) - len(times)} of {len(hits_ms)} kernels had no hit"
    slowest = max(times, key=lambda kernel: times[kernel])
    return f"{geometric_mean(times.values()):.2f} ms; slowest {times[slowest]:.2f} ms ({slowest})"


def launches(kernels: dict[str, dict[str, float]]) -> str:
    rows = [
        [
            kernel,
            *(f"{time:.0f}" for time in (own["wavefit_ns"], own["bare_ns"], own["wavefit_ns"] - own["bare_ns"])),
            *(str(own[count]) for count in ("hip_launches", "device_queries", "allocations")),
        ]
        for kernel, own in kernels.items()
    ]
    header = ["ns", "`Kernel::launch`", "bare HIP call", "added", "HIP launches", "`hipGetDevice` calls", "allocations"]
    return table(header, rows)
