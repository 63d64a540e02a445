"""Times a plain `f16` product and the attention example on an NVIDIA GPU, beside PyTorch and Triton.

It needs Wavefit's Python package, PyTorch and Triton, and prints the table of docs/performance.md.
"""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import datetime
import itertools
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
import wavefit as wf

import triton_matrices
from device_timer import Run, time_in_turn
from markdown import table
from toolchain import ROOT

sys.path.append(str(ROOT / "examples"))
from attention import attention

SIDES = (2048, 4096, 8192)
# The heads, the tokens and the features, and whether a token sees none after it.
ATTENTIONS = ((64, 4096, 64, False), (64, 4096, 64, True), (32, 4096, 128, False), (32, 4096, 128, True))
TOLERANCE = 1e-2


def tuned(kernel: Any, **choices: tuple[int, ...]) -> Any:
    """Triton's own search, over these tiles, 4 or 8 warps, and 3 or 4 stages."""
    tiles = [dict(zip(choices, own, strict=True)) for own in itertools.product(*choices.values())]
    ways = itertools.product(tiles, (4, 8), (3, 4))
    return triton.autotune([triton.Config(*way) for way in ways], key=[])(kernel)


def race(name: str, operations: float, peer: Callable[[], Any], out: Any, runs: dict[str, Run]) -> list[str]:
    want = peer().float()
    for who, run in runs.items():
        out.zero_()
        run()
        if not (out.float() - want).abs().max() <= TOLERANCE * want.abs().max():
            sys.exit(f"{name}: {who} and PyTorch differ")
    times = time_in_turn(runs | {"PyTorch": peer})
    speeds = (times["PyTorch"] / times[who] for who in runs)
    rate = operations / times["Wavefit"] / 1e6
    return [name, *(f"{time:,.1f}" for time in times.values()), *(f"{own:.2f}" for own in speeds), f"{rate:.0f}"]


def race_product(n: int) -> list[str]:
    a, b, c, theirs = torch.randn((4, n, n), device="cuda", dtype=torch.float16)
    ours = wf.compile((ROOT / "benches/peers/half_product.wf").read_text(), fast_math=True)["half_product"]
    kernel = tuned(triton_matrices.product, rows=(128,), columns=(128, 256), terms=(32, 64))
    runs: dict[str, Run] = {
        "Wavefit": partial(ours, *map(wf.from_dlpack, (a, b, c))),
        "Triton": partial(kernel[lambda own: (n * n // own["rows"] // own["columns"],)], a, b, c, n),
    }
    return race(f"product, {n}", 2 * n**3, partial(torch.matmul, a, b, out=theirs), c, runs)


def race_attention(heads: int, tokens: int, depth: int, causal: bool) -> list[str]:
    q, k, v, out = torch.randn((4, heads, tokens, depth), device="cuda", dtype=torch.float16)
    ours = [wf.from_dlpack(own) for own in (q, k, v, out)]
    kernel = tuned(triton_matrices.attention, rows=(128,), keys=(64, 128))[lambda own: (tokens // own["rows"], heads)]
    runs: dict[str, Run] = {
        "Wavefit": partial(attention, ours[0], ours[1], ours[2], ours[3], causal),
        "Triton": partial(kernel, q, k, v, out, tokens, math.log2(math.e) / math.sqrt(depth), depth, causal),
    }
    peer = partial(torch.nn.functional.scaled_dot_product_attention, q[None], k[None], v[None], is_causal=causal)
    name = f"attention, {heads} x {tokens} x {depth}{', causal' * causal}"
    return race(name, heads * tokens**2 * depth * (2 if causal else 4), peer, out, runs)


def main() -> None:
    wf.set_default_device("cuda")
    rows = [*map(race_product, SIDES), *itertools.starmap(race_attention, ATTENTIONS)]
    print(table(["µs a call", "Wavefit", "Triton", "PyTorch", "speed", "Triton's speed", "TFLOPS"], rows))
    print(
        f"\nMeasured on {datetime.date.today()} on one {torch.cuda.get_device_name()}, "
        f"with Triton {triton.__version__} and PyTorch {torch.__version__}."
    )


if __name__ == "__main__":
    main()
