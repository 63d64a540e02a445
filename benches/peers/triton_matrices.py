"""A product and fused attention in Triton. Every size is a multiple of its tile, so nothing is masked but by cause."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found,untyped-decorator"

import triton
import triton.language as tl


@triton.jit
def product(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: int, rows: tl.constexpr, columns: tl.constexpr, terms: tl.constexpr
) -> None:
    # Blocks go down bands of eight tiles, so that those which run together share their operands in the cache.
    band, within = tl.program_id(0) // (8 * n // columns), tl.program_id(0) % (8 * n // columns)
    i, j = (8 * band + within % 8) * rows + tl.arange(0, rows), within // 8 * columns + tl.arange(0, columns)
    p = tl.arange(0, terms)
    left, right = a + i[:, None] * n + p[None, :], b + p[:, None] * n + j[None, :]
    sums = tl.zeros((rows, columns), tl.float32)
    for _ in range(0, n, terms):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left, right = left + terms, right + terms * n
    tl.store(c + i[:, None] * n + j[None, :], sums.to(tl.float16))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    tokens: int,
    scale: float,
    depth: tl.constexpr,
    causal: tl.constexpr,
    rows: tl.constexpr,
    keys: tl.constexpr,
) -> None:
    first = tl.program_id(0) * rows
    i, features = first + tl.arange(0, rows), tl.program_id(1) * tokens * depth + tl.arange(0, depth)[None, :]
    queries = tl.load(q + i[:, None] * depth + features)
    greatest, total = tl.full((rows,), -1e30, tl.float32), tl.zeros((rows,), tl.float32)
    sums = tl.zeros((rows, depth), tl.float32)
    # The tiles on the diagonal have a loop of their own, with the mask.
    for is_cut in tl.static_range(2 if causal else 1):
        for start in range(first if is_cut else 0, (first + rows if is_cut else first) if causal else tokens, keys):
            j = start + tl.arange(0, keys)
            scores = tl.dot(queries, tl.trans(tl.load(k + j[:, None] * depth + features)))
            if is_cut:
                scores = tl.where(j[None, :] <= i[:, None], scores, -1e30)
            raised = tl.maximum(greatest, tl.max(scores, 1) * scale)
            weights, fading = tl.exp2(scores * scale - raised[:, None]), tl.exp2(greatest - raised)
            greatest, total = raised, total * fading + tl.sum(weights, 1)
            sums = tl.dot(weights.to(tl.float16), tl.load(v + j[:, None] * depth + features), sums * fading[:, None])
    tl.store(out + i[:, None] * depth + features, (sums / total[:, None]).to(tl.float16))
