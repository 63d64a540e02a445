"""Draws each kernel's speed on the GPU against its best peer, as an SVG."""

from math import log2

from standing import Standing

LOSS, NO_LOSS = "#e08a1e", "#1f6fb2"
WIDTH, LEFT, RIGHT, TOP, ROW = 720, 150, 590, 76, 20


def _text(x: float, y: float, text: str, size: int = 12, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}"{extra}>{text}</text>'


def _rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def chart(standing: Standing, gpu: str) -> str:
    """The scale is logarithmic, so that a loss is as long as a win by the same factor."""
    speeds = standing.speeds
    least, most = min(0.5, *speeds.values()), max(2.0, *speeds.values())

    def place(speed: float) -> float:
        return LEFT + (RIGHT - LEFT) * log2(speed / least) / log2(most / least)

    level, bottom = place(1), TOP + len(speeds) * ROW
    parts = [
        _rectangle(0, 0, WIDTH, bottom + 10, "#fff"),
        _text(16, 24, "Wavefit's speed against the best peer of each kernel", 14, ' font-weight="bold"'),
        _text(16, 42, f"On one {gpu}. The scale is logarithmic, and losses are orange.", 11, ' fill="#555"'),
        _rectangle(level, TOP - 6, 1, bottom - TOP + 6, "#aaa"),
        _text(level, TOP - 10, "level", 11, ' text-anchor="middle"'),
    ]
    for row, (kernel, speed) in enumerate(sorted(speeds.items(), key=lambda entry: -entry[1])):
        y, end = TOP + row * ROW, place(speed)
        colour = LOSS if kernel in standing.losses else NO_LOSS
        parts += [
            _text(LEFT - 8, y + 12, kernel, extra=' text-anchor="end"'),
            _rectangle(min(level, end), y + 1, abs(end - level), ROW - 6, colour),
            _text(max(level, end) + 6, y + 12, f"{speed:.2f} of {standing.best_peer(kernel)}", 11),
        ]
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 10}" font-family="sans-serif">'
    return "\n".join([svg, *parts, "</svg>\n"])
