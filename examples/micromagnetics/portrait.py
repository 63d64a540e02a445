"""Draws a magnet beside the history of its mean magnetisation."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

HEIGHT, MARGIN, CHART_WIDTH, ARROW_SPACING = 128, 24, 240, 16
CURVES = {"mx": "#c0392b", "my": "#1e8449", "mz": "#2e5fa3"}


def _top_view(m: Any) -> Image.Image:
    """The hue and the arrows show the direction in the plane, and white and black that out of it."""
    m = m.mean(0)[::-1]
    hue = np.arctan2(m[..., 1], m[..., 0]) / (2 * np.pi) % 1
    channels = np.stack([hue, 0.6 * (1 - m[..., 2].clip(0, 1)), 0.95 * (1 + m[..., 2].clip(-1, 0))], -1)
    scale = HEIGHT // len(m)
    cells = Image.frombytes("HSV", m.shape[1::-1], (255 * channels).astype(np.uint8).tobytes()).convert("RGB")
    view = cells.resize((scale * cells.width, scale * cells.height), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(view)
    for y in range(ARROW_SPACING // 2, view.height, ARROW_SPACING):
        for x in range(ARROW_SPACING // 2, view.width, ARROW_SPACING):
            along = 6 * complex(m[y // scale, x // scale, 0], -m[y // scale, x // scale, 1])
            points = (complex(x, y) + along * own for own in (-1, 1, 0.3 + 0.4j, 1, 0.3 - 0.4j))
            pen.line([(point.real, point.imag) for point in points], "black")
    return view


def draw(m: Any, means: Any, frame: int, frame_picoseconds: float) -> Image.Image:
    """`m` is the state at `frame`, and `means` has a row for each frame."""
    view = _top_view(m)
    picture = Image.new("RGB", (view.width + CHART_WIDTH + 4 * MARGIN, HEIGHT + 2 * MARGIN), "white")
    picture.paste(view, (MARGIN // 2, MARGIN))
    pen, left, reach = ImageDraw.Draw(picture), view.width + 2 * MARGIN, np.ceil(10 * abs(means).max()) / 10
    pen.text((MARGIN // 2, 6), f"m at {frame * frame_picoseconds:g} ps", "black")
    pen.text((left, 6), "mean m", "black")
    pen.rectangle((left, MARGIN, left + CHART_WIDTH, MARGIN + HEIGHT), outline="gray")
    for value, y in ((reach, MARGIN), (0, MARGIN + HEIGHT / 2), (-reach, MARGIN + HEIGHT)):
        pen.text((left - 4, y), f"{value:g}", "black", anchor="rm")
    for x, label in ((left, "0"), (left + CHART_WIDTH, f"{(len(means) - 1) * frame_picoseconds:g} ps")):
        pen.text((x, MARGIN + HEIGHT + 4), label, "black", anchor="ma")
    for place, (curve, (name, colour)) in enumerate(zip(means.T, CURVES.items(), strict=True)):
        xs, ys = np.linspace(left, left + CHART_WIDTH, len(curve)), MARGIN + HEIGHT * (1 - curve / reach) / 2
        pen.line(list(zip(xs, ys, strict=True)), colour, 2)
        pen.text((left + CHART_WIDTH + 6, MARGIN + 14 * place), name, colour)
    return picture.quantize(128)
