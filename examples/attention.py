"""Fused attention: softmax(Q K^T / sqrt(d)) V, with no matrix of scores in memory.

Each wave keeps some rows of Q in registers. Its block brings the keys and values through shared memory, a tile at a time,
and the wave rescales its sums whenever a tile raises a row's greatest score.

    python attention.py --device emu:gfx942
"""

import argparse
import math
from typing import Any, Literal

import numpy as np

import wavefit as wf

WAVES = 4
# The keys of a tile.
KEYS = 64
# It puts neighbouring rows of shared memory in different banks.
PADDING = 8

Heads = wf.Array[wf.f16, Literal[3]]


@wf.func
def masked(scores: wf.Fragment, first_query: int, first_key: int, keys: int, causal: bool) -> wf.Fragment:
    def mask(row: int, column: int, score: float) -> float:
        visible = min(first_query + row + 1, keys) if causal else keys
        return score if first_key + column < visible else -1e30

    is_cut = first_key + KEYS > (min(first_query + 1, keys) if causal else keys)
    return wf.fragment_map(mask, scores) if is_cut else scores


@wf.kernel(fast_math=True)
def attend(q: Heads, k: Heads, v: Heads, out: Heads, depth: wf.Const[int], causal: wf.Const[bool]) -> None:
    """The arrays' axes are the head, the token and the feature. `depth` is the features, rounded up to 16."""
    # A wave takes as many queries as leave room in its registers.
    height = 32 if depth <= 64 else 16
    threads, rows, share = WAVES * wf.wave_size(), WAVES * height, (KEYS // WAVES, depth)
    scale, length = math.log2(math.e) / math.sqrt(q.shape[2]), k.shape[1]
    for head, _ in wf.parallel(q.shape[0], (q.shape[1] + rows - 1) // rows * threads, block=(1, threads)):
        keys, values = wf.shared((KEYS, depth + PADDING), wf.f16), wf.shared((KEYS, depth + PADDING), wf.f16)
        wave = wf.thread_id(1) // wf.wave_size()
        first, own = wf.block_id(1) * rows + wave * height, wave * share[0]
        queries = wf.fragment_load(q[head], (first, 0), (height, depth))
        greatest, total = wf.fragment_splat(-1e30, (height, 1)), wf.fragment_splat(0.0, (height, 1))
        sums = wf.fragment_splat(0.0, (height, depth))

        for start in range(0, min(length, (wf.block_id(1) + 1) * rows) if causal else length, KEYS):
            own_keys = wf.fragment_load(k[head], (start + own, 0), share)
            own_values = wf.fragment_load(v[head], (start + own, 0), share)
            wf.barrier()
            wf.fragment_store(keys, (own, 0), own_keys)
            wf.fragment_store(values, (own, 0), own_values)
            wf.barrier()

            scores = masked(queries @ wf.fragment_load(keys, (0, 0), (KEYS, depth)).T, first, start, length, causal)
            before, greatest = greatest, wf.max(greatest, scores.max(axis=1, keepdims=True) * scale)
            weights, fading = wf.exp2(scores * scale - greatest), wf.exp2(before - greatest)
            total = total * fading + weights.sum(axis=1, keepdims=True)
            tile = wf.fragment_load(values, (0, 0), (KEYS, depth))
            sums = wf.fragment_mma(weights.astype(wf.f16), tile, sums * fading)
        wf.fragment_store(out[head], (first, 0), sums / total)


def attention(q: Any, k: Any, v: Any, out: Any, causal: bool = False) -> None:
    attend(q, k, v, out, -(-q.shape[2] // 16) * 16, causal)


def with_numpy(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    scores = q.astype(float) @ k.astype(float).swapaxes(1, 2) / math.sqrt(q.shape[2])
    if causal:
        scores = np.where(np.tril(np.ones_like(scores, bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True) @ v.astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs fused attention on random inputs, and compares it with NumPy's.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--shape", type=int, nargs=3, default=(2, 200, 64), metavar=("HEADS", "TOKENS", "FEATURES"))
    parser.add_argument("--causal", action="store_true", help="a token sees none after it")
    options = parser.parse_args()
    q, k, v, out = np.random.default_rng(0).standard_normal((4, *options.shape)).astype(np.float16)
    with wf.device(options.device) as device:
        attention(q, k, v, out, options.causal)
    print(f"On {device.name}, it is within {np.abs(out - with_numpy(q, k, v, options.causal)).max():.1e} of NumPy's.")


if __name__ == "__main__":
    main()
