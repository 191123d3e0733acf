"""How long a choice would take, for ranking choices and for nothing else.

The constants here and in stages/ are fitted to an H100. On other GPUs they are off by roughly a
common factor, which leaves the order alone.
"""

from dataclasses import dataclass

from gemmlab.runtime import Device

from .choice import Choice
from .product import Product, accumulator, ceil_div, round_up

H100_SMS = 132
L2_BYTES = 30e6  # that stay in the cache from one call to the next

# In microseconds, and bytes a microsecond.
PACK_LAUNCH = 1.3
CLEARING_LAUNCH = 3  # and the wait for it, before a Stream-K kernel
REDUCE_LAUNCH = 2.1
REDUCE_PER_SLICE = 0.0033
REDUCE_RATE = 3.1e6
UNCACHED_WAIT = 2.3  # times as long as a step waits for L2
MEMORY_RATE = 3.2e6
L2_RATE = 5.4e6
SHORT_RUN = 72  # bytes' worth of time lost on each run of neighbours that threads load
L2_PEAK = 1.2e7
MULTICAST_COST = 1.3  # without it, L2 merges some neighbouring SMs' requests by itself
FULL_WARPS = 8  # an SM needs about this many to keep its arithmetic busy
FEW_WARPS_LOSS = 0.15


@dataclass(frozen=True)
class CostModel:
    """What a main loop spends besides arithmetic: microseconds, or kB a microsecond."""

    start: float = 1  # from the launch to the first tiles' arrival
    block: float = 0  # for each tile of D
    step: float = 0  # for each step along K, hidden if other blocks share the SM
    load_rate: float = 50  # of one SM
    store_rate: float = 50

    def estimate(self, choice: Choice, device: Device) -> float:
        """Microseconds, from whichever runs out first: the busiest SM, the L2 cache, or memory."""
        product, slices = choice.product, max(1, choice.slices)
        _, (_, _, depth), _, room, cluster = choice.configuration
        out_size = accumulator(product.type).itemsize if slices > 1 else product.d.dtype.itemsize
        written = slices * product.m * product.n * out_size
        loaded = self.loaded_per_step(choice)

        # An SM takes its blocks a roomful at a time.
        per_sm = ceil_div(choice.tiles * slices, choice.usable_sms(device))
        rounds, rest = divmod(per_sm, room)
        step_loads = self.load_time(choice, loaded, device)
        busy = rounds * self._round(choice, room, step_loads, out_size)
        busy += rest and self._round(choice, rest, step_loads, out_size)
        if choice.cut_tiles:
            busy += CLEARING_LAUNCH - busy / per_sm * (1 - choice.cut_depth / choice.k_per_slice)

        cache = choice.tiles * ceil_div(product.k, depth) * loaded / L2_PEAK
        cache *= MULTICAST_COST if cluster > 1 else 1
        memory = _transfer(product.a.nbytes + product.b.nbytes + written)
        time = self.start + slower(busy, cache, memory)
        if packed := sum(x.view.nbytes for x in choice.operands if x.packed):
            time += PACK_LAUNCH + _transfer(2 * packed)
        if slices > 1:
            time += REDUCE_LAUNCH + REDUCE_PER_SLICE * slices
            time += (written + _scatter(product) * product.d.nbytes) / REDUCE_RATE
        return time

    def loaded_per_step(self, choice: Choice) -> float:
        """The bytes that a block asks of L2, with a surcharge for short runs."""
        product, (rows, cols, _) = choice.product, choice.configuration.tile
        a = loaded(choice, 0, min(rows, product.m), SHORT_RUN)
        return a + loaded(choice, 1, min(cols, product.n), SHORT_RUN)

    def load_time(self, choice: Choice, nbytes: float, device: Device) -> float:
        return nbytes / self.load_rate / 1e3

    def step_time(self, choice: Choice) -> float:
        product = choice.product
        return self.step * (UNCACHED_WAIT if product.a.nbytes + product.b.nbytes > L2_BYTES else 1)

    def tile_time(self, choice: Choice, stored: float) -> float:
        return self.block + stored / self.store_rate / 1e3

    def _round(self, choice: Choice, blocks: int, step_loads: float, out_size: int) -> float:
        """The time of this many blocks that share an SM."""
        product, (_, (rows, cols, depth), warps, _, _) = choice.product, choice.configuration
        steps = min(choice.k_per_slice, round_up(product.k, depth)) // depth
        idle = FEW_WARPS_LOSS * max(0, FULL_WARPS / (blocks * warps) - 1) ** 0.5
        arithmetic = 2 * rows * cols * depth * (1 + idle) / (choice.speed * 1e6 / H100_SMS)
        step = slower(blocks * arithmetic, blocks * step_loads, self.step_time(choice))
        stored: float = min(rows, product.m) * min(cols, product.n) * out_size
        stored *= _scatter(product) if choice.slices == 1 else 1
        return steps * step + self.tile_time(choice, blocks * stored)


def loaded(choice: Choice, side: int, extent: int, lost: float) -> float:
    """The bytes of a tile of A (side 0) or B (side 1), and `lost` more for each of its runs."""
    size, depth = choice.product.a.dtype.itemsize, choice.configuration.tile[2]
    run = size * (depth if choice.operands[side].k_major else extent)
    return extent * depth * size * (1 + lost / max(run, 32))


def slower(*times: float) -> float:
    """Things that overlap take as long as the slowest, and a little more if they are close."""
    return sum(time**4 for time in times) ** 0.25


def _transfer(nbytes: float) -> float:
    return nbytes / (L2_RATE if nbytes < L2_BYTES else MEMORY_RATE)


def _scatter(product: Product) -> float:
    """How many times longer D takes to store than whole vectors would."""
    if product.stores_vectors:
        return 1
    return 1.5 if product.d.rows_aligned(1) else 16 / product.d.dtype.itemsize
