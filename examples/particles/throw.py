"""Finds the throw that lands a block of jelly on a target, by gradients through the material point method.

The jelly bounces on the way. It is corotated elastic, in two dimensions, with the transfers of Hu et al. (2018).
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from tqdm import trange

import wavefit as wf

CELLS = 32
STEPS = 600
DT = 1e-3
GRAVITY = 9.8
# Lame's parameters, for a density of 1.
MU, LAMBDA = 40.0, 40.0
# The walls stand this many cells inside the grid, so that no particle reaches past it.
WALL = 3
CORNER, SIDE = (0.15, 0.3), 0.15
TARGET = (0.7, 0.45)


def spline(position: Any) -> tuple[Any, Any, Any]:
    """The first of the 9 nodes around a particle, its place from there in cells, and the weights along each axis."""
    corner = wf.cast(position * CELLS - 0.5, wf.i32)
    f = position * CELLS - corner
    return corner, f, wf.Matrix([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])


def stress(strain: Any) -> Any:
    """Kirchhoff's."""
    cosine, sine = wf.normalized(wf.Vector(strain[0, 0] + strain[1, 1], strain[1, 0] - strain[0, 1]))
    rotation, volume = wf.Matrix([[cosine, -sine], [sine, cosine]]), np.linalg.det(strain)
    return 2 * MU * (strain - rotation) @ strain.T + LAMBDA * (volume - 1) * volume * wf.Matrix.identity(2)


class Jelly:
    def __init__(self, across: int = 16, is_double: bool = False) -> None:
        count = across * across
        types: tuple[Any, ...] = (
            (wf.f64, wf.dvec2, wf.dvec3, wf.dmat2) if is_double else (wf.f32, wf.vec2, wf.vec3, wf.mat2)
        )
        dtype, vector, node, matrix = types
        self.start = wf.array(CORNER + SIDE * np.array(list(np.ndindex(across, across))) / across, vector)
        self.position, self.velocity = wf.zeros(count, vector), wf.zeros(count, vector)
        self.velocity_gradient, self.strain = wf.zeros(count, matrix), wf.zeros(count, matrix)
        # A node's momentum and then its velocity, and its mass in particles.
        self.grid = wf.zeros((CELLS, CELLS), node)
        self.centre, self.loss = wf.zeros(2, dtype), wf.zeros(1, dtype)

    @wf.kernel
    def throw(self, velocity: Any) -> None:
        for p in wf.parallel(len(self.start)):
            self.position[p], self.velocity[p] = self.start[p], wf.Vector(velocity[0], velocity[1])
            self.velocity_gradient[p], self.strain[p] = 0, wf.Matrix.identity(2)

    def step(self) -> None:
        """Between kernels a tape saves the grid. Within one, the way back would work it out again."""
        self.to_grid()
        self.on_grid()
        self.from_grid()

    @wf.kernel(fast_math=True)
    def to_grid(self) -> None:
        grid, position = self.grid, self.position
        for node in wf.parallel(CELLS, CELLS):
            grid[node] = 0

        for p in wf.parallel(len(position)):
            strain = self.strain[p] + DT * self.velocity_gradient[p] @ self.strain[p]
            affine, self.strain[p] = self.velocity_gradient[p] / CELLS - 4 * DT * CELLS * stress(strain), strain
            corner, f, weights = spline(position[p])
            for i, j in np.ndindex(3, 3):
                offset, weight = wf.Vector(i, j), weights[i, 0] * weights[j, 1]
                grid[corner + offset] += weight * wf.Vector(*(self.velocity[p] + affine @ (offset - f)), 1)

    @wf.kernel(fast_math=True)
    def on_grid(self) -> None:
        grid = self.grid
        for node in wf.parallel(CELLS, CELLS):
            if (mass := grid[node].z) > 0:
                v = grid[node].xy / mass - (0, DT * GRAVITY)
                into_wall = (node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0)
                grid[node] = wf.Vector(*wf.select(into_wall, 0, v), mass)

    @wf.kernel(fast_math=True)
    def from_grid(self) -> None:
        grid, position = self.grid, self.position
        for p in wf.parallel(len(position)):
            corner, f, weights = spline(position[p])
            v, gradient = wf.Vector(0.0, 0.0), wf.Matrix([[0.0, 0.0], [0.0, 0.0]])
            for i, j in np.ndindex(3, 3):
                offset, weight = wf.Vector(i, j), weights[i, 0] * weights[j, 1]
                share = weight * grid[corner + offset].xy
                v += share
                gradient += share.outer(offset - f)
            self.velocity[p], self.velocity_gradient[p] = v, 4 * CELLS * gradient
            position[p] = wf.clamp(position[p] + DT * v, 1 / CELLS, 1 - 2 / CELLS)

    @wf.kernel
    def measure(self) -> None:
        self.centre[0], self.centre[1] = 0, 0
        for p in wf.parallel(len(self.position)):
            for axis in range(2):
                self.centre[axis] += self.position[p][axis] / len(self.position)
        self.loss[0] = (self.centre[0] - TARGET[0]) ** 2 + (self.centre[1] - TARGET[1]) ** 2

    def fly(self, velocity: Any, steps: int) -> None:
        """Leaves the square of the distance from its centre to the target in `loss`."""
        self.throw(velocity)
        for _ in range(steps):
            self.step()
        self.measure()


def optimise(rounds: int) -> tuple[Any, list[float]]:
    """Gradient descent. Gives the velocity, and the loss of each round."""
    jelly, velocity, losses = Jelly(), wf.array([0.2, -1.0], wf.f32), []
    for _ in trange(rounds, desc=f"optimising on {wf.device().id}", unit=" throws"):
        with wf.tape() as tape:
            jelly.fly(velocity, STEPS)
        velocity -= 1.5 * tape.gradients(jelly.loss, [velocity])[0]
        losses.append(jelly.loss.item())
    return velocity.numpy(), losses


def plot(losses: list[float]) -> Image.Image:
    """On a logarithmic axis."""
    width, height, margin = 480, 300, 44
    powers = np.log10(np.maximum(losses, 1e-16))
    low, high = int(np.floor(powers.min())), int(np.floor(powers.max())) + 1
    picture = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(picture)
    for power in range(low, high + 1):
        y = np.interp(power, (low, high), (height - margin, margin))
        draw.line((margin, y, width - margin, y), "lightgrey")
        draw.text((margin - 6, y), f"1e{power}", "black", anchor="rm")
    xs = np.linspace(margin, width - margin, len(losses))
    draw.line(
        np.column_stack([xs, np.interp(powers, (low, high), (height - margin, margin))]).ravel().tolist(), "navy", 2
    )
    draw.text((width / 2, margin / 2), "Square of the distance to the target", "black", anchor="mm")
    draw.text((width / 2, height - margin / 2), f"Throws 1 to {len(losses)}", "black", anchor="mm")
    return picture


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU, or else the CPU")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--out", type=Path, default=Path("throw.png"))
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    with wf.device(options.device):
        best, history = optimise(options.rounds)
    plot(history).save(options.out)
    print(f"The loss fell from {history[0]:.2g} to {history[-1]:.2g}, at the velocity {best}. Wrote {options.out}.")
