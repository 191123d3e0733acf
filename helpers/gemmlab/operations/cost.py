"""How long a choice would take, for ranking choices and for nothing else.

`work_of` counts, and `predict` turns the counts into time. `gemmlab calibrate` fits the constants.
"""

from typing import Any, NamedTuple

from gemmlab.runtime import Device
from gemmlab.runtime.fitted_constants import Constants

from .choice import Choice
from .product import Product, Slot, accumulator, ceil_div

H100_SMS = 132  # a stage's peak is an H100's
FULL_WARPS = 8  # an SM needs about this many to keep its arithmetic busy


class Work(NamedTuple):
    """A block's work, unless a field says otherwise. The fitter gives arrays, for many choices."""

    waves: Any  # in which the busiest SM is full
    blocks: Any  # that fill it
    last_blocks: Any  # that it has left after those
    warps: Any
    steps: Any  # along K, for each tile
    arithmetic: Any  # microseconds a step, at the stage's peak
    loaded: Any  # in a step
    runs: Any  # of neighbours, that those bytes lie in
    l2_bytes: Any  # of those loaded: zeros past an edge and multicast cost L2 nothing
    all_steps: Any  # of all blocks
    stored: Any
    lone_stores: Any
    memory_bytes: Any  # of the whole kernel
    dram_runs: Any  # for each byte of the larger operand. Across K, nearby blocks continue a run
    other_bytes: Any  # of packing and reducing
    packs: Any
    slices: Any  # that are reduced, or else 0
    summed: Any
    is_cold: Any  # whether to expect its operands in DRAM, however small they are
    lead: Any = 1  # of the loads over the arithmetic, against what is usual for its kernel
    # The rest are hopper.cu's.
    detoured: Any = 0
    realigned: Any = 0  # bytes that it stores in rows, by way of shared memory
    busy_share: Any = 0  # of the SMs
    short_step: Any = 0  # bytes that it loads from past the end of K
    turned_over: Any = 0  # bytes that it stores in columns
    exchanged: Any = 0  # bytes that it sends to the other blocks of its cluster
    straddles: Any = 0  # of a step's rows that lie across two cache lines
    rereads: Any = 0  # whether several clusters read each part of the larger operand
    stages: Any = 0
    lateness: Any = 0
    late_stream: Any = 0  # whether it streams an operand, but starts too late to prefetch that
    contended: Any = 0  # clusters that read the same few cache lines in a step
    first_bytes: Any = 0  # that must arrive before any arithmetic
    has_cluster: Any = 0
    distinct: Any = 0  # bytes of a step that no nearby SM loads too. The GPU merges the others
    zeros: Any = 0  # bytes of a step that lie past an edge, which TMA is slow to make up
    rescales: Any = 0  # of fp8's sums, by a scale of their own, in a step
    promotions: Any = 0  # of fp8's sums in a step, during which the tensor cores are idle
    fixes_up: Any = 0  # after Stream-K


def predict(w: Work, c: Constants) -> Any:
    """Microseconds, from whichever runs out first: the busiest SM, the L2 cache, or memory."""
    missed = _missed(w.memory_bytes, c)
    missed += w.is_cold * (1 - missed)
    l2 = w.all_steps * (w.l2_bytes + w.runs * c.short_run + w.straddles * c.straddle) / c.l2_rate
    memory = _transfer(w.memory_bytes, missed, c) * (1 + w.rereads * c.reread)
    memory *= (1 + missed * w.dram_runs * c.dram_run) * (1 + w.zeros / w.loaded * c.zero_stall)
    on_chip = (_busiest_sm(w, missed, c) ** 2 + l2**2) ** 0.5  # these two overlap less well
    gemm = (on_chip**4 + memory**4) ** 0.25

    start = c.start + w.stages * c.ring_stage + w.lateness * c.late_start
    start += w.has_cluster * (c.cluster_start + (w.lateness > 0) * c.late_cluster)
    start += w.late_stream * missed * c.late_stream
    others = w.packs * c.pack + (w.slices > 0) * c.reduce + w.slices * c.slice
    others += w.fixes_up * c.fix_up + _transfer(w.other_bytes, _missed(w.other_bytes, c), c)
    return start + w.first_bytes / c.first_rate + gemm + others


def _busiest_sm(w: Work, missed: Any, c: Constants) -> Any:
    loads = w.loaded + w.runs * c.short_run + w.straddles * c.straddle + w.zeros * c.zero_fill
    loads *= (1 + w.busy_share * c.crowding) / c.load_rate
    wait = c.latency * (1 + c.miss * missed) / w.lead + w.summed * c.summing + w.detoured * c.detour
    stores = (w.stored + w.lone_stores * c.lone_store) / c.store_rate + w.turned_over * c.turning
    stores += w.realigned * w.busy_share * c.realigning + w.exchanged / c.exchange_rate
    shared_limits = w.distinct / c.distinct_rate, w.contended * c.contention
    total = 0
    for waves, blocks in (w.waves, w.blocks), (w.last_blocks > 0, w.last_blocks):
        missing = FULL_WARPS / w.warps - blocks
        idle = c.idle + c.bunching * (w.waves > 0) * (blocks < w.blocks)
        arithmetic = w.arithmetic / c.efficiency * (blocks + idle * missing * (missing > 0))
        arithmetic += w.rescales * c.rescale + w.promotions * c.promotion
        # Things that overlap take as long as the slowest, and a little more if they are close.
        limits = arithmetic, blocks * loads, wait, *shared_limits
        step = c.tiling * sum(limit**6 for limit in limits) ** (1 / 6)
        total += waves * (w.steps * step + w.short_step * c.short_step + c.tile + blocks * stores)
    return total


def _missed(nbytes: Any, c: Constants) -> Any:
    """The share of this much data that is not in L2."""
    return nbytes**2 / (nbytes**2 + c.l2_size**2)


def _transfer(nbytes: Any, missed: Any, c: Constants) -> Any:
    return nbytes * (missed / c.memory_rate + (1 - missed) / c.l2_rate)


def looks_like_a_layer(product: Product) -> bool:
    """As in x @ W.T. By the time that a model comes back to W, its other layers have evicted it."""
    a, b = product.a, product.b.T
    x, weights = (b, a) if a.slot == Slot.B else (a, b)
    are_k_major = x.col_stride == weights.col_stride == 1
    return are_k_major and weights.dtype.itemsize <= 2 and x.rows <= weights.rows


def work_of(choice: Choice, peak: float, device: Device) -> Work:
    product, (a, b), (_, (bm, bn, bk), warps, blocks, *_) = choice[:3]
    m, n, k, size = product.m, product.n, product.k, product.a.dtype.itemsize
    rows, cols, slices, tiles = min(bm, m), min(bn, n), max(1, choice.slices), choice.tiles
    waves, last = divmod(ceil_div(tiles * slices, choice.usable_sms(device)), blocks)
    saved = choice.cut_tiles and 1 - choice.cut_depth / choice.k_per_slice  # by Stream-K
    a_run, b_run = (max(bk if x.k_major else side, 32 / size) for x, side in ((a, rows), (b, cols)))
    slices //= choice.configuration.cluster_k  # a cluster adds up its own
    out_size = (accumulator(product.type) if slices > 1 else product.d.dtype).itemsize
    written = slices * m * n * out_size
    # Unless D's rows are runs of neighbours, each element that is stored takes a whole sector.
    scatter = 1 if product.d.rows_aligned(1) else 32 / product.d.dtype.itemsize
    reduced = written + product.d.nbytes * scatter
    packed = sum(x.view.nbytes * (2 + x.split) for x in (a, b) if x.packed)
    return Work(
        *(waves - saved, blocks, last, warps, ceil_div(min(choice.k_per_slice, k), bk)),
        arithmetic=2 * bm * bn * bk * H100_SMS / peak / 1e6,
        loaded=(rows + cols) * bk * size,
        runs=(rows / a_run + cols / b_run) * bk,
        l2_bytes=(rows + cols) * bk * size,
        all_steps=tiles * ceil_div(k, bk),
        stored=rows * cols * out_size,
        lone_stores=rows * cols * scatter * (slices == 1 and not product.stores_vectors),
        memory_bytes=(m + n) * k * size + written,
        dram_runs=(a if m >= n else b).k_major / (bk * size),
        other_bytes=packed + (slices > 1) * reduced,
        packs=packed > 0,
        slices=slices * (slices > 1 or saved > 0),
        summed=bool(product.sums) * bk * size / 128,
        is_cold=looks_like_a_layer(product),
    )
