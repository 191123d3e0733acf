"""The stages, tilings and splits of K that could serve a product."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from gemmlab.runtime import Device

from .choice import Choice, Task
from .product import Product, ceil_div, type_name
from .stage import Stage
from .stages import STAGES
from .stages.registers import PADDED
from .stages.tiny import TINY

MAX_SLICES = 65535  # they lie along the grid's y
GEMV_SIDE = 4
SMALL_PRODUCT = 2**30  # M·N·K
MOST_PADDED = 2**30  # bytes of workspace that a little speed is worth


def all_choices(
    product: Product, stage: Stage | None, split_k: int | None, device: Device
) -> list[tuple[Stage, Choice]]:
    if stage is None:
        options = _tiny_option(product, split_k, device) or _fast_options(product, device)
        if device.capability >= 90:
            options = [(_starting_early(each), form) for each, form in options]
    else:
        # A reader's epilogue may tell rows from columns, so a named stage gets the product as is.
        turns = stage is STAGES["thin"] and product.m < product.n
        options = [(stage, product.T if turns else product)]
    return [(s, choice) for s, form in options for choice in choices_for(form, s, split_k, device)]


@cache
def _starting_early(stage: Stage) -> Stage:
    """Not by `variant`, which reads every header to check the setting's name."""
    return replace(stage, settings=stage.settings | {"EARLY_START": 1})


def _tiny_option(
    product: Product, split_k: int | None, device: Device
) -> list[tuple[Stage, Product]]:
    """A product that suits this kernel is limited by memory, so no other needs a look."""
    form = replace(product, type=type_name(product.a.dtype))
    if form.d.row_stride == 1 and form.d.col_stride != 1:
        form = form.T
    is_rough = product.type != form.type and max(form.m, form.n) > TINY.longest_side
    may_serve = (split_k or 1) == 1 and not is_rough  # large products gain from tf32
    return [(TINY, form)] if may_serve and TINY.suits(form, device) else []


def _fast_options(product: Product, device: Device) -> list[tuple[Stage, Product]]:
    """The best stage for large products, and those that may beat it on small or narrow ones."""
    able = [stage for stage in STAGES.values() if _serves(stage, product, device)]
    best = max(able, key=lambda stage: stage.support[product.type].peak)
    full = replace(product, type=type_name(product.a.dtype))  # full f32 serves any precision
    if product.type == "tf32x3" and best is STAGES["mma"]:
        # It would only tie on an H100, and many GPUs run tf32 no faster than f32.
        return _fast_options(full, device)
    options = [(best, product)]
    # Turned over, a product may store whole rows, pack less, or fit a narrow tile.
    b_is_packed = best.support[product.type].b.operand(product.b.T).packed
    is_worth_turning = product.d.col_stride != 1 or b_is_packed or best.may_gain_by_turning(product)
    if is_worth_turning and product.grouped != "m":
        options.append((best, product.T))

    if min(product.m, product.n) <= GEMV_SIDE and _serves(STAGES["thin"], full, device):
        options.append((STAGES["thin"], full.T if full.m < full.n else full))
    if product.m * product.n * product.k < SMALL_PRODUCT:
        others = (STAGES["mma"], product), (STAGES["registers"], full)
        options += [(s, form) for s, form in others if s is not best and _serves(s, form, device)]
    elif product.type in PADDED.support and 0 < _packed_bytes(PADDED, product) <= MOST_PADDED:
        options.append((PADDED, product))
    return options


def _packed_bytes(stage: Stage, product: Product) -> int:
    support = stage.support[product.type]
    pairs = (support.a, product.a), (support.b, product.b.T)
    return sum(product.bytes_of(view) for layout, view in pairs if layout.operand(view).packed)


def _serves(stage: Stage, product: Product, device: Device) -> bool:
    return stage.runs_on(device, product.type) and stage.takes(product)


def choices_for(
    product: Product, stage: Stage, split_k: int | None, device: Device
) -> Iterator[Choice]:
    support = stage.support[product.type]
    a, b = support.a, support.b
    # A group may start anywhere, so no vector may run along the side that groups share out.
    if product.grouped == "k":
        a, b = (layout._replace(k_major=(False,)) for layout in (a, b))
    elif product.grouped == "m":
        a = a._replace(k_major=(True,))
    operands = a.operand(product.a), b.operand(product.b.T)
    task = Task(product, operands, device)
    may_split = not (stage.is_pinned or product.semiring or product.grouped or split_k)
    mode = "SERIAL_SPLIT" if stage.settings.get("SERIAL_SPLIT") else "PARALLEL_SPLIT"
    # With no K there are no slices, and split-K's reduction alone makes the result.
    one_slice = {"SERIAL_SPLIT": 0, "PARALLEL_SPLIT": int(not (product.k or product.semiring))}

    for tiling in stage.tilings_for(product):
        given = tiling | stage.settings | one_slice
        whole = stage.configure(given, task)
        if tiling.get("PERSISTENT") and not whole.settings["PERSISTENT"]:
            continue  # without that, it is no better than the others
        depth = whole.tile[2]
        steps = max(1, ceil_div(product.k, depth))
        unsplit = Choice(product, operands, whole, steps * depth)

        # The splits worth a look give every SM a whole number of blocks.
        fills = (0.5, 1, 2, 3, 4, whole.blocks_per_sm, 2 * whole.blocks_per_sm) if may_split else ()
        sms_per_tile = unsplit.usable_sms(device) / unsplit.tiles
        counts = [split_k or 1, *(max(1, int(fill * sms_per_tile)) for fill in fills)]
        depths = {ceil_div(steps, count) for count in counts}
        if steps in depths:
            yield stage.improve(unsplit, device, may_split)
        if shorter := sorted(depths - {steps}):
            split = stage.configure(given | {mode: 1}, task)
            yield from (Choice(product, operands, split, each * depth) for each in shorter)
    if may_split and product.k and stage.settings.keys() <= {"EARLY_START"}:
        yield from stage.own_choices(task)
