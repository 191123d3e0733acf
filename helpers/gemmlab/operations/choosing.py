"""Choosing a stage, a tiling and a split of K. Nothing is run to find out which is quickest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemmlab.runtime import Device

from .estimating import L2_BYTES, estimate
from .product import Product, ceil_div, round_up, type_name
from .stage import Choice, Settings, Stage, Support, Tiling
from .stages import STAGES

MAX_SLICES = 65535  # they lie along the grid's y
THIN_SIDE = 4
SMALL_PRODUCT = 2**30  # M·N·K
STEPS_TO_START = 2  # along K, that take as long as a block does to start and to store
LEAST_END = 6  # steps that are worth cutting off a tile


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
    best = min(fitting or choices, key=lambda choice: estimate(choice, device))
    return best.with_setting("INVITE_NEXT", 1) if _invites_next(best, device) else best


def _with_last_wave_cut(choice: Choice, device: Device) -> Choice:
    """Give the SMs that the last wave leaves idle a share of its tiles, if that saves enough."""
    waves, last = divmod(choice.tiles, device.sm_count)
    if not (waves and last and choice.geometry.blocks_per_sm == 1):
        return choice
    depth = choice.geometry.tile[2]
    steps = choice.k_per_slice // depth
    # Each idle SM takes several short ends in the time that the others take for the rest.
    end = steps // (ceil_div(last, device.sm_count - last) + 1) - STEPS_TO_START
    if end < LEAST_END:
        return choice
    cut = choice._replace(cut_tiles=last, cut_depth=(steps - end) * depth)
    return cut.with_setting("CUT_LAST_WAVE", 1)


def _invites_next(choice: Choice, device: Device) -> bool:
    """Whether the next kernel, likely to be another of these, should take SMs as they come free."""
    if not (choice.stage.has_tma and choice.stage.settings.get("EARLY_START")):
        return False
    if choice.slices != 1 or any(operand.packed for operand in choice.operands):
        return False  # the next kernel is one that finishes or packs
    # If the idle SMs hold only part of the next grid, blocks move around from call to call. Each
    # half of L2 then needs its own copy of the operands, and large ones no longer fit.
    moves = 0.5 < choice.persistent_blocks(device) / choice.usable_sms(device) < 0.8
    return not (moves and 2 * (choice.product.a.nbytes + choice.product.b.nbytes) > L2_BYTES)


def _fast_options(product: Product, device: Device) -> list[tuple[Stage, Product]]:
    """The best stage for large products, and those that may beat it on small or narrow ones."""
    able = [stage for stage in STAGES.values() if stage.runs_on(device, product.type)]
    best = max(able, key=lambda stage: stage.support[product.type].peak)
    options = [(best, product)]
    # Turned over, a product may store whole rows, pack less, or fit a narrow tile.
    b_is_packed = best.support[product.type].b.operand(product.b.T).packed
    if product.d.col_stride != 1 or b_is_packed or product.m < min(64, product.n):
        options.append((best, product.T))

    full = replace(product, type=type_name(product.a.dtype))  # full f32 serves any precision
    if min(product.m, product.n) <= THIN_SIDE:
        options.append((STAGES["thin"], full.T if full.m < full.n else full))
    # Before Hopper, splitting for tf32x3 costs more than the tensor cores give back.
    plain_wins = STAGES["registers"].support[full.type].peak > best.support[product.type].peak
    if plain_wins or product.m * product.n * product.k < SMALL_PRODUCT:
        others = (STAGES["mma"], product), (STAGES["registers"], full)
        options += [
            (s, form) for s, form in others if s is not best and s.runs_on(device, form.type)
        ]
    early: Settings = {"EARLY_START": 1} if device.capability >= 90 else {}
    return [(stage.variant(name=stage.name, **early), form) for stage, form in options]


def choices_for(
    product: Product, stage: Stage, split_k: int | None, device: Device
) -> Iterator[Choice]:
    support = stage.support[product.type]
    operands = support.a.operand(product.a), support.b.operand(product.b.T)
    may_split = not (stage.is_pinned or product.semiring or stage.arguments == "plain")
    mode = "SERIAL_SPLIT" if stage.settings.get("SERIAL_SPLIT") else "PARALLEL_SPLIT"

    for tiling in _tilings(stage, support, product.n):
        given = tiling.settings | stage.settings | {"SERIAL_SPLIT": 0}
        whole = stage.geometry(given, product, operands, device)
        if tiling.settings.get("PERSISTENT") and not whole.settings["PERSISTENT"]:
            continue  # it is no better than the others without that
        speed = support.peak * tiling.speed
        depth = whole.tile[2]
        steps = max(1, ceil_div(product.k, depth))
        unsplit = Choice(stage, product, operands, whole, speed, steps * depth)

        # The splits worth a look give every SM a whole number of blocks.
        fills = (0.5, 1, 2, 3, 4, whole.blocks_per_sm, 2 * whole.blocks_per_sm) if may_split else ()
        sms_per_tile = unsplit.usable_sms(device) / unsplit.tiles
        counts = [1, *(max(1, int(fill * sms_per_tile)) for fill in fills)]
        depths = {ceil_div(steps, count) for count in ([split_k] if split_k else counts)}
        if steps in depths:
            may_cut = stage.cuts_last_wave and may_split and not split_k
            yield _with_last_wave_cut(unsplit, device) if may_cut else unsplit
        if shorter := sorted(depths - {steps}):
            split = stage.geometry(given | {mode: 1}, product, operands, device)
            for each in shorter:
                yield Choice(stage, product, operands, split, speed, each * depth)


def _tilings(stage: Stage, support: Support, n: int) -> Sequence[Tiling]:
    if stage.is_pinned:
        return support.tilings[:1]
    if not stage.has_tma:
        return support.tilings
    return [_trimmed(tiling, n) for tiling in support.tilings]


def _trimmed(tiling: Tiling, n: int) -> Tiling:
    """wgmma takes any width, so make the tiles no wider than it takes for as many to cover N."""
    full = tiling.settings["BN"]
    width = round_up(ceil_div(n, ceil_div(n, full)), max(16, 8 * tiling.settings["CLUSTER"]))
    return Tiling(tiling.settings | {"BN": width}, tiling.speed * (width / full) ** 0.5)
