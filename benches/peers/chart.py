"""Draws executed instructions and compile times as an SVG."""

from statistics import geometric_mean

from results import NAMES, Results

COLOURS = ["#1f6fb2", "#e08a1e"]  # One for each target.
WIDTH, TOP, BAR, GAP = 860, 76, 10, 6

Group = tuple[str, list[float]]  # A label, and a value for each target.


def _text(x: float, y: float, text: str, size: int = 12, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}"{extra}>{text}</text>'


def _rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def _title(x: float, title: str, subtitle: str) -> list[str]:
    return [_text(x, 24, title, 14, ' font-weight="bold"'), _text(x, 42, subtitle, 11, ' fill="#555"')]


def _bars(left: float, scale: float, groups: list[Group], digits: int) -> list[str]:
    parts = []
    for row, (label, values) in enumerate(groups):
        top = TOP + row * (len(values) * BAR + GAP)
        parts.append(_text(left - 8, top + len(values) * BAR / 2 + 4, label, extra=' text-anchor="end"'))
        for place, value in enumerate(values):
            y = top + place * BAR
            parts.append(_rectangle(left, y, value * scale, BAR - 1, COLOURS[place]))
            parts.append(_text(left + value * scale + 4, y + BAR - 2, f"{value:.{digits}f}", 9))
    return parts


def _largest(groups: list[Group]) -> float:
    return max(max(values) for _, values in groups)


def chart(results: Results) -> str:
    targets = list(results.targets.values())
    ratios = [target.executed_ratios() for target in targets]
    executed = [(kernel, [own[kernel] for own in ratios]) for kernel in targets[0].kernels]
    executed.sort(key=lambda group: geometric_mean(group[1]))
    executed.append(("geometric mean", [geometric_mean(own.values()) for own in ratios]))
    times = [(NAMES[compiler], [target.compile_mean(compiler) for target in targets]) for compiler in NAMES]

    row_height = len(targets) * BAR + GAP
    bottom = TOP + len(executed) * row_height
    scale = 330 / max(1, _largest(executed))
    parts = [
        _rectangle(0, 0, WIDTH, bottom + 10, "#fff"),
        _rectangle(10, bottom - row_height - GAP / 2, 490, row_height, "#eee"),
        *_title(
            16, "Executed wave-instructions, Wavefit over HIP", "Emulator counts, not a GPU's time. Lower is better."
        ),
        _rectangle(130 + scale, TOP - 6, 1, bottom - TOP + 6, "#aaa"),
        _text(130 + scale, TOP - 10, "HIP = 1", 11, ' text-anchor="middle"'),
        *_bars(130, scale, executed, digits=2),
        *_title(540, "Compile time, ms", "Geometric mean, warm process, no cache."),
        *_bars(610, 210 / _largest(times), times, digits=1),
    ]
    for place, name in enumerate(results.targets):
        x, y = 610 + 90 * place, TOP + len(times) * row_height + 16
        parts += [_rectangle(x, y, 10, 10, COLOURS[place]), _text(x + 15, y + 10, name)]
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 10}" font-family="sans-serif">'
    return "\n".join([svg, *parts, "</svg>\n"])
