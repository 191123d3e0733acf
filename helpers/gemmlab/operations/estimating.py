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
PACK_LAUNCH = 1.2
FINISH_LAUNCH = 1.7
FINISH_PER_SLICE = 0.0071
FINISH_RATE = 4e6
UNCACHED_WAIT = 2.5  # times as long as a step waits for L2
MEMORY_RATE = 3.3e6
L2_RATE = 5e6
SHORT_RUN = 61  # bytes' worth of time lost on each run of neighbours that a tile loads
STRADDLING_RUN = 11  # and more if it lies across two cache lines
EDGE_LINE = 0.001  # for TMA to make up a line that lies past an edge
SHORT_LINE = 0.002  # or to fill out one that K ends in
L2_PEAK = 1.3e7
MULTICAST_COST = 1.2  # without it, L2 merges some neighbouring SMs' requests by itself
ROW_STORE_COST = 1.5  # of a Hopper tile that is no whole number of boxes
FULL_WARPS = 8  # an SM needs about this many to keep its arithmetic busy
FEW_WARPS_LOSS = 0.22


def estimate(choice: Choice, device: Device) -> float:
    """Microseconds, from whichever runs out first: the busiest SM, the L2 cache, or memory."""
    product, slices, depth = choice.product, max(1, choice.slices), choice.geometry.tile[2]
    out_size = accumulator(product.type).itemsize if slices > 1 else product.d.dtype.itemsize
    written = slices * product.m * product.n * out_size
    loaded = _loaded_per_step(choice)

    # An SM takes its blocks a roomful at a time.
    room = choice.geometry.blocks_per_sm
    per_sm = ceil_div(choice.tiles * slices, choice.usable_sms(device))
    rounds, rest = divmod(per_sm, room)
    step_loads = loaded / choice.stage.costs.load_rate / 1e3 + _edge_time(choice, per_sm)
    busy = rounds * _round(choice, room, step_loads, out_size)
    busy += rest and _round(choice, rest, step_loads, out_size)

    cache = choice.tiles * ceil_div(product.k, depth) * loaded / L2_PEAK
    cache *= MULTICAST_COST if choice.cluster > 1 else 1
    memory = _transfer(product.a.nbytes + product.b.nbytes + written)
    time = choice.stage.costs.start + _slower(busy, cache, memory)

    if packed := sum(x.lines.nbytes for x in choice.operands if x.packed):
        time += PACK_LAUNCH + _transfer(2 * packed)
    if slices > 1:
        time += FINISH_LAUNCH + FINISH_PER_SLICE * slices
        time += (written + _scatter(product) * product.d.nbytes) / FINISH_RATE
    return time


def _round(choice: Choice, blocks: int, step_loads: float, out_size: int) -> float:
    """The time of this many blocks that share an SM."""
    product, costs, (rows, cols, depth) = choice.product, choice.stage.costs, choice.geometry.tile
    steps = min(choice.k_per_slice, round_up(product.k, depth)) // depth
    warps = blocks * choice.geometry.block[0] / 32
    idle = FEW_WARPS_LOSS * max(0, FULL_WARPS / warps - 1) ** 0.5
    arithmetic = 2 * rows * cols * depth * (1 + idle) / (choice.speed * 1e6 / H100_SMS)
    wait = costs.step * (UNCACHED_WAIT if product.a.nbytes + product.b.nbytes > L2_BYTES else 1)
    step = _slower(blocks * arithmetic, blocks * step_loads, wait)

    stored: float = min(rows, product.m) * min(cols, product.n) * out_size
    stored *= _scatter(product) if choice.slices == 1 else 1
    fixed = costs.block
    if choice.stage.arguments == "maps":
        stored *= ROW_STORE_COST if cols * out_size % 128 else 1
        fixed += (rows + cols) * SHORT_LINE * (-product.k % depth) / depth
    return steps * step + fixed + blocks * stored / costs.store_rate / 1e3


def _loaded_per_step(choice: Choice) -> float:
    """The bytes that a block asks of L2, with a surcharge for short or misaligned runs."""
    product, (rows, cols, depth) = choice.product, choice.geometry.tile
    size, extents = product.a.dtype.itemsize, (min(rows, product.m), min(cols, product.n))
    total = 0.0
    for operand, extent, sharers in zip(choice.operands, extents, (1, choice.cluster), strict=True):
        run = size * (depth if operand.k_major else extent)
        straddles = not operand.packed and operand.lines.pitch * size % 128
        surcharge = (SHORT_RUN + (STRADDLING_RUN if straddles else 0)) / max(run, 32)
        total += extent * depth * size * (1 + surcharge) / sharers
    return total


def _edge_time(choice: Choice, per_sm: int) -> float:
    """What the lines past the edges add to each step."""
    product, (rows, cols, _) = choice.product, choice.geometry.tile
    if choice.stage.arguments != "maps":
        return 0
    # Only a product with fewer rows than a tile misses many: see first_loaded_row in hopper.cu.
    lines = max(0, rows - product.m) + -product.n % cols / min(per_sm, ceil_div(product.n, cols))
    return lines * EDGE_LINE


def _slower(*times: float) -> float:
    """Things that overlap take as long as the slowest, and a little more if they are close."""
    return sum(time**4 for time in times) ** 0.25


def _transfer(nbytes: float) -> float:
    return nbytes / (L2_RATE if nbytes < L2_BYTES else MEMORY_RATE)


def _scatter(product: Product) -> float:
    """How many times longer D takes to store than whole vectors would."""
    if product.stores_vectors:
        return 1
    return 1.5 if product.d.rows_aligned(1) else 16 / product.d.dtype.itemsize
