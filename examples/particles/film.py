"""Runs a simulation of particles in the unit cube from the command line, and draws it."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from tqdm import trange

import wavefit as wf

PIXELS = 240
BACKGROUND, EDGE = (16, 24, 40), (60, 72, 96)
# Right, down and toward the eye, which is above and to one side.
VIEW = np.array([[0.88, 0, -0.48], [0.18, -0.93, 0.33], [0.45, 0.37, 0.81]])


def projected(points: Any) -> Any:
    return (np.asarray(points) - 0.5) @ VIEW.T * (0.66 * PIXELS, 0.66 * PIXELS, 1) + (PIXELS / 2, PIXELS / 2, 0)


def picture(positions: Any, colours: Any) -> Image.Image:
    """Nearer particles are lighter, and hide those behind them."""
    box, corners = Image.new("RGB", (PIXELS, PIXELS), BACKGROUND), np.array(list(np.ndindex(2, 2, 2)))
    for a, b in np.argwhere(np.abs(corners[:, None] - corners).sum(2) == 1):
        ImageDraw.Draw(box).line(projected(corners[[a, b]])[:, :2].ravel().tolist(), EDGE)
    canvas, (x, y, depth) = np.array(box), projected(positions).T
    shaded = (np.asarray(colours) * (0.75 + 0.5 * depth[:, None])).clip(0, 255)
    order = np.argsort(depth)
    down, right = np.mgrid[:2, :2].reshape(2, 4)
    canvas[y[order, None].astype(int) + down, x[order, None].astype(int) + right] = shaded[order, None]
    return Image.fromarray(canvas).quantize(24, dither=Image.Dither.NONE)


def main(make: Callable[[], Any], name: str, description: str | None, steps: int) -> None:
    """What `make` gives has `step` and `looks`. A frame is so many steps."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="by default the first GPU, or else the CPU")
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path(f"{name}.gif"))
    options = parser.parse_args()
    with wf.device(options.device) as device:
        simulation = make()
        frames = [picture(*simulation.looks())]
        for _ in trange(options.frames, desc=f"simulating on {device.id}", unit=" frames"):
            for _ in range(steps):
                simulation.step()
            frames.append(picture(*simulation.looks()))
    frames[0].save(options.out, save_all=True, append_images=frames[1:], duration=80, loop=0)
    print(f"Wrote {options.out}.")
