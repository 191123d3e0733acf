"""tiny.cu: many products whose K is short. It is compiled for their sides, so it has no list of
tilings. `matmul` picks it by itself, and it is not in STAGES because it does not take every shape.
"""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gemmlab.runtime import Device

from ..choice import Choice, Configuration, Layout, Settings, Task
from ..product import VECTOR_BYTES, Product, View, ceil_div
from ..stage import Stage, Support, tilings
from .tiny_cost import ANYWHERE, FLAT, REALIGNED, STACKED, Stack, Work, work_of

ROWS = Layout(fits=lambda view: view.rows_aligned(1) and abs(view.ld) < 2**31)
TENSOR_CORES = {"f16": 75, "bf16": 80, "f64": 80}  # the oldest GPU with them for each type
MOST_THREADS = 640
# Compiling for a shape takes a moment, which a smaller job would not repay.
LEAST_PRODUCTS, LEAST_ELEMENTS = 512, 2**22
BEYOND_L2 = 2**26  # bytes
SKINNY_SIDE, SKINNY_ROWS = 16, 2**16  # N and K, and M, of a tall product such as a folded batch
BLOCKS_FOR_EACH_SM = 14  # so that the last to finish are a small share

# For products larger than one block takes whole, by the bytes of an element and whether the rows of
# D are aligned. BN is the most, and each was the quickest of a sweep on an H100. f32 goes through
# the f64 tensor cores, which are as fast as its own units and need far fewer instructions.
_NAMES = "BAND_ROWS BN TM TN TENSOR_CORES STAGED BLOCKS_PER_SM"
BANDED = {
    (2, False): tilings(_NAMES, "32 256 32 32 1 1 3")[0],
    (2, True): tilings(_NAMES, "32 256 32 32 1 1 3")[0],
    (4, False): tilings(_NAMES, "32 200 16 40 1 1 3")[0],
    (4, True): tilings(_NAMES, "32 128 32 32 1 0 3")[0],
    (8, False): tilings(_NAMES, "32 64 16 16 1 1 3")[0],
    (8, True): tilings(_NAMES, "32 64 16 16 1 0 3")[0],
}


class Tiny(Stage):
    takes_batches = True
    is_pinned = True  # K is never split
    longest_side = 64  # of K, and of a product that a block takes whole

    def suits(self, product: Product, device: Device) -> bool:
        m, n, k = product.m, product.n, product.k
        is_plain = product.type in self.support and not (product.grouped or product.sums)
        if not (is_plain and 0 < k <= self.longest_side):
            return False
        if max(n, k) <= SKINNY_SIDE and m > self.longest_side:
            is_worth_it = m * product.batches >= SKINNY_ROWS
        elif max(m, n) <= self.longest_side:
            is_worth_it = product.batches >= LEAST_PRODUCTS
        else:
            is_worth_it = _pays_in_bands(product) and _banded(product, device) is not None
        operands = ROWS.operand(product.a), ROWS.operand(product.b.T)
        return is_worth_it and _best((), Task(product, operands, device)) is not None

    def configure(self, given: Settings, task: Task) -> Configuration:
        own = {key: x for key, x in given.items() if key.partition("_")[0] not in _NOT_OWN}
        if (found := _best(tuple(own.items()), task)) is None:
            raise ValueError("tiny.cu has no way to take this product with these settings")
        return Configuration(found | given, (found["BM"], found["BN"], found["BK"]))

    def estimate(self, choice: Choice, device: Device) -> float:
        return 0  # it is never ranked against another


_NOT_OWN = "EARLY", "PARALLEL", "SERIAL"


@lru_cache(maxsize=64)
def _best(pinned: tuple[tuple[str, Any], ...], task: Task) -> Settings | None:
    given = _tile(task.product, task.device) | dict(pinned)
    found = min(
        _candidates(given, task), key=lambda x: x[1].cycles / x[0]["PRODUCTS"], default=None
    )
    return found and found[0] | {
        "BLOCKS_PER_SM": given.get("BLOCKS_PER_SM", found[1].blocks_per_sm)
    }


def _pays_in_bands(product: Product) -> bool:
    """Whether it is likely to beat the tiled kernels, going by timings on an H100."""
    elements, size = product.batches * product.m * product.n, product.a.dtype.itemsize
    if min(product.m, product.n) < 32 or (size == 2 and not product.batch):
        return False
    # The others are at their best with aligned rows, tensor cores, and a result that stays in L2.
    if size != 4 and product.stores_vectors:
        return elements * product.d.dtype.itemsize >= BEYOND_L2
    return elements >= LEAST_ELEMENTS


def _banded(product: Product, device: Device) -> Settings | None:
    """These need the shared memory and the f64 tensor cores of a data centre's GPU."""
    is_large_gpu = device.shared_per_sm >= 160 * 1024 and device.capability <= 90
    size = product.a.dtype.itemsize
    is_able = is_large_gpu and (size < 4 or device.has_fast_f64) and ROWS.fits(product.d)
    return BANDED.get((size, product.stores_vectors)) if is_able else None


def _tile(product: Product, device: Device) -> Settings:
    """The part of one product that a block takes, and for a large one how it goes about that."""
    m, n = product.m, product.n
    if max(m, n) > Tiny.longest_side and max(n, product.k) <= SKINNY_SIDE:
        rows = 1 << (1536 // (n + product.k)).bit_length()
        return {"BM": min(m, rows), "BN": n}
    if max(m, n) <= Tiny.longest_side or not (banded := _banded(product, device)):
        return {"BM": min(m, Tiny.longest_side), "BN": min(n, Tiny.longest_side)}
    bn = min(n, *_even_parts(n, [banded["BN"]], 8))
    parts = ceil_div(BLOCKS_FOR_EACH_SM * device.sm_count, product.batches * ceil_div(n, bn))
    band = min(banded["BAND_ROWS"], m)
    bm = min(m, ceil_div(m, parts * band) * band)
    return banded | {"BM": bm, "BN": bn, "BAND_ROWS": band}


def _candidates(given: Settings, task: Task) -> Iterator[tuple[Settings, Work]]:
    product, (a, b), device = task
    band: int = given.get("BAND_ROWS") or given["BM"]
    bn, k = given["BN"], max(1, product.k)
    is_tiled = band < product.m or bn < product.n
    views = a.view, b.view, product.d
    sides = [(band, k) if a.k_major else (k, band), (bn, k) if b.k_major else (k, bn), (band, bn)]
    vectors = [_vector(a.view), _vector(b.view), _vector(product.d, product.c)]
    common = {"BM": given["BM"], "BAND_ROWS": band, "BN": bn, "BK": k, "TILED": int(is_tiled)}
    common |= {f"{name}_VECTOR": vector for name, vector in zip("ABD", vectors, strict=True)}
    common["STAGED"] = given.get("STAGED", int(ROWS.fits(product.d)))

    def stacks(index: int, count: int, tensor: int) -> list[Stack]:
        view, (rows, width), is_result = views[index], sides[index], index == 2
        size, ld = view.dtype.itemsize, view.row_stride if is_result else view.ld
        unit = VECTOR_BYTES if not tensor else 8 * size if is_result else max(16, 4 * size)
        apart = () if (a.packed, b.packed, False)[index] else view.batch_strides
        placings = [STACKED if count == 1 or apart == (view.rows * ld,) else ANYWHERE]
        is_one_run = count == 1 or apart == (view.rows * view.cols,)
        if is_one_run and view.is_dense and width == view.cols:
            needs_chunks = tensor and size == 2 and not is_result  # for ldmatrix
            placings.append(REALIGNED if needs_chunks and not view.rows_are_vectors() else FLAT)
        return [Stack(rows, width, size, vectors[index], placing, unit) for placing in placings]

    for tensor, tm, tn in _patches(given, task, band, bn):
        threads = ceil_div(band, tm) * ceil_div(bn, tn) * (32 if tensor else 1)
        is_alone = is_tiled or not product.batch
        counts = {1} if is_alone else {max(1, block // threads) for block in (96, 128, 256)}
        for count in sorted(counts) if threads <= MOST_THREADS else ():
            patch = common | {"TENSOR_CORES": tensor, "TM": tm, "TN": tn, "PRODUCTS": count}
            for each in itertools.product(*(stacks(index, count, tensor) for index in range(3))):
                placings = zip(("A_PLACING", "B_PLACING", "D_PLACING"), each, strict=True)
                settings = patch | {name: stack.placing for name, stack in placings}
                if all(settings.get(key, value) == value for key, value in given.items()):
                    work = work_of(settings, each, (a.k_major, b.k_major), device)
                    if work.blocks_per_sm:
                        yield settings, work


def _patches(given: Settings, task: Task, rows: int, cols: int) -> list[tuple[int, int, int]]:
    """Whether a worker is a warp on tensor cores, and its rows and columns."""
    if "TM" in given:
        return [(given["TENSOR_CORES"], given["TM"], given["TN"])]
    type, widths = task.product.type, _even_parts(cols, (4, 8), 1) | {4, 8}
    found = [*itertools.product([0], _even_parts(rows, (1, 2, 4, 6, 8), 1), widths)]
    found = [patch for patch in found if patch[2] < 2 * cols]
    if type in TENSOR_CORES and TENSOR_CORES[type] <= task.device.capability:
        widths = _even_parts(cols, (16, 32, 48, 64), 8 if type == "f64" else 16)
        found += itertools.product([1], _even_parts(rows, (16, 32, 64), 16), widths)
    return sorted(found)


def _even_parts(side: int, limits: tuple[int, ...] | list[int], step: int) -> set[int]:
    """For each limit, the least multiple of `step` that covers a side in as few parts."""
    return {ceil_div(side, ceil_div(side, limit) * step) * step for limit in limits}


def _vector(*views: View | None) -> int:
    """The elements in the widest access that the rows allow. cp.async moves 4, 8 or 16 bytes."""
    present = [view for view in views if view]
    fitting = (n for n in (16, 8, 4) if all(view.rows_are_vectors(n) for view in present))
    return max(1, next(fitting, 0) // present[0].dtype.itemsize)


_SUPPORT = dict.fromkeys(("f32", "f64", "f16", "bf16", "int8"), Support(75, 50, [{}], ROWS, ROWS))
TINY = Tiny("tiny", "tiny.cu", "14_batches", _SUPPORT)
