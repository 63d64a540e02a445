"""The arguments of each plain loop, and the same work in PyTorch."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, float16, float32, float64, int32, int64, uint8
from torch.nn import functional

MIDDLE, LOW, HIGH = slice(1, -1), slice(None, -2), slice(2, None)
N = 8192


class Case(NamedTuple):
    """`peer` takes `arguments`, and gives what the kernel leaves in `arguments[output][part]`."""

    arguments: list[Any]
    output: int
    peer: Callable[..., Tensor]
    part: Any = ...


Cases = dict[str, Callable[[], Case]]


def random(*shape: int, dtype: torch.dtype = float32, scale: float = 1) -> Tensor:
    return (scale * torch.rand(shape, device="cuda")).to(dtype)


def zeros(*shape: int, dtype: torch.dtype = float32) -> Tensor:
    return torch.zeros(shape, device="cuda", dtype=dtype)


def sorted_keys(dtype: torch.dtype) -> Tensor:
    return random(1 << 25, dtype=dtype, scale=65535).sort().values


def around(u: Tensor) -> Tensor:
    """The sum of each inner element's nearest neighbours."""
    sides = [
        (*[MIDDLE] * axis, side, *[MIDDLE] * (u.ndim - 1 - axis)) for axis in range(u.ndim) for side in (LOW, HIGH)
    ]
    return sum((u[side] for side in sides[1:]), u[sides[0]])


def chain(x: Tensor, t: Tensor, y: Tensor) -> Tensor:
    t.copy_(2 * x + 1)
    return (t * x - t).clamp(min=0)


def leapfrog(dt: float, f: Tensor, v: Tensor, x: Tensor) -> Tensor:
    return x.add_(v.add_(f, alpha=dt), alpha=dt)


def blur(x: Tensor, y: Tensor) -> Tensor:
    shifted = [x[rows, columns] for rows in (LOW, MIDDLE, HIGH) for columns in (LOW, MIDDLE, HIGH)]
    return sum(shifted[1:], shifted[0]) / 9


def wave2d(u: Tensor, old: Tensor) -> Tensor:
    return 1.6 * u[MIDDLE, MIDDLE] - old[MIDDLE, MIDDLE] + 0.1 * around(u)


KERNELS: Cases = {
    "transpose": lambda: Case([random(N, N), zeros(N, N)], 1, lambda x, y: x.T.contiguous()),
    "matvec": lambda: Case([random(N, N), random(N), zeros(N)], 2, lambda a, x, y: a @ x),
    "row_sums": lambda: Case([random(N, N), zeros(N)], 1, lambda x, s: x.sum(1)),
    "softmax": lambda: Case([random(32768, 2048), zeros(32768, 2048)], 1, lambda x, y: x.softmax(1)),
    "product": lambda: Case([random(2048, 2048), random(2048, 2048), zeros(2048, 2048)], 2, lambda a, b, c: a @ b),
    "heat3d": lambda: Case(
        [random(512, 512, 512), zeros(512, 512, 512)],
        1,
        lambda u, v: 0.4 * u[MIDDLE, MIDDLE, MIDDLE] + 0.1 * around(u),
        (MIDDLE,) * 3,
    ),
    "narrow_rows": lambda: Case([0.5, random(1 << 24, 3), random(1 << 24, 3)], 2, lambda dt, v, x: x.add_(v, alpha=dt)),
    "chain": lambda: Case([random(1 << 26, scale=3), zeros(1 << 26), zeros(1 << 26)], 2, chain),
    "segment_sums": lambda: Case(
        [sorted_keys(int32), random(1 << 25), zeros(65536)], 2, lambda keys, x, sums: sums.index_add_(0, keys, x)
    ),
}

OTHERS: Cases = {
    "column_sums": lambda: Case([random(N, N), zeros(N)], 1, lambda x, s: x.sum(0)),
    "channel_peaks": lambda: Case([random(64, 256, 56, 56), zeros(256)], 1, lambda x, p: x.abs().amax((0, 2, 3))),
    "vecmat": lambda: Case(
        [random(N, 4096, dtype=float64), random(N, dtype=float64), zeros(4096, dtype=float64)], 2, lambda a, x, y: x @ a
    ),
    "few_long_rows": lambda: Case(
        [random(6, 10_000_000), zeros(6)], 1, lambda x, y: torch.linalg.vector_norm(x, dim=1)
    ),
    "layer_norm": lambda: Case(
        [random(65536, 768, dtype=float16), random(768, dtype=float16), zeros(65536, 768, dtype=float16)],
        2,
        lambda x, gain, y: functional.layer_norm(x, (768,), gain),
    ),
    "argmax_rows": lambda: Case([random(65536, 1000), zeros(65536, dtype=int64)], 1, lambda x, y: x.argmax(1)),
    "mean_pool": lambda: Case([random(256, 1024, 14, 14), zeros(256, 1024)], 1, lambda x, y: x.mean((2, 3))),
    "columns_first": lambda: Case([2.0, random(N, N), random(N, N)], 2, lambda a, x, y: y.add_(x, alpha=a)),
    "channels_last": lambda: Case(
        [random(128, 256, 3136, dtype=float16), zeros(128, 3136, 256, dtype=float16)],
        1,
        lambda x, y: x.transpose(1, 2).contiguous(),
    ),
    "symmetrise": lambda: Case(
        [random(6001, 6001, dtype=float64), zeros(6001, 6001, dtype=float64)], 1, lambda x, y: 0.5 * (x + x.T)
    ),
    "gemm": lambda: Case(
        [1.5, 0.5, random(2000, 2600), random(2600, 2300), random(2000, 2300)],
        4,
        lambda alpha, beta, a, b, c: c.addmm_(a, b, beta=beta, alpha=alpha),
    ),
    "batched_scores": lambda: Case(
        [random(64, 512, 64), random(64, 512, 64), zeros(64, 512, 512)], 2, lambda q, k, s: q @ k.transpose(1, 2)
    ),
    "min_plus": lambda: Case(
        [random(1024, 1024), random(1024, 1024), zeros(1024, 1024)], 2, lambda a, b, c: (a[:, :, None] + b).amin(1)
    ),
    "blur": lambda: Case([random(N, N), zeros(N, N)], 1, blur, (MIDDLE,) * 2),
    "scaled_triples": lambda: Case([random(1 << 24, 3), random(3), zeros(1 << 24, 3)], 2, lambda x, s, y: x * s),
    "leapfrog": lambda: Case([0.5, *(random(1 << 23, 3, dtype=float64) for _ in range(3))], 3, leapfrog),
    "segment_peaks": lambda: Case(
        [sorted_keys(int64), random(1 << 25, dtype=int32, scale=1e6), zeros(65536, dtype=int32)],
        2,
        lambda keys, x, peaks: peaks.scatter_reduce_(0, keys, x, "amax"),
    ),
}

HELD_OUT: Cases = {
    "logsumexp": lambda: Case(
        [random(16384, 1500, dtype=float64), zeros(16384, dtype=float64)], 1, lambda x, y: x.logsumexp(1)
    ),
    "atax": lambda: Case([random(7000, 9000), random(9000), zeros(7000), zeros(9000)], 3, lambda a, x, t, y: a @ x @ a),
    "gesummv": lambda: Case(
        [random(5600, 5600), random(5600, 5600), random(5600), zeros(5600)],
        3,
        lambda a, b, x, y: 1.5 * (a @ x) + 1.2 * (b @ x),
    ),
    "middle_sums": lambda: Case([random(128, 1000, 512), zeros(128, 512)], 1, lambda x, y: x.sum(1)),
    "bright_pixels": lambda: Case(
        [random(16384, 16384, dtype=uint8, scale=255), zeros(16384, dtype=int32)],
        1,
        lambda x, counts: (x > 128).sum(1, dtype=int32),
    ),
    "centre_columns": lambda: Case([random(16384, 4096), zeros(16384, 4096)], 1, lambda x, y: x - x.mean(0)),
    "reverse_axes": lambda: Case(
        [random(400, 300, 500), zeros(500, 300, 400)], 1, lambda x, y: x.permute(2, 1, 0).contiguous()
    ),
    "gram": lambda: Case([random(1400, 3000), zeros(3000, 3000)], 1, lambda a, c: a.T @ a),
    "l1_distances": lambda: Case(
        [random(4096, 96), random(4096, 96), zeros(4096, 4096)], 2, lambda a, b, c: (a[:, None] - b).abs().sum(2)
    ),
    "wave2d": lambda: Case([random(6000, 6000, dtype=float64) for _ in range(2)], 1, wave2d, (MIDDLE,) * 2),
    "running_sums": lambda: Case([random(32768, 2048), zeros(32768, 2048)], 1, lambda x, y: x.cumsum(1)),
    "short_norms": lambda: Case(
        [random(1 << 21, 27), zeros(1 << 21)], 1, lambda x, y: torch.linalg.vector_norm(x, dim=1)
    ),
}

# By the name of the file that has the kernels.
SETS = {"kernels": KERNELS, "others": OTHERS, "held_out": HELD_OUT}
