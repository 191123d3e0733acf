"""Three kernels in Triton. They are compiled to PTX, and never launched through Triton."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, d, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        steps = start + tl.arange(0, BK)
        left = tl.load(a + rows * k + steps[None, :], (rows < m) & (steps[None, :] < k), 0)
        right = tl.load(b + steps[:, None] * n + cols, (steps[:, None] < k) & (cols < n), 0)
        total = tl.dot(left, right, total)
    tl.store(d + rows * n + cols, total.to(tl.float16), (rows < m) & (cols < n))


@triton.jit
def softmax(x, y, width, scale, SPAN: tl.constexpr):
    places = tl.arange(0, SPAN)
    offsets, inside = tl.program_id(0) * width + places, places < width
    row = scale * tl.load(x + offsets, inside, float("-inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + offsets, weights / tl.sum(weights), inside)


@triton.jit
def attention(q, k, v, out, length, scale, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """Causal attention for one head, a tile of queries to a block, with a running softmax."""
    rows, features = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, DEPTH)[None, :]
    queries = tl.load(q + rows[:, None] * DEPTH + features, rows[:, None] < length, 0)
    top = tl.full((TILE,), float("-inf"), tl.float32)
    mass, mixed = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, DEPTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        cols = start + tl.arange(0, TILE)
        offsets, inside = cols[:, None] * DEPTH + features, cols[:, None] < length
        scores = scale * tl.dot(queries, tl.trans(tl.load(k + offsets, inside, 0)))
        scores = tl.where(cols[None, :] <= rows[:, None], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + offsets, inside, 0)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * fade[:, None])
        top, mass = new_top, mass * fade + tl.sum(weights, 1)
    result = (mixed / mass[:, None]).to(tl.float16)
    tl.store(out + rows[:, None] * DEPTH + features, result, rows[:, None] < length)
