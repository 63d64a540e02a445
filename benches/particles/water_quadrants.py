"""The program of examples/particles/water.py in Quadrants, in fields. It has no hash grid, so this sorts the cells itself."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import math

import quadrants as qd
import water
from racing import IS_GPU
from water import GRAVITY, SOUND_SPEED, VISCOSITY

qd.init(arch=qd.cuda if IS_GPU else qd.cpu, enable_fallback=False)
synchronize = qd.sync


H, MASS, DT = 2 * water.SPACING, water.SPACING**3, water.COURANT * 2 * water.SPACING / SOUND_SPEED
# The box and a cell around it. Rows of three cells follow each other in memory.
SIDE = math.ceil(1 / H) + 2


@qd.func
def entry_of(position):
    cell = qd.math.clamp(qd.cast(position / H + 1, qd.i32), 1, SIDE - 2)
    return (cell.x * SIDE + cell.y) * SIDE + cell.z


@qd.func
def pressure_term(density):
    return SOUND_SPEED**2 * qd.max(density - 1, 0) / density**2


@qd.data_oriented
class Water:
    def __init__(self):
        start = water.lattice(water.SPACING)
        self.x, self.v, self.acceleration, self.sorted = (qd.Vector.field(3, qd.f32, len(start)) for _ in range(4))
        self.rank, self.order, self.density = (qd.field(own, len(start)) for own in (qd.i32, qd.i32, qd.f32))
        self.terms, self.starts = qd.field(qd.f32, len(start)), qd.field(qd.i32, SIDE**3 + 1)
        self.rows, self.planes = qd.field(qd.i32, SIDE**2), qd.field(qd.i32, SIDE)
        self.x.from_numpy(start)

    @qd.kernel
    def step(self):
        for entry in self.starts:
            self.starts[entry] = 0
        for i in self.x:
            self.rank[i] = qd.atomic_add(self.starts[entry_of(self.x[i]) + 1], 1)
        # A scan in three levels, as one thread of a GPU is slow.
        for row in range(SIDE**2):
            total = 0
            for entry in range(row * SIDE + 1, row * SIDE + SIDE + 1):
                total += self.starts[entry]
                self.starts[entry] = total
            self.rows[row] = total
        for plane in range(SIDE):
            total = 0
            for row in range(plane * SIDE, plane * SIDE + SIDE):
                total, self.rows[row] = total + self.rows[row], total
            self.planes[plane] = total
        for row in range(SIDE**2):
            before = self.rows[row]
            for plane in range(row // SIDE):
                before += self.planes[plane]
            for entry in range(row * SIDE + 1, row * SIDE + SIDE + 1):
                self.starts[entry] = self.starts[entry] + before
        for i in self.x:
            place = self.starts[entry_of(self.x[i])] + self.rank[i]
            self.order[place], self.sorted[place] = i, self.x[i]

        for place in self.order:
            own, total = self.sorted[place], 0.0
            for a, b in qd.ndrange((-1, 2), (-1, 2)):
                row = entry_of(own) + (a * SIDE + b) * SIDE
                for other in range(self.starts[row - 1], self.starts[row + 2]):
                    total += qd.max(H * H - (own - self.sorted[other]).norm_sqr(), 0) ** 3
            density = total * (MASS * 315 / (64 * math.pi * H**9))
            self.density[self.order[place]], self.terms[self.order[place]] = density, pressure_term(density)

        for place in self.order:
            i, own, push = self.order[place], self.sorted[place], qd.Vector.zero(qd.f32, 3)
            velocity, term = self.v[i], self.terms[i]
            for a, b in qd.ndrange((-1, 2), (-1, 2)):
                row = entry_of(own) + (a * SIDE + b) * SIDE
                for other in range(self.starts[row - 1], self.starts[row + 2]):
                    apart = own - self.sorted[other]
                    square = apart.norm_sqr()
                    if 0 < square <= H * H:
                        j, distance = self.order[other], qd.sqrt(square)
                        closing = qd.min((velocity - self.v[j]).dot(apart), 0) / (square + 0.01 * H * H)
                        pressure = term + self.terms[j] - VISCOSITY * SOUND_SPEED * H * closing
                        push += apart * (pressure * (H - distance) ** 2 / distance)
            self.acceleration[i] = push * (MASS * 45 / (math.pi * H**6)) - qd.Vector([0, GRAVITY, 0])

        for i in self.x:
            depth = qd.math.clamp(self.x[i], H / 4, 1 - H / 4) - self.x[i]
            self.v[i] = self.v[i] + DT * (self.acceleration[i] + depth * (SOUND_SPEED / H) ** 2)
            self.x[i] = self.x[i] + DT * self.v[i]

    def looks(self):
        return self.x.to_numpy(), None
