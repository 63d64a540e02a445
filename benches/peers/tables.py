"""The tables of the comparison with the peers."""

from statistics import geometric_mean, median

from against_hip import EMULATED_SIZES
from markdown import bullets, table
from results import NAMES, Results, TargetResults
from standing import MARGIN
from workloads import SIZES

STATIC_MEANS = {"instructions": "instructions", "sgprs": "SGPRs", "vgprs": "VGPRs"}
STATIC_SUMS = {"spills": "spills", "scratch_bytes": "scratch bytes", "launches": "launches"}


def _sizes(kernel: str) -> str:
    sizes = " ".join(f"{name}={length}" for name, length in EMULATED_SIZES[kernel].items())
    return "full" if EMULATED_SIZES[kernel] == SIZES[kernel] else sizes


def executed(results: Results) -> str:
    kernels = next(iter(results.targets.values())).kernels
    header, summaries = ["kernel", "sizes"], []
    rows = [[kernel, _sizes(kernel)] for kernel in kernels]
    for name, target in results.targets.items():
        standing = target.executed_standing()
        header += [f"{name}: Wavefit", "HIP", "ratio"]
        summaries.append(f"{name}: {standing.describe(standing.costs)}")
        for row, kernel in zip(rows, kernels, strict=True):
            row += [f"{target.executed[compiler][kernel]['instructions']:,}" for compiler in ("wavefit", "hip")]
            row.append(f"{standing.costs[kernel]:.2f}")
    return f"{bullets(summaries)}\n\n{table(header, rows, text_columns=2)}"


def executed_kinds(target: TargetResults) -> str:
    """Where the instructions go, for whoever tunes a pass."""
    kinds = ["scalar", "vector", "memory", "atomics", "segments", "bank_conflicts"]
    ours, theirs = target.executed["wavefit"], target.executed["hip"]
    rows = [[k, *(f"{ours[k][kind]:,} / {theirs[k][kind]:,}" for kind in kinds)] for k in target.kernels]
    return table(["Wavefit / HIP", *kinds], rows)


def static_standing(results: Results) -> str:
    rows = []
    for name, target in results.targets.items():
        for figure, title in STATIC_MEANS.items():
            standing = target.static_standing(figure)
            averages = (f"{average(standing.costs.values()):.2f}" for average in (median, geometric_mean))
            rows.append([name, title, *averages, f"{len(standing.losses)} of {len(target.kernels)}"])
    header = ["target", "Wavefit over the best peer", "median", "geometric mean", f"losses of more than {MARGIN:.0%}"]
    return table(header, rows, text_columns=2)


def static_summary(results: Results) -> str:
    rows = [
        [
            name,
            NAMES[compiler],
            *(f"{target.static_mean(compiler, figure):.1f}" for figure in STATIC_MEANS),
            *(str(target.static_sum(compiler, figure)) for figure in STATIC_SUMS),
        ]
        for name, target in results.targets.items()
        for compiler in target.static
    ]
    return table(["target", "compiler", *STATIC_MEANS.values(), *STATIC_SUMS.values()], rows, text_columns=2)


def static(name: str, target: TargetResults) -> str:
    figures = STATIC_MEANS | STATIC_SUMS
    rows = [
        [kernel, *(" / ".join(str(own[kernel][figure]) for own in target.static.values()) for figure in figures)]
        for kernel in target.kernels
    ]
    order = " / ".join(NAMES[compiler] for compiler in target.static)
    return f"{name}, as {order}:\n\n{table(['kernel', *figures.values()], rows)}"


def compile_time(results: Results) -> str:
    kernels = next(iter(results.targets.values())).kernels
    header, medians, summaries = ["ms"], ["**median**"], []
    rows = [[kernel] for kernel in kernels]
    for name, target in results.targets.items():
        standing = target.compile_standing()
        summaries.append(f"{name}, the best peer's time over Wavefit's: {standing.describe(standing.speeds)}")
        for compiler, times in target.compile_ms.items():
            header.append(f"{name}: Wavefit" if compiler == "wavefit" else NAMES[compiler])
            medians.append(f"**{median(times.values()):.1f}**")
            for row, kernel in zip(rows, kernels, strict=True):
                row.append(f"{times[kernel]:.1f}")
    return f"{bullets(summaries)}\n\n{table(header, [*rows, medians])}"


def stages(results: Results) -> str:
    rows, names = [], []
    for name, target in results.targets.items():
        kernels = list(target.stages_ms.values())
        names = list(kernels[0])
        rows.append([name, *(f"{sum(times[stage] for times in kernels) / len(kernels):.2f}" for stage in names)])
    return table(["ms, arithmetic mean", *names], rows)
