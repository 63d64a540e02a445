"""The tables of the comparison with the peers."""

from statistics import geometric_mean

from against_hip import EMULATED_SIZES
from markdown import table
from results import NAMES, Results, TargetResults
from workloads import SIZES

STATIC_MEANS = {"instructions": "instructions", "sgprs": "SGPRs", "vgprs": "VGPRs"}
STATIC_SUMS = {"spills": "spills", "scratch_bytes": "scratch bytes", "launches": "launches"}


def _sizes(kernel: str) -> str:
    sizes = " ".join(f"{name}={length}" for name, length in EMULATED_SIZES[kernel].items())
    return "full" if EMULATED_SIZES[kernel] == SIZES[kernel] else sizes


def executed(results: Results) -> str:
    kernels = next(iter(results.targets.values())).kernels
    header, means = ["kernel", "sizes"], ["**geometric mean**", ""]
    rows = [[kernel, _sizes(kernel)] for kernel in kernels]
    for name, target in results.targets.items():
        ratios = target.executed_ratios()
        header += [f"{name}: Wavefit", "HIP", "ratio"]
        means += ["", "", f"**{geometric_mean(ratios.values()):.3f}**"]
        for row, kernel in zip(rows, kernels, strict=True):
            row += [f"{target.executed[compiler][kernel]['instructions']:,}" for compiler in ("wavefit", "hip")]
            row.append(f"{ratios[kernel]:.2f}")
    return table(header, [*rows, means], text_columns=2)


def executed_kinds(target: TargetResults) -> str:
    """Where the instructions go, for whoever tunes a pass."""
    kinds = ["scalar", "vector", "memory", "atomics"]
    ours, theirs = target.executed["wavefit"], target.executed["hip"]
    rows = [[k, *(f"{ours[k][kind]:,} / {theirs[k][kind]:,}" for kind in kinds)] for k in target.kernels]
    return table(["Wavefit / HIP", *kinds], rows)


def per_element(results: Results) -> str:
    figures = [
        ("saxpy", "instructions", 1, "wave-instructions an element"),
        ("dot", "atomics", 1024, "global atomics per 1,024 elements"),
        ("max_abs", "atomics", 1024, "global atomics per 1,024 elements"),
    ]
    rows = []
    for kernel, figure, elements, title in figures:
        scale = elements / EMULATED_SIZES[kernel]["n"]
        runs = [target.executed[c].get(kernel) for target in results.targets.values() for c in ("wavefit", "hip")]
        if cells := [f"{run[figure] * scale:.4g}" for run in runs if run]:
            rows.append([f"{kernel}: {title}", *cells])
    return table(["", *(title for name in results.targets for title in (f"{name}: Wavefit", "HIP"))], rows)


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
    header, means, factors = ["ms"], ["**geometric mean**"], ["over Wavefit's"]
    rows = [[kernel] for kernel in kernels]
    for name, target in results.targets.items():
        for compiler, times in target.compile_ms.items():
            header.append(f"{name}: Wavefit" if compiler == "wavefit" else NAMES[compiler])
            means.append(f"**{target.compile_mean(compiler):.1f}**")
            factors.append(f"{target.compile_mean(compiler) / target.compile_mean('wavefit'):.1f}")
            for row, kernel in zip(rows, kernels, strict=True):
                row.append(f"{times[kernel]:.1f}")
    return table(header, [*rows, means, factors])


def stages(results: Results) -> str:
    rows, names = [], []
    for name, target in results.targets.items():
        kernels = list(target.stages_ms.values())
        names = list(kernels[0])
        rows.append([name, *(f"{sum(times[stage] for times in kernels) / len(kernels):.2f}" for stage in names)])
    return table(["ms, arithmetic mean", *names], rows)
