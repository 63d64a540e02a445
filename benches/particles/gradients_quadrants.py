"""The programs of the race of gradients in Quadrants. Its fields have an axis for time, as its tape needs."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import gradient_inputs as inputs
import numpy as np
import quadrants as qd
from gradient_inputs import BODIES, CELLS, DT, STENCIL_SIDE
from racing import IS_GPU
from throw import GRAVITY, LAMBDA, MU, WALL

qd.init(arch=qd.cuda if IS_GPU else qd.cpu, enable_fallback=False)
synchronize = qd.sync


def start_with(field, values):
    whole = np.zeros((field.shape[0], *values.shape), np.float32)
    whole[0] = values
    field.from_numpy(whole)


class First:
    """The gradient at the first time."""

    def __init__(self, field):
        self.field = field

    def numpy(self):
        return self.field.grad.to_numpy()[0]


@qd.data_oriented
class Program:
    def __init__(self):
        self.loss = qd.field(qd.f32, (), needs_grad=True)

    def clear(self):
        pass

    def forward(self):
        self.clear()
        self.run()

    def both(self):
        self.clear()
        with qd.ad.Tape(self.loss):
            self.run()
        return First(self.source)


class Stencil(Program):
    def __init__(self):
        super().__init__()
        self.source = qd.field(qd.f32, (inputs.STENCIL_STEPS + 1, STENCIL_SIDE, STENCIL_SIDE), needs_grad=True)
        start_with(self.source, inputs.random(STENCIL_SIDE, STENCIL_SIDE))

    @qd.kernel
    def diffuse(self, t: qd.i32):
        for i, j in qd.ndrange((1, STENCIL_SIDE - 1), (1, STENCIL_SIDE - 1)):
            u = qd.static(self.source)
            u[t + 1, i, j] = 0.25 * (u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1])

    @qd.kernel
    def measure(self):
        for i, j in qd.ndrange(STENCIL_SIDE, STENCIL_SIDE):
            self.loss[None] += self.source[inputs.STENCIL_STEPS, i, j] ** 2

    def run(self):
        for t in range(inputs.STENCIL_STEPS):
            self.diffuse(t)
        self.measure()


class Bodies(Program):
    def __init__(self):
        super().__init__()
        shape = inputs.BODY_STEPS + 1, BODIES
        self.source, self.v, self.pull = (qd.Vector.field(3, qd.f32, shape, needs_grad=True) for _ in range(3))
        start_with(self.source, inputs.random(BODIES, 3))

    def clear(self):
        self.pull.fill(0)

    @qd.kernel
    def attract(self, t: qd.i32):
        # A loop at run time would need stacks, so a short unrolled one saves atomics.
        for group, i in qd.ndrange(BODIES // 8, BODIES):
            own, pull = self.source[t, i], qd.Vector.zero(qd.f32, 3)
            for j in qd.static(range(8)):
                apart = self.source[t, 8 * group + j] - own
                pull += apart * qd.rsqrt(apart.norm_sqr() + 0.01) ** 3
            self.pull[t, i] += pull
        for i in range(BODIES):
            velocity = self.v[t, i] + 1e-3 * self.pull[t, i]
            self.v[t + 1, i], self.source[t + 1, i] = velocity, self.source[t, i] + 1e-3 * velocity

    @qd.kernel
    def measure(self):
        for i in range(BODIES):
            self.loss[None] += self.v[inputs.BODY_STEPS, i].norm_sqr()

    def run(self):
        for t in range(inputs.BODY_STEPS):
            self.attract(t)
        self.measure()


@qd.func
def spline(position):
    corner = qd.cast(position * CELLS - 0.5, qd.i32)
    f = position * CELLS - corner
    return corner, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]


class Jelly(Program):
    def __init__(self):
        super().__init__()
        shape, nodes = (inputs.JELLY_STEPS + 1, CELLS**2), (inputs.JELLY_STEPS, CELLS, CELLS)
        self.x, self.source = (qd.Vector.field(2, qd.f32, shape, needs_grad=True) for _ in range(2))
        self.slopes, self.strain = (qd.Matrix.field(2, 2, qd.f32, shape, needs_grad=True) for _ in range(2))
        self.grid, self.moved = (qd.Vector.field(own, qd.f32, nodes, needs_grad=True) for own in (3, 2))
        for field, values in zip((self.x, self.source), inputs.jelly(), strict=True):
            start_with(field, values)
        start_with(self.strain, np.tile(np.eye(2), (CELLS**2, 1, 1)))

    def clear(self):
        self.grid.fill(0)

    @qd.kernel
    def to_grid(self, t: qd.i32):
        for p in range(CELLS**2):
            strain = self.strain[t, p] + DT * self.slopes[t, p] @ self.strain[t, p]
            self.strain[t + 1, p] = strain
            turn, volume = qd.Vector([strain.trace(), strain[1, 0] - strain[0, 1]]).normalized(), strain.determinant()
            stress = 2 * MU * (strain - qd.Matrix([[turn.x, -turn.y], [turn.y, turn.x]])) @ strain.transpose()
            pressure = LAMBDA * (volume - 1) * volume * qd.Matrix.identity(qd.f32, 2)
            affine = self.slopes[t, p] / CELLS - 4 * DT * CELLS * (stress + pressure)
            corner, f, weights = spline(self.x[t, p])
            own = self.source[t, p]
            for i, j in qd.static(qd.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * qd.math.vec3(own + affine @ (qd.Vector([i, j]) - f), 1)
                self.grid[t, corner.x + i, corner.y + j] += share

    @qd.kernel
    def on_grid(self, t: qd.i32):
        for i, j in qd.ndrange(CELLS, CELLS):
            own, node = self.grid[t, i, j], qd.Vector([i, j])
            if own.z > 0:
                v = own.xy / own.z - qd.Vector([0, DT * GRAVITY])
                self.moved[t, i, j] = qd.select((node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0), 0, v)

    @qd.kernel
    def from_grid(self, t: qd.i32):
        for p in range(CELLS**2):
            corner, f, weights = spline(self.x[t, p])
            v, slope = qd.Vector.zero(qd.f32, 2), qd.Matrix.zero(qd.f32, 2, 2)
            for i, j in qd.static(qd.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * self.moved[t, corner.x + i, corner.y + j]
                v += share
                slope += share.outer_product(qd.Vector([i, j]) - f)
            self.source[t + 1, p], self.slopes[t + 1, p] = v, 4 * CELLS * slope
            self.x[t + 1, p] = qd.math.clamp(self.x[t, p] + DT * v, 1 / CELLS, 1 - 2 / CELLS)

    @qd.kernel
    def measure(self):
        for p in range(CELLS**2):
            self.loss[None] += self.source[inputs.JELLY_STEPS, p].norm_sqr()

    def run(self):
        for t in range(inputs.JELLY_STEPS):
            self.to_grid(t)
            self.on_grid(t)
            self.from_grid(t)
        self.measure()
