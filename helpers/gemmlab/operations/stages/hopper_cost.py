"""What hopper.cu adds to the planner's count of a choice's work, and what it takes away."""

import math

from gemmlab.runtime import Device

from ..choice import Choice, Operand
from ..cost import Work
from ..product import Product, ceil_div, round_up
from ..scales import scale_block
from .hopper_tilings import BOX_STORE, COLUMN_STORE, DIRECT_STORE, LINE, ROW_STORE, detours, readers

GROUP = 8  # rows of clusters that the grid covers before it moves down
NEARBY_SMS = 6  # whose requests for one cache line an H100 seems to merge
STAGING_BYTES, MOST_STAGES = 24 << 10, 8  # roughly: the kernel has the last word on its ring


def hopper_work(work: Work, choice: Choice, device: Device) -> Work:
    """TMA takes as long over a box that hangs past an edge, and minds no short rows."""
    product, (a, b) = choice.product, choice.operands
    settings, (bm, bn, bk), _, _, cluster, wide, slices = choice.configuration
    size, rows, cols = product.a.dtype.itemsize, min(bm, product.m), min(bn, product.n)
    width = (bn if b.k_major else round_up(bn, LINE // size)) * (1 + b.split)
    lines, high = bk * size / LINE, cluster // wide  # in a step of one row; blocks that share B
    own_rows, own_cols = rows / wide, min(width, product.n * (1 + b.split)) / high
    loaded = (bm + width) * bk * size
    room = device.shared_per_block - STAGING_BYTES * settings["PERSISTENT"]
    stages = settings["STAGES"] or min(MOST_STAGES, max(2, room // loaded))

    store, out_size = settings["TMA_STORE"], work.stored / max(1, rows * cols)
    leftovers = {DIRECT_STORE: cols, BOX_STORE: bn % (LINE // out_size), COLUMN_STORE: bn % 16}
    together = 2 if product.stores_vectors or work.slices else 1  # elements in a direct store

    # The next kernel sets itself up early only if all of it finds room, and is asked to.
    is_wide = 2 * choice.tiles * choice.slices > choice.usable_sms(device)
    is_late = (is_wide and not settings["STAGES"]) or not settings.get("LAUNCH_DEPENDENTS")
    # Neighbouring clusters take tiles down a column, and then those of the next column.
    nearby = max(1, NEARBY_SMS / (cluster * slices))  # clusters
    column = min(nearby, GROUP, ceil_div(product.m, bm * high))
    distinct = own_rows * column / nearby + own_cols / column
    distinct *= min(1, choice.tiles * choice.slices / device.sm_count)
    return work._replace(
        distinct=distinct * bk * size,
        loaded=loaded,
        runs=0,
        l2_bytes=(own_rows + own_cols) * bk * size,
        straddles=(own_rows * _straddling(a, bm) + own_cols * _straddling(b, bn)) * lines,
        read_once=(cluster > 1) / readers(choice),
        rereads=readers(choice) > 1,
        shares_sm=is_wide and settings["STAGES"] > 0,
        first_bytes=loaded,
        has_cluster=cluster * slices > 1,
        zeros=(product.m < bm) * (-product.m % (bm // wide)) * bk * size,
        rescales=_scales_across(product, bn) * ceil_div(bm, 128) * lines,
        fixes_up=choice.cut_tiles > 0,
        lead=(stages - 1) / 3,
        stored=work.stored / min(slices, bm // 16),
        exchanged=bm * bn * 4 * (slices - 1) / slices,
        turned_over=rows * cols * out_size * (store == COLUMN_STORE),
        lone_stores=rows * leftovers.get(store, 0) / together,
        staged_rows=rows * (store == ROW_STORE),
        summed=work.summed * bm / 64,
        detoured=detours(choice.operands) * lines,
        lateness=is_late + (is_wide and work.slices > 0),
    )


def _scales_across(product: Product, bn: int) -> int:
    """Of B's scales that change along K, how many different ones a lane holds."""
    run, depth = scale_block(product.b.T, product.T.a_scale) if product.b_scale else (0, 0)
    if not depth:
        return 0
    run = math.gcd(bn, run)
    return bn // (4 if run % 8 else run)


def _straddling(operand: Operand, side: int) -> float:
    """The share of its boxes' rows that start within a cache line, and so end in the next."""
    view = operand.view
    between_rows = LINE if operand.packed else view.ld * view.dtype.itemsize
    between_tiles = LINE if operand.k_major else side * view.dtype.itemsize
    return 1 - math.gcd(between_rows, between_tiles, LINE) / LINE
