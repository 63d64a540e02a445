"""Times the algorithms and a loop that ends on the device on an NVIDIA GPU, beside PyTorch, and checks their results."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import statistics
import sys
import time
from pathlib import Path

import torch
import wavefit as wf

from race import device_time

LENGTH = 1 << 26
ROUNDS = 197


def report(name: str, is_right: bool, ours: float, theirs: float) -> None:
    if not is_right:
        sys.exit(f"{name}: Wavefit and PyTorch differ")
    print(f"{name:8}{theirs / ours:6.2f}  Wavefit {ours:.0f} µs, PyTorch {theirs:.0f} µs")


def scan() -> None:
    x = torch.rand(LENGTH, device="cuda")
    y, wanted = torch.empty_like(x), torch.empty_like(x)
    source, result = wf.from_dlpack(x), wf.from_dlpack(y)
    times = device_time(lambda: wf.cumsum(source, out=result)), device_time(lambda: torch.cumsum(x, 0, out=wanted))
    report("scan", torch.allclose(y, wanted, rtol=1e-4), *times)


def sort() -> None:
    """Each side starts from the unsorted keys, and gives the sorted ones with their first places."""
    x, places = torch.rand(LENGTH, device="cuda"), torch.arange(LENGTH, device="cuda")
    keys, order = torch.empty_like(x), torch.empty_like(places)
    own = wf.from_dlpack(keys), wf.from_dlpack(order)

    def ours() -> None:
        keys.copy_(x)
        order.copy_(places)
        wf.sort_in_place(*own)

    times = device_time(ours), device_time(lambda: torch.sort(x, stable=True))
    report("sort", torch.equal(order, torch.sort(x, stable=True).indices), *times)


def rounds() -> None:
    halve = wf.compile(Path(__file__).with_name("kernels.wf").read_text(), fast_math=True).halve_while_large
    x, peak, times = wf.empty(4096), wf.zeros(1), []
    for _ in range(6):
        x.fill(1)
        wf.synchronize()
        start = time.perf_counter()
        halve(1e-9, x, peak)
        wf.synchronize()
        times.append(time.perf_counter() - start)
    print(f"a round {statistics.median(times[1:]) / ROUNDS * 1e6:.1f} µs of wall time")


if __name__ == "__main__":
    wf.set_default_device("cuda")
    scan()
    sort()
    rounds()
