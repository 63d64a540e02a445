"""Wavefit against the best peer of each kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median

# A kernel is lost when Wavefit costs this much more than its best peer. Less may be noise in a time.
MARGIN = 0.02

Costs = Mapping[str, float]  # Times or counts, by kernel.


@dataclass(frozen=True)
class Standing:
    """A peer need not have every kernel."""

    ours: Costs
    peers: Mapping[str, Costs]

    def best_peer(self, kernel: str) -> str:
        return min((peer for peer, costs in self.peers.items() if kernel in costs), key=lambda p: self.peers[p][kernel])

    @property
    def costs(self) -> dict[str, float]:
        """Wavefit's cost over the best peer's."""
        return {kernel: cost / self.peers[self.best_peer(kernel)][kernel] for kernel, cost in self.ours.items()}

    @property
    def speeds(self) -> dict[str, float]:
        """The best peer's time over Wavefit's."""
        return {kernel: 1 / cost for kernel, cost in self.costs.items()}

    @property
    def losses(self) -> list[str]:
        """The worst first."""
        costs = self.costs
        return sorted((kernel for kernel in costs if costs[kernel] > 1 + MARGIN), key=lambda kernel: -costs[kernel])

    def describe(self, ratios: Costs) -> str:
        """Sums up `costs` or `speeds`."""
        losses = ", ".join(f"`{kernel}`" for kernel in self.losses) or "none"
        return (
            f"median **{median(ratios.values()):.2f}**, geometric mean {geometric_mean(ratios.values()):.2f}. "
            f"Losses of more than {MARGIN:.0%}: {losses}."
        )
