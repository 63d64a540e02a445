"""Everything that a run measured."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from standing import Costs, Standing

NAMES = {"wavefit": "Wavefit", "hip": "HIP", "quadrants": "Quadrants", "triton": "Triton"}


def _standing(costs: Mapping[str, Costs]) -> Standing:
    return Standing(costs["wavefit"], {NAMES[name]: own for name, own in costs.items() if name != "wavefit"})


def _one_figure(counts: dict[str, dict[str, dict[str, int]]], figure: str) -> dict[str, Costs]:
    return {compiler: {kernel: own[figure] for kernel, own in kernels.items()} for compiler, kernels in counts.items()}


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

    def executed_standing(self) -> Standing:
        return _standing(_one_figure(self.executed, "instructions"))

    def static_standing(self, figure: str) -> Standing:
        return _standing(_one_figure(self.static, figure))

    def compile_standing(self) -> Standing:
        return _standing(self.compile_ms)

    def static_mean(self, compiler: str, figure: str) -> float:
        return geometric_mean(figures[figure] for figures in self.static[compiler].values())

    def static_sum(self, compiler: str, figure: str) -> int:
        return sum(figures[figure] for figures in self.static[compiler].values())


@dataclass
class Results:
    targets: dict[str, TargetResults]
    host: dict[str, Any] = field(default_factory=dict)  # What `time_wavefit` gives beyond compile times, by its verb.
