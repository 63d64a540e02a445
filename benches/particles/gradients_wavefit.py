"""The programs of the race of gradients. They overwrite their arrays, as they would without gradients."""

from typing import Any

import gradient_inputs as inputs
import throw

import wavefit as wf

synchronize = wf.synchronize


@wf.kernel(fast_math=True)
def measure(x: Any, loss: Any) -> None:
    loss[0] = 0
    for index in wf.parallel(x.shape):
        loss[0] += x[index] * x[index]


@wf.kernel(fast_math=True)
def diffuse(u: Any, to: Any) -> None:
    for i, j in wf.parallel((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        to[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@wf.kernel(fast_math=True)
def attract(x: Any, v: Any) -> None:
    for i in wf.parallel(len(x)):
        pull = wf.vec3(0)
        for j in range(len(x)):
            apart = x[j] - x[i]
            pull += apart * wf.rsqrt(apart @ apart + 0.01) ** 3
        v[i] += 1e-3 * pull
    for i in wf.parallel(len(x)):
        x[i] += 1e-3 * v[i]


class Program:
    source: Any
    loss: Any

    def forward(self) -> None:
        raise NotImplementedError

    def both(self, memory_bytes: int | None = None) -> Any:
        with wf.tape(memory_bytes) as self.tape:
            self.forward()
        return self.tape.gradients(self.loss, [self.source])[0]


class Stencil(Program):
    def __init__(self) -> None:
        self.source, self.loss = wf.array(inputs.random(*[inputs.STENCIL_SIDE] * 2)), wf.zeros(1)
        self.other = wf.zeros(self.source.shape)

    def forward(self) -> None:
        for _ in range(inputs.STENCIL_STEPS // 2):
            diffuse(self.source, self.other)
            diffuse(self.other, self.source)
        measure(self.source, self.loss)


class Bodies(Program):
    def __init__(self) -> None:
        self.source, self.loss = wf.array(inputs.random(inputs.BODIES, 3), wf.vec3), wf.zeros(1)
        self.velocity = wf.zeros(inputs.BODIES, wf.vec3)

    def forward(self) -> None:
        for _ in range(inputs.BODY_STEPS):
            attract(self.source, self.velocity)
        measure(self.velocity, self.loss)


class Jelly(Program):
    steps = inputs.JELLY_STEPS

    def __init__(self) -> None:
        throw.CELLS, throw.DT = inputs.CELLS, inputs.DT
        self.jelly, self.loss, self.rest = throw.Jelly(inputs.CELLS), wf.zeros(1), wf.zeros(2)
        self.jelly.start, self.source = (wf.array(own, wf.vec2) for own in inputs.jelly())

    def forward(self) -> None:
        self.jelly.throw(self.rest)
        self.jelly.velocity.copy_from(self.source)
        for _ in range(self.steps):
            self.jelly.step()
        measure(self.jelly.velocity, self.loss)
