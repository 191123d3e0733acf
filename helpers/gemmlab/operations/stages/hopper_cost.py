"""What hopper.cu adds to the planner's count of a choice's work, and what it takes away."""

import math

from gemmlab.runtime import Device

from ..choice import Choice, Operand
from ..cost import Work
from ..product import FP8, Product, ceil_div, round_up
from ..scales import scale_block
from .hopper_tilings import BOX_STORE, COLUMN_STORE, DIRECT_STORE, LINE, ROW_STORE, detours, readers

GROUP = 8  # rows of clusters that the grid covers before it moves down
NEARBY_SMS = 6  # whose requests for one cache line an H100 seems to merge
MOST_STAGES = 8
STAGING_BYTES = {DIRECT_STORE: 0, ROW_STORE: 4224}  # for each warp; boxes take 2 or 4 kB


def hopper_work(work: Work, choice: Choice, device: Device) -> Work:
    """TMA takes as long over a box that hangs past an edge, and minds no short rows."""
    product, (a, b) = choice.product, choice.operands
    settings, (bm, bn, bk), _, _, cluster, wide, slices = choice.configuration
    size, rows, cols = product.a.dtype.itemsize, min(bm, product.m), min(bn, product.n)
    width = (bn if b.k_major else round_up(bn, LINE // size)) * (1 + b.split)
    lines, high = bk * size / LINE, cluster // wide  # in a step of one row; blocks that share B
    own_rows, own_cols = rows / wide, min(width, product.n * (1 + b.split)) / high
    loaded = (bm + width) * bk * size
    stages = settings["STAGES"] or _stages(choice, loaded, device)

    store, out_size = settings["TMA_STORE"], work.stored / max(1, rows * cols)
    leftovers = {DIRECT_STORE: cols, BOX_STORE: bn % (LINE // out_size), COLUMN_STORE: bn % 16}
    together = 2 if product.stores_vectors or work.slices else 1  # elements in a direct store

    # The next kernel sets itself up early only if all of it finds room, and is asked to.
    is_wide = 2 * choice.tiles * choice.slices > choice.usable_sms(device)
    shares_sm = is_wide and 2 * (stages * loaded + 1024) <= device.shared_per_sm
    is_late = (is_wide and not shares_sm) or not settings.get("LAUNCH_DEPENDENTS")
    # Neighbouring clusters take tiles down a column, and then those of the next column.
    nearby = max(1, NEARBY_SMS / (cluster * slices))  # clusters
    column = min(nearby, GROUP, ceil_div(product.m, bm * high))
    distinct = own_rows * column / nearby + own_cols / column
    busy_share = min(1, choice.tiles * choice.slices / device.sm_count)
    # An operand that is narrower than a cache line serves all the tiles of a slice.
    is_narrow = any(not x.k_major and x.view.cols * size < LINE for x in (a, b))
    running = min(choice.tiles, choice.usable_sms(device) / slices) / cluster
    return work._replace(
        contended=is_narrow * running * lines,
        distinct=distinct * busy_share * bk * size,
        busy_share=busy_share,
        short_step=(own_rows + own_cols) * (-product.k % bk) * size,
        loaded=loaded,
        runs=0,
        l2_bytes=(own_rows + own_cols) * bk * size,
        straddles=(own_rows * _straddling(a, bm) + own_cols * _straddling(b, bn)) * lines,
        rereads=readers(choice) > 1,
        first_bytes=loaded,
        has_cluster=cluster * slices > 1,
        zeros=(product.m < bm) * (-product.m % (bm // wide)) * bk * size,
        rescales=_scales_across(product, bn) * ceil_div(bm, 128) * lines,
        promotions=(product.type in FP8 and bm == 64) * lines * (1 + (bn > 208)),
        fixes_up=choice.cut_tiles > 0,
        stages=stages,
        lead=(stages - 1) / 3,
        stored=work.stored / min(slices, bm // 16),
        exchanged=bm * bn * 4 * (slices - 1) / slices,
        turned_over=rows * cols * out_size * (store == COLUMN_STORE),
        lone_stores=rows * leftovers.get(store, 0) / together,
        realigned=work.stored * (store == ROW_STORE),
        summed=work.summed * bm / 64,
        detoured=detours(choice.operands) * lines,
        lateness=is_late + (is_wide and work.slices > 0),
        late_stream=is_late and settings["STREAMED"] > 0,
    )


def _stages(choice: Choice, stage_bytes: int, device: Device) -> int:
    """A guess, since the kernel has the last word on its ring."""
    settings, (bm, bn, _), *_ = choice.configuration
    each = STAGING_BYTES.get(settings["TMA_STORE"], 2048 if bm == 192 or bm + bn > 384 else 4096)
    staging = settings["PERSISTENT"] * each * (8 if bm == 256 else bm // 16)
    return min(MOST_STAGES, max(2, (device.shared_per_block - 256 - staging) // stage_bytes))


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
