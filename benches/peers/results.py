"""Everything that a run measured."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

NAMES = {"wavefit": "Wavefit", "hip": "HIP", "quadrants": "Quadrants", "triton": "Triton"}


@dataclass
class TargetResults:
    """One target's figures, by compiler and then by kernel."""

    executed: dict[str, dict[str, dict[str, int]]] = field(default_factory=lambda: defaultdict(dict))
    static: dict[str, dict[str, dict[str, int]]] = field(default_factory=lambda: defaultdict(dict))
    compile_ms: dict[str, dict[str, float]] = field(default_factory=dict)
    stages_ms: dict[str, dict[str, float]] = field(default_factory=dict)  # Wavefit's, by kernel and then by stage.

    @property
    def kernels(self) -> list[str]:
        return list(self.executed["wavefit"])

    def executed_ratios(self) -> dict[str, float]:
        """Wavefit's wave-instructions over HIP's."""
        ours, theirs = self.executed["wavefit"], self.executed["hip"]
        return {kernel: ours[kernel]["instructions"] / theirs[kernel]["instructions"] for kernel in self.kernels}

    def static_mean(self, compiler: str, figure: str) -> float:
        return geometric_mean(figures[figure] for figures in self.static[compiler].values())

    def static_sum(self, compiler: str, figure: str) -> int:
        return sum(figures[figure] for figures in self.static[compiler].values())

    def compile_mean(self, compiler: str) -> float:
        return geometric_mean(self.compile_ms[compiler].values())


@dataclass
class Results:
    targets: dict[str, TargetResults]
    host: dict[str, Any] = field(default_factory=dict)  # What `time_wavefit` gives beyond compile times, by its verb.
