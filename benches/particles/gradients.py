"""Times a tape with its gradients against the plain run, and shows how its memory grows with the steps."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import wavefit as wf

sys.path.append(str(Path(__file__).parents[2] / "examples" / "particles"))
import throw

# A run, its loss and its sources.
Work = tuple[Callable[[], None], Any, list[Any]]


@wf.kernel
def measure(x: Any, loss: Any) -> None:
    for index in wf.parallel(x.shape):
        loss[0] += x[index] * x[index]


@wf.kernel
def diffuse(u: Any, to: Any) -> None:
    for i, j in wf.parallel((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        to[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@wf.kernel
def attract(x: Any, v: Any) -> None:
    for i in wf.parallel(len(x)):
        pull = wf.vec3(0)
        for j in range(len(x)):
            apart = x[j] - x[i]
            pull += apart * wf.rsqrt(apart @ apart + 0.01) ** 3
        v[i] += 1e-6 * pull
    for i in wf.parallel(len(x)):
        x[i] += 1e-3 * v[i]


def stencil(steps: int) -> Work:
    a, b, loss = wf.array(np.random.default_rng(0).random((1024, 1024)), wf.f32), wf.zeros((1024, 1024)), wf.zeros(1)

    def run() -> None:
        for _ in range(steps // 2):
            diffuse(a, b)
            diffuse(b, a)
        measure(a, loss)

    return run, loss, [a]


def bodies(steps: int) -> Work:
    x, v, loss = wf.array(np.random.default_rng(0).random((2048, 3)), wf.vec3), wf.zeros(2048, wf.vec3), wf.zeros(1)

    def run() -> None:
        for _ in range(steps):
            attract(x, v)
        measure(x, loss)

    return run, loss, [x, v]


def jelly(steps: int) -> Work:
    own, velocity = throw.Jelly(128), wf.array([0.5, -1.0], wf.f32)
    return lambda: own.fly(velocity, steps), own.loss, [velocity]


def taped(work: Work, memory_bytes: int | None = None) -> int:
    run, loss, sources = work
    with wf.tape(memory_bytes) as tape:
        run()
    tape.gradients(loss, sources)
    return tape.saved_bytes


def seconds(run: Callable[[], object]) -> float:
    wf.synchronize()
    start = time.perf_counter()
    run()
    wf.synchronize()
    return time.perf_counter() - start


def compare(name: str, work: Work, repeats: int) -> None:
    first = seconds(work[0]), seconds(lambda: taped(work))
    plain, both = np.median([(seconds(work[0]), seconds(lambda: taped(work))) for _ in range(repeats)], axis=0)
    print(f"{name}: {1e3 * plain:.1f} ms, and with gradients {1e3 * both:.1f} ms: {both / plain:.1f} times.", end=" ")
    print(f"The first runs took {first[0] - plain:.2f} s and {first[1] - both:.2f} s longer.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU, or else the CPU")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with wf.device(options.device):
        for title, made in ("stencil", stencil(20)), ("n-body", bodies(4)), ("MPM", jelly(20)):
            compare(title, made, options.repeats)
        budget = taped(jelly(20))
        for count in 20, 200:
            begun, saved = time.perf_counter(), taped(jelly(count), budget)
            print(f"MPM, {count} steps: {saved >> 20} MiB of {budget >> 20}, {time.perf_counter() - begun:.2f} s")
