"""hopper.cu: TMA and wgmma."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from gemmlab.runtime import Backend, Device

from ..choice import Choice, Configuration, Layout, Settings, Task
from ..cost import Work, looks_like_a_layer
from ..exports import Exports, Packer, Value
from ..launching import Workspace
from ..product import FP8, VECTOR_BYTES, Product, View, ceil_div, round_up
from ..stage import Stage, Support
from .hopper_cost import hopper_work
from .hopper_tilings import (
    BOX_STORE,
    COLUMN_STORE,
    DIRECT_STORE,
    FITTED_TILES,
    LINE,
    ROW_STORE,
    TILES,
    detours,
    fill_waves,
    readers,
    trimmed,
)

L2_BYTES = 30e6  # that stay in the cache from one call to the next
LEAST_STREAMED = 2**20  # bytes
FEW_ROWS = 1024
STEPS_TO_START = 3  # along K, that take as long as Stream-K does to pass on an end
NO_WORKSPACE = {"SERIAL_SPLIT": 0, "PARALLEL_SPLIT": 0}
MOST_BATCH_BYTES = 2**34  # a map's coordinates have 31 bits, and packing may double a batch


def _has_a_map(view: View) -> bool:
    is_forwards = view.cols <= view.ld < 2**32 and min(view.batch_strides, default=0) >= 0
    return is_forwards and view.rows_aligned(VECTOR_BYTES)


ALIGNED = Layout(fits=_has_a_map)
K_MAJOR = ALIGNED._replace(k_major=(True,))
ALL_TILES = TILES + FITTED_TILES
# 3xTF32 keeps two accumulators, so each can be only half as wide. A deeper tile would also leave
# more of its sum to the tensor cores, which truncate.
NARROW_TILES = [
    t | {"BN": min(t["BN"], 128)}
    for t in ALL_TILES
    if t["BM"] <= 128 and t["BK_BYTES"] == 128 and (t["BN"] <= 128 or "CLUSTER_K" in t)
]
# So does fp8, which takes a wide tile in two pieces. A higher tile has no registers for that.
FP8_TILES = [t | {"BN": min(t["BN"], 128)} if t["BM"] > 128 else t for t in ALL_TILES]


class Hopper(Stage):
    host_settings = ("BK_BYTES",)
    packing_settings: ClassVar = {"LAUNCH_DEPENDENTS": 1}
    parameter_count = 2
    takes_batches = True
    takes_groups = ("m",)

    def runs_on(self, device: Device, type: str) -> bool:
        return type in self.support and device.capability == 90  # later GPUs dropped wgmma

    def takes(self, product: Product) -> bool:
        spans = (_last_start(view, product) for view in product.views.values())
        return super().takes(product) and max(spans) < MOST_BATCH_BYTES

    def may_gain_by_turning(self, product: Product) -> bool:
        """Only N's side of a tile can be fitted to the waves. TMA stores 16 bits either way."""
        if product.sums:
            return super().may_gain_by_turning(product)
        return product.d.dtype.itemsize == 2 or product.m < min(FEW_ROWS, product.n)

    def tilings_for(self, product: Product) -> Sequence[Settings]:
        found = [tiling for tiling in super().tilings_for(product) if "CLUSTER_K" not in tiling]
        return found if self.is_pinned else [trimmed(tiling, product.n) for tiling in found]

    def own_choices(self, task: Task) -> Iterator[Choice]:
        product, operands, device = task
        if product.sums:
            return

        def unsplit(tiling: Settings) -> Choice:
            found = self.configure(tiling | self.settings | NO_WORKSPACE, task)
            return Choice(product, operands, found, round_up(product.k, found.tile[2]))

        offered = self.support[product.type].tilings
        for tiling in offered:
            if "CLUSTER_K" in tiling and not (tiling["BM"] > 128 and detours(operands)):
                for choice in map(unsplit, fill_waves(tiling, task)):
                    if choice.configuration.cluster_k == tiling["CLUSTER_K"]:
                        yield self.improve(choice, device, may_split=False)
        if not product.batch and (cut := unsplit(offered[0]).with_stream_k(device, STEPS_TO_START)):
            yield cut

    def configure(self, given: Settings, task: Task) -> Configuration:
        product, operands, device = task
        bk = given.get("BK", given["BK_BYTES"] // product.a.dtype.itemsize)
        # With STAGES=0 the kernel makes its ring as deep as its budget allows.
        settings = {"BK": bk, "STAGES": 0, "ZIGZAG": 1, "CLUSTER_N": 1, "CLUSTER_K": 1} | given
        is_split = given["SERIAL_SPLIT"] or given["PARALLEL_SPLIT"]
        # A cluster takes no more slices than K has steps for, and none if K is spoken for.
        most = 1 if is_split or product.sums or product.grouped else settings["CLUSTER_K"]
        slices = settings["CLUSTER_K"] = ceil_div(product.k, _depth(product, most, bk)) or 1
        tile, cluster = (given["BM"], given["BN"], bk), (given["CLUSTER"], settings["CLUSTER_N"])
        found = Configuration(settings, tile, given["BM"] // 16 + 4, 1, *cluster, slices)

        whole = Choice(product, operands, found, bk)
        is_one_wave = not is_split and whole.most_tiles * slices <= whole.usable_sms(device)
        settings.setdefault("PERSISTENT", int(slices == 1 and (self.is_pinned or not is_one_wave)))
        settings.setdefault("STREAMED", _streamed(whole, is_one_wave))
        settings["TMA_STORE"] = _store(settings, product)
        settings["SHARED_BUDGET"] = device.shared_per_block
        return found

    def improve(self, unsplit: Choice, device: Device, may_split: bool) -> Choice:
        """Give a cluster's blocks their slices, and let the next kernel start early if it pays."""
        product, found = unsplit.product, unsplit.configuration
        choice = unsplit._replace(k_per_slice=_depth(product, found.cluster_k, found.tile[2]))
        if not self.settings.get("EARLY_START") or any(x.packed for x in choice.operands):
            return choice  # if this product packs, so will the next
        has_cache_to_lose = 2 * (product.a.nbytes + product.b.nbytes) > L2_BYTES
        if has_cache_to_lose and readers(choice) > 2 and _fits_only_in_part(choice, device):
            return choice
        return choice.with_settings(LAUNCH_DEPENDENTS=1)

    def tiling_key(self, choice: Choice) -> tuple[Any, ...]:
        given = choice.configuration.settings  # whose BN follows the shape
        key = given["BM"], given["BK_BYTES"], given["CLUSTER"], given["CLUSTER_N"]
        kinds = {"x3": choice.operands[1].split, "sliced": given["CLUSTER_K"] > 1}
        kinds["sums"] = bool(choice.product.sums)
        return *key, *filter(kinds.get, kinds)

    def work(self, choice: Choice, device: Device) -> Work:
        return hopper_work(super().work(choice, device), choice, device)

    def first_parameters(
        self, choice: Choice, exports: Exports, workspace: Workspace, backend: Backend
    ) -> list[Packer]:
        """The tensor maps of A and B, and of D or its slices if that is stored in boxes."""
        product = choice.product

        def tensor_map(view: View, element: str, box: tuple[int, int], planes: int = 0) -> Value:
            """A stack of split-K's planes, or one with a matrix at every 16 bytes of a batch."""
            row_bytes = view.ld * view.dtype.itemsize
            shape = view.cols, view.rows, planes or _last_start(view, product) // VECTOR_BYTES + 1
            strides = row_bytes, view.rows * row_bytes if planes else VECTOR_BYTES
            description = element, shape, strides, (*box, 1), box[0] * view.dtype.itemsize
            return lambda at: backend.tensor_map(view.address(at), *description)

        maps, boxes = {}, {x: (exports[f"{x}_box_cols"], exports[f"{x}_box_rows"]) for x in "abd"}
        for name, operand in zip("ab", choice.operands, strict=True):
            element = {"tf32x3": "f32"}.get(product.type, product.type)
            element = "u8" if operand.view.dtype.itemsize == 1 else element
            # A "tf32" map rounds as it loads, and the sums should see every bit.
            is_exact = (product.type, product.sums) == ("tf32", name)
            maps[name] = tensor_map(operand.view, "f32" if is_exact else element, boxes[name])
        store = choice.configuration.settings["TMA_STORE"]
        if store == COLUMN_STORE:
            maps["d"] = tensor_map(product.d.T, "f16", boxes["d"][::-1])
        elif store == BOX_STORE and choice.configuration.settings["PARALLEL_SPLIT"]:
            partial = replace(workspace["partial"], rows=product.m)
            maps["d"] = tensor_map(partial, "f32", boxes["d"], product.batches * choice.slices)
        elif store == BOX_STORE:
            maps["d"] = tensor_map(product.d, f"f{8 * product.d.dtype.itemsize}", boxes["d"])
        size = exports.module.get_function("gemm").signature.parameters[0].size
        return [exports.packer("Maps", size, maps)]


def _last_start(view: View, product: Product) -> int:
    """The bytes from the first matrix of a batch to the furthest."""
    sides = zip(product.batch, view.batch_strides, strict=False)
    return sum((side - 1) * abs(stride) for side, stride in sides) * view.dtype.itemsize


def _depth(product: Product, slices: int, bk: int) -> int:
    return round_up(ceil_div(max(1, product.k), slices), bk)


def _fits_only_in_part(choice: Choice, device: Device) -> bool:
    """Whether the SMs that this grid leaves idle would hold much of the next, but not all of it.

    If that starts early, blocks move around from call to call. Each half of L2 then needs its
    own copy of the operands.
    """
    return 0.5 < choice.persistent_blocks(device) / choice.usable_sms(device) < 0.8


def _streamed(choice: Choice, is_one_wave: bool) -> int:
    """1 for A or 2 for B, if it comes from DRAM and all that read a part of it do so at one time.

    One that could stay in L2 from call to call must not be marked for eviction.
    """
    product = choice.product
    index = int(product.m <= product.n)
    operand = choice.operands[index]
    least = LEAST_STREAMED if looks_like_a_layer(product) else L2_BYTES
    is_large = operand.view.nbytes >= least and not (operand.packed or product.batch)
    return (1 + index) * (is_large and readers(choice) <= 1 + is_one_wave)


def _store(given: Settings, product: Product) -> int:
    """The quickest way that works. TMA_STORE=0 asks for the plain one."""
    if given["SERIAL_SPLIT"] or not given.get("TMA_STORE", True):
        return DIRECT_STORE
    if given["PARALLEL_SPLIT"]:
        return DIRECT_STORE if given["BN"] < 32 else BOX_STORE
    size, turned = product.d.dtype.itemsize, product.d.T
    if given["BN"] * size >= LINE and product.stores_vectors and _has_a_map(product.d):
        return BOX_STORE
    # A box of columns must start on a whole vector, and a group may start at any row.
    has_columns = turned.rows_are_vectors() and _has_a_map(turned) and not product.grouped
    if size == 2 and has_columns and not product.stores_vectors:
        return COLUMN_STORE
    return ROW_STORE if given["BN"] >= 64 and product.d.rows_aligned(1) else DIRECT_STORE


_SUPPORT = {
    **dict.fromkeys(("f16", "bf16"), Support(90, 999, ALL_TILES, ALIGNED, ALIGNED)),
    "tf32": Support(90, 432, ALL_TILES, ALIGNED, K_MAJOR),
    "tf32x3": Support(90, 120, NARROW_TILES, ALIGNED, K_MAJOR._replace(split=True)),
    "int8": Support(90, 1900, ALL_TILES, K_MAJOR, K_MAJOR),
    **dict.fromkeys(FP8, Support(90, 1700, FP8_TILES, K_MAJOR, K_MAJOR)),
}
HOPPER = Hopper("hopper", "hopper.cu", "11_hopper", _SUPPORT, fuses_sums=True)
