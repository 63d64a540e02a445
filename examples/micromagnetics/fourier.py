"""Fast Fourier transforms along one axis of a device array, as parallel loops that a kernel calls.

An array's first axis has the real and the imaginary parts, or only the real ones. A source that is shorter than the
transform counts as padded with zeros, and a target that is shorter gets only the first values.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import wavefit as wf

# A thread transforms up to this many values in its registers.
MOST_RADIX = 16


@dataclass
class Pass:
    """One step of Stockham's transform: from transforms of length `done` to ones of length `done * radix`."""

    source: wf.Array
    target: wf.Array
    axis: int
    length: int
    radix: int
    done: int
    sign: int
    twiddles: wf.Array


def plan(source: wf.Array, target: wf.Array, axis: int, length: int, sign: int) -> list[Pass]:
    """The passes of a transform whose length is a power of two. `sign` is that of the exponent."""
    passes, done = [], 1
    for left in range(math.ceil(math.log(length, MOST_RADIX) - 1e-9), 0, -1):
        radix = 2 ** math.ceil(math.log2(length // done) / left)
        shape = [length if own == axis else size for own, size in enumerate((2, *source.shape[1:]))]
        result = target if left == 1 else wf.empty(shape)
        turns = np.exp(sign * 2j * np.pi * np.outer(range(radix), range(done)) / (radix * done))
        passes.append(Pass(source, result, axis, length, radix, done, sign, wf.array([turns.real, turns.imag], wf.f32)))
        source, done = result, done * radix
    return passes


@wf.func
def times(a: Any, b: Any) -> wf.Vector:
    return wf.Vector(a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])


@wf.func
def turned(value: wf.Vector, k: int, n: int, sign: int) -> wf.Vector:
    """`value` times the `k`th power of an `n`th root of unity. All but `value` is known when compiling."""
    if k == 0:
        return value
    if 4 * k == n:
        return wf.Vector(-value.y, value.x) if sign > 0 else wf.Vector(value.y, -value.x)
    root = cmath.rect(1, sign * math.tau * k / n)
    return times(value, (root.real, root.imag))


@wf.func
def in_registers(values: list[Any], sign: int) -> list[Any]:
    """The transform of a short list, in which `None` is a zero that is known when compiling."""
    n = len(values)
    if all([value is None for value in values[1:]]):  # noqa: C419
        return values[:1] * n
    even, odd = in_registers(values[::2], sign), in_registers(values[1::2], sign)
    odd = [turned(odd[k], k, n, sign) for k in range(n // 2)]
    return [a + b for a, b in zip(even, odd)] + [a - b for a, b in zip(even, odd)]


@wf.func
def run(step: Pass) -> None:
    source, target, axis, radix = step.source, step.target, step.axis, step.radix
    threads = step.length // radix
    for at in wf.parallel(*source.shape[1:axis], threads, *source.shape[axis + 1 :]):
        before, j, after = tuple(at)[: axis - 1], at[axis - 1], tuple(at)[axis:]
        k = j % step.done
        values: list[Any] = [None] * radix
        for r in wf.static(range(min(radix, math.ceil(source.shape[axis] / threads)))):
            place, value = j + r * threads, wf.vec2(0)
            if (r + 1) * threads <= source.shape[axis] or place < source.shape[axis]:
                for part in wf.static(range(len(source))):
                    value[part] = source[(part, *before, place, *after)]
            values[r] = times(value, step.twiddles[:, r, k]) if r > 0 and step.done > 1 else value
        for r, value in enumerate(in_registers(values, step.sign)):
            place = (j - k) * radix + k + r * step.done
            if r * step.done < target.shape[axis] and (target.shape[axis] == step.length or place < target.shape[axis]):
                for part in wf.static(range(len(target))):
                    target[(part, *before, place, *after)] = value[part]
