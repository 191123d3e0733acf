"""How long a choice would take, for ranking choices and for nothing else.

The constants here and in stages.py are fitted to an H100. On other GPUs they are off by roughly a
common factor, which leaves the order alone.
"""

from gemmlab.runtime import Device

from .product import Product, accumulator, ceil_div, round_up
from .stage import Choice

H100_SMS = 132
L2_BYTES = 30e6  # that stay in the cache from one call to the next

# In microseconds, and bytes a microsecond.
PACK_LAUNCH = 1.5
FINISH_LAUNCH = 1.8
FINISH_PER_SLICE = 0.0061
FINISH_RATE = 3.5e6
UNCACHED_WAIT = 1.6  # times as long as a step waits for L2
MEMORY_RATE = 2.9e6
L2_RATE = 3.6e6
SHORT_RUN = 60  # bytes' worth of time lost on each run of neighbours that a tile loads
FULL_WARPS = 8  # an SM needs about this many to keep its arithmetic busy
FEW_WARPS_LOSS = 0.28


def estimate(choice: Choice, device: Device) -> float:
    """Microseconds, from whichever runs out first: an SM's arithmetic, its loads, or memory."""
    product, slices = choice.product, max(1, choice.slices)
    out_size = accumulator(product.type).itemsize if slices > 1 else product.d.dtype.itemsize
    written = slices * product.m * product.n * out_size

    # The busiest SM takes its blocks a roomful at a time.
    room = choice.geometry.blocks_per_sm
    rounds, rest = divmod(ceil_div(choice.tiles * slices, device.sm_count), room)
    busy = rounds * _round(choice, room, out_size) + (rest and _round(choice, rest, out_size))
    moved = product.a.nbytes + product.b.nbytes + written
    time = choice.stage.costs.start + _slower(busy, _transfer(moved))

    if packed := sum(x.lines.nbytes for x in choice.operands if x.packed):
        time += PACK_LAUNCH + _transfer(2 * packed)
    if slices > 1:
        time += FINISH_LAUNCH + FINISH_PER_SLICE * slices
        time += (written + _scatter(product) * product.d.nbytes) / FINISH_RATE
    return time


def _round(choice: Choice, blocks: int, out_size: int) -> float:
    """The time of this many blocks that share an SM."""
    product, costs, (rows, cols, depth) = choice.product, choice.stage.costs, choice.geometry.tile
    steps = min(choice.k_per_slice, round_up(product.k, depth)) // depth
    live_rows, live_cols = min(rows, product.m), min(cols, product.n)
    size, (a, b) = product.a.dtype.itemsize, choice.operands

    def load(extent: float, k_major: bool) -> float:
        run = size * (depth if k_major else extent)
        return extent * depth * size * (1 + SHORT_RUN / max(run, 32))

    warps = blocks * choice.geometry.block[0] / 32
    idle = FEW_WARPS_LOSS * max(0, FULL_WARPS / warps - 1) ** 0.5
    arithmetic = 2 * rows * cols * depth * (1 + idle) / (choice.speed * 1e6 / H100_SMS)
    loaded = load(live_rows, a.k_major) + load(live_cols, b.k_major) / choice.cluster**0.5
    wait = costs.step * (UNCACHED_WAIT if product.a.nbytes + product.b.nbytes > L2_BYTES else 1)
    step = _slower(blocks * _slower(arithmetic, loaded / costs.load_rate / 1e3), wait)
    stored = live_rows * live_cols * out_size * (_scatter(product) if choice.slices == 1 else 1)
    return steps * step + costs.block + blocks * stored / costs.store_rate / 1e3


def _slower(first: float, second: float) -> float:
    """Two things that overlap take as long as the slower, and a little more if they are close."""
    return (first**4 + second**4) ** 0.25


def _transfer(nbytes: float) -> float:
    return nbytes / (L2_RATE if nbytes < L2_BYTES else MEMORY_RATE)


def _scatter(product: Product) -> float:
    """How many times longer D takes to store than whole vectors would."""
    if product.stores_vectors:
        return 1
    return 1.5 if product.d.rows_aligned(1) else 16 / product.d.dtype.itemsize
