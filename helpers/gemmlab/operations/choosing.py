"""Choosing a stage, a tiling and a split of K from an estimate of each one's time.

Nothing is run to find out. The estimate knows the H100's rates; on other GPUs they are wrong by
roughly a common factor, which leaves the order alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gemmlab.runtime import Device

from .product import Product, accumulator, ceil_div, round_up, type_name
from .stage import Geometry, Operand, Stage, Support, Tiling
from .stages import STAGES

MAX_SLICES = 65535  # they lie along the grid's y
THIN_SIDE = 4
SMALL_PRODUCT = 2**30  # M·N·K

# Times are in microseconds, and rates in bytes a microsecond.
H100_SMS = 132
LAUNCH = 2.0
MEMORY_RATE = 2.9e6
SM_LOAD_RATE = 6e4
SM_STORE_RATE = 3e4
FIRST_LOAD = 1.0
STEP_LATENCY = {"registers.cu": 0.4, "dp4a.cu": 0.4, "semiring.cu": 0.4, "thin.cu": 0.2}


class Choice(NamedTuple):
    stage: Stage
    product: Product  # perhaps the transpose of the one that was asked for
    operands: tuple[Operand, Operand]
    geometry: Geometry
    speed: float  # in operations a microsecond, for one SM
    k_per_slice: int

    @property
    def slices(self) -> int:
        return ceil_div(self.product.k, self.k_per_slice)

    @property
    def cluster(self) -> int:
        return self.geometry.settings.get("CLUSTER", 1)

    @property
    def tiles(self) -> int:
        rows, cols, _ = self.geometry.tile
        down = round_up(ceil_div(self.product.m, rows), self.cluster)
        return down * ceil_div(self.product.n, cols)


def choose(product: Product, stage: Stage | None, split_k: int | None, device: Device) -> Choice:
    if stage is None:
        options = _fast_options(product, device)
    else:
        # A reader's epilogue may tell rows from columns, so a named stage gets the product as is.
        options = [
            (stage, product.T if stage is STAGES["thin"] and product.m < product.n else product)
        ]
    choices = [c for each, form in options for c in choices_for(form, each, split_k, device)]
    # If none fits, go on with one all the same: the compiler or the launch will name the cause.
    fitting = [each for each in choices if each.geometry.shared <= device.shared_per_block]
    return min(fitting or choices, key=lambda choice: estimate(choice, device))


def _fast_options(product: Product, device: Device) -> list[tuple[Stage, Product]]:
    """The best stage for large products, and those that may beat it on small or narrow ones."""
    able = [stage for stage in STAGES.values() if stage.runs_on(device, product.type)]
    best = max(able, key=lambda stage: stage.support[product.type].peak)
    options = [(best, product)]
    if product.d.col_stride != 1 or best.support[product.type].b.operand(product.b.T).packed:
        options.append((best, product.T))

    full = replace(product, type=type_name(product.a.dtype))  # full f32 serves any precision
    if min(product.m, product.n) <= THIN_SIDE:
        options.append((STAGES["thin"], full.T if full.m < full.n else full))
    if product.m * product.n * product.k < SMALL_PRODUCT:
        others = (STAGES["mma"], product), (STAGES["registers"], full)
        options += [
            (s, form) for s, form in others if s is not best and s.runs_on(device, form.type)
        ]
    early = {"EARLY_START": 1} if device.capability >= 90 else {}
    return [(stage.variant(name=stage.name, **early), form) for stage, form in options]


def choices_for(
    product: Product, stage: Stage, split_k: int | None, device: Device
) -> Iterator[Choice]:
    support = stage.support[product.type]
    operands = support.a.operand(product.a), support.b.operand(product.b.T)
    may_split = not (stage.is_pinned or product.semiring or stage.arguments == "plain")
    mode = "SERIAL_SPLIT" if stage.settings.get("SERIAL_SPLIT") else "PARALLEL_SPLIT"

    for tiling in _tilings(stage, support):
        given = tiling.settings | stage.settings | {"SERIAL_SPLIT": 0}
        whole = stage.geometry(given, product, operands, device)
        speed = support.peak * tiling.speed * 1e6 / H100_SMS
        depth = whole.tile[2]
        steps = max(1, ceil_div(product.k, depth))
        unsplit = Choice(stage, product, operands, whole, speed, steps * depth)

        # The splits worth a look give every SM a whole number of blocks.
        fills = (0.5, 1, 2, 3, 4, whole.blocks_per_sm, 2 * whole.blocks_per_sm) if may_split else ()
        counts = [1, *(max(1, int(fill * device.sm_count / unsplit.tiles)) for fill in fills)]
        depths = {ceil_div(steps, count) for count in ([split_k] if split_k else counts)}
        if steps in depths:
            yield unsplit
        if shorter := sorted(depths - {steps}):
            split = stage.geometry(given | {mode: 1}, product, operands, device)
            for each in shorter:
                yield Choice(stage, product, operands, split, speed, each * depth)


def _tilings(stage: Stage, support: Support) -> list[Tiling]:
    return list(support.tilings[: 1 if stage.is_pinned else None])


def estimate(choice: Choice, device: Device) -> float:
    """Microseconds, from whichever runs out first: an SM's arithmetic, its loads, or memory."""
    product, geometry, slices = choice.product, choice.geometry, max(1, choice.slices)
    (rows, cols, depth), size = geometry.tile, product.a.dtype.itemsize
    k = min(choice.k_per_slice, round_up(product.k, depth))
    live_rows, live_cols = min(rows, product.m), min(cols, product.n)
    out_size = accumulator(product.type).itemsize if slices > 1 else product.d.dtype.itemsize
    scatter = _scatter(product)

    arithmetic = 2 * rows * cols * k / choice.speed
    loads = (live_rows + live_cols / choice.cluster) * k * size / SM_LOAD_RATE
    stores = live_rows * live_cols * out_size / SM_STORE_RATE * (1 if slices > 1 else scatter)
    per_sm = ceil_div(choice.tiles * slices, device.sm_count)
    busy = per_sm * (max(arithmetic, loads) + stores)
    waiting = FIRST_LOAD + k / depth * STEP_LATENCY.get(choice.stage.file, 0.1)
    latency = ceil_div(per_sm, geometry.blocks_per_sm) * waiting
    written = slices * product.m * product.n * out_size
    memory = (product.a.nbytes + product.b.nbytes + written) / MEMORY_RATE

    time = max(busy + FIRST_LOAD, latency, memory)
    if packed := sum(x.lines.nbytes for x in choice.operands if x.packed):
        time += LAUNCH + 2 * packed / MEMORY_RATE
    if slices > 1:
        time += LAUNCH + (written + scatter * product.d.nbytes) / MEMORY_RATE
    return time


def _scatter(product: Product) -> float:
    """How many times longer D takes to store than whole vectors would."""
    if product.stores_vectors:
        return 1
    return 2 if product.d.rows_aligned(1) else 64 / product.d.dtype.itemsize
