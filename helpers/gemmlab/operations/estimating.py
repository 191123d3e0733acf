"""How long a choice would take, for ranking choices and for nothing else.

The constants here and in stages.py are fitted to an H100. On other GPUs they are off by roughly a
common factor, which leaves the order alone.
"""

from gemmlab.runtime import Device

from .geometry import IN_ROWS
from .product import Product, accumulator, ceil_div, round_up
from .stage import Choice

H100_SMS = 132
LINE = 128  # bytes in a cache line
GROUP = 8  # as in kernels/include/params.cuh
L2_BYTES = 30e6  # that stay in the cache from one call to the next

# In microseconds, and bytes a microsecond.
PACK_LAUNCH = 1.3
UNINVITED_START = 0.4  # a Hopper kernel that follows `finish` cannot set itself up early
CLEARING_LAUNCH = 3  # and the wait for it, before a kernel whose last wave is cut
FINISH_LAUNCH = 2.1
FINISH_PER_SLICE = 0.0033
FINISH_RATE = 3.1e6
UNCACHED_WAIT = 2.3  # times as long as a step waits for L2
MEMORY_RATE = 3.2e6
L2_RATE = 5.4e6
SHORT_RUN = 72  # bytes' worth of time lost on each run of neighbours that threads load
STRADDLING_RUN = 85  # and on each that TMA loads across two cache lines
EDGE_LINE = 8e-05  # for TMA to make up a line that lies past an edge
SHORT_LINE = 0.00086  # or to fill out one that K ends in
CROWDING = 0.0012  # for each block that asks for the same cache line at the same time
CROWDED_STRADDLE = 1.8  # times as long, if neighbouring lines of the operand share cache lines
SUMMING_STEP = 0.2  # for a Hopper warpgroup to sum its share of a panel along K
DETOUR_STEP = 0.16  # or to transpose its share of an f32 A in registers
L2_PEAK = 1.2e7
MULTICAST_COST = 1.3  # without it, L2 merges some neighbouring SMs' requests by itself
ROW_STORE_COST = 2.1  # of a Hopper tile that is stored in rows, against one in boxes
FULL_WARPS = 8  # an SM needs about this many to keep its arithmetic busy
FEW_WARPS_LOSS = 0.15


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
    step_loads = loaded / choice.stage.costs.load_rate / 1e3
    if choice.stage.has_tma:
        step_loads = _slower(step_loads + _edge_time(choice, per_sm), _crowding(choice, device))
    busy = rounds * _round(choice, room, step_loads, out_size)
    busy += rest and _round(choice, rest, step_loads, out_size)
    if choice.cut_tiles:
        busy += CLEARING_LAUNCH - busy / per_sm * (1 - choice.cut_depth / choice.k_per_slice)

    cache = choice.tiles * ceil_div(product.k, depth) * loaded / L2_PEAK
    cache *= MULTICAST_COST if choice.cluster > 1 else 1
    memory = _transfer(product.a.nbytes + product.b.nbytes + written)
    time = choice.stage.costs.start + _slower(busy, cache, memory)
    if choice.stage.has_tma and slices > 1:
        time += UNINVITED_START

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
    if choice.stage.has_tma:
        summing = SUMMING_STEP * rows / 64 if product.sums else 0
        detour = DETOUR_STEP if product.type == "tf32" and not choice.operands[0].k_major else 0
        wait += max(summing, detour) * _panels(choice)
    step = _slower(blocks * arithmetic, blocks * step_loads, wait)

    stored: float = min(rows, product.m) * min(cols, product.n) * out_size
    stored *= _scatter(product) if choice.slices == 1 else 1
    fixed = costs.block
    if choice.stage.has_tma:
        stored *= ROW_STORE_COST if choice.geometry.settings["TMA_STORE"] == IN_ROWS else 1
        fixed += (rows + cols) * SHORT_LINE * (-product.k % depth) / depth
    return steps * step + fixed + blocks * stored / costs.store_rate / 1e3


def _loaded_per_step(choice: Choice) -> float:
    """The bytes that a block asks of L2, with a surcharge for short or misaligned runs."""
    product, (rows, cols, depth) = choice.product, choice.geometry.tile
    size, has_tma = product.a.dtype.itemsize, choice.stage.has_tma
    if has_tma and not choice.operands[1].k_major:
        cols = round_up(cols, LINE // size)  # TMA loads whole panels
    extents = min(rows, product.m), min(cols, product.n)
    total = 0.0
    for side, sharers in enumerate((1, choice.cluster)):
        run = size * (depth if choice.operands[side].k_major else extents[side])
        lost = STRADDLING_RUN * _straddles(choice, side) if has_tma else SHORT_RUN
        total += extents[side] * depth * size * (1 + lost / max(run, 32)) / sharers
    return total


def _straddles(choice: Choice, side: int) -> bool:
    """Whether the runs that tiles load from A (side 0) or B (side 1) start inside cache lines."""
    operand, extent = choice.operands[side], choice.geometry.tile[side]
    pitch = 0 if operand.packed else operand.lines.pitch
    apart = 0 if operand.k_major or extent >= operand.lines.cols else extent
    return bool((pitch | apart) * operand.lines.dtype.itemsize % LINE)


def _crowding(choice: Choice, device: Device) -> float:
    """The least time of a step. Blocks that load the same tile queue at the same parts of L2."""
    product, (rows, cols, _) = choice.product, choice.geometry.tile
    running = min(choice.tiles, choice.usable_sms(device))
    high = max(GROUP * choice.cluster, running / ceil_div(product.n, cols))
    high = min(high, round_up(ceil_div(product.m, rows), choice.cluster))
    readers = running / high, high / choice.cluster
    worst = max(n * CROWDED_STRADDLE ** _straddles(choice, side) for side, n in enumerate(readers))
    return CROWDING * worst * _panels(choice)


def _edge_time(choice: Choice, per_sm: int) -> float:
    """What the lines past the edges add to each step."""
    product, (rows, cols, _) = choice.product, choice.geometry.tile
    # Only a product with fewer rows than a tile misses many: see first_loaded_row in hopper.cu.
    lines = max(0, rows - product.m) + -product.n % cols / min(per_sm, ceil_div(product.n, cols))
    return lines * EDGE_LINE * _panels(choice)


def _panels(choice: Choice) -> float:
    """The depth of a tile, in cache lines."""
    return choice.geometry.tile[2] * choice.product.a.dtype.itemsize / LINE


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
