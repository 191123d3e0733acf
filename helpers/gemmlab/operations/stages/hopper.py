"""hopper.cu: TMA and wgmma."""

from collections.abc import Sequence
from dataclasses import replace

from gemmlab.runtime import Backend, Device

from ..choice import Choice, Configuration, Layout, Operands, Settings
from ..cost import L2_BYTES, CostModel, loaded, slower
from ..exports import Exports, Packer, Value
from ..launching import Workspace
from ..product import VECTOR_BYTES, Product, View, ceil_div, round_up
from ..stage import Stage, Support, Tiling, tilings

DIRECT_STORE, BOX_STORE, ROW_STORE = range(3)  # the values of TMA_STORE
LINE = 128  # bytes in a cache line, and in the swizzle
ALIGNED = Layout(fits=lambda view: view.rows_aligned(VECTOR_BYTES) and view.cols <= view.ld < 2**32)
K_MAJOR = ALIGNED._replace(k_major=(True,))
TILES = tilings(
    "BM BN BK_BYTES CLUSTER",
    (128, 256, 128, 2, 1.00),
    (128, 256, 128, 1, 0.91),
    (128, 208, 128, 2, 0.98),
    (128, 192, 128, 2, 1.01),
    (128, 128, 128, 4, 0.98),
    (128, 128, 128, 2, 0.96),
    (128, 128, 128, 1, 0.91),
    (128, 64, 128, 1, 0.69),
    (128, 32, 128, 1, 0.43),
    (64, 256, 128, 4, 0.87),
    (64, 256, 128, 2, 0.81),
    (64, 256, 128, 1, 0.95),
    (64, 192, 128, 4, 0.84),
    (64, 128, 128, 4, 0.81),
    (64, 128, 128, 1, 0.80),
    (64, 128, 256, 1, 0.81),
    (64, 96, 128, 4, 0.60),
    (64, 64, 128, 4, 0.65),
    (64, 64, 128, 1, 0.66),
    (64, 64, 256, 2, 0.55),
    (64, 64, 256, 1, 0.79),
    (64, 32, 128, 4, 0.34),
    (64, 32, 128, 1, 0.37),
    (64, 32, 256, 1, 0.44),
    (64, 16, 128, 1, 0.23),
    (64, 16, 256, 1, 0.35),
)
# 3xTF32 keeps two accumulators, so each can be only half as wide. A deeper tile would also leave
# more of its sum to the tensor cores, which truncate.
NARROW_TILES = [t for t in TILES if t.settings["BN"] <= 128 and t.settings["BK_BYTES"] == 128]


class Hopper(Stage):
    host_settings = ("BK_BYTES",)
    parameter_count = 2

    def runs_on(self, device: Device, type: str) -> bool:
        return type in self.support and device.capability == 90  # later GPUs dropped wgmma

    def tilings_for(self, product: Product) -> Sequence[Tiling]:
        found = super().tilings_for(product)
        return found if self.is_pinned else [_trimmed(tiling, product.n) for tiling in found]

    def configure(
        self, given: Settings, product: Product, operands: Operands, device: Device
    ) -> Configuration:
        bk = given.get("BK", given["BK_BYTES"] // product.a.dtype.itemsize)
        # With STAGES=0 the kernel makes its ring as deep as its budget allows.
        settings = {"BK": bk, "STAGES": 0, "PERSISTENT": 1, "ZIGZAG": 1} | given
        settings |= {"TMA_STORE": _store(given, product), "SHARED_BUDGET": device.shared_per_block}
        tile = given["BM"], given["BN"], bk
        return Configuration(settings, tile, given["BM"] // 16 + 4, cluster=given["CLUSTER"])

    def improve(self, unsplit: Choice, device: Device, may_split: bool) -> Choice:
        """Let the next kernel, likely to be another of these, take SMs as they come free."""
        if not self.settings.get("EARLY_START") or any(x.packed for x in unsplit.operands):
            return unsplit  # if this product packs, so will the next
        # If the idle SMs hold only part of the next grid, blocks move around from call to call.
        # Each half of L2 then needs its own copy of the operands, and large ones do not fit.
        product = unsplit.product
        if product.k and 2 * (product.a.nbytes + product.b.nbytes) > L2_BYTES:
            share = unsplit.persistent_blocks(device) / unsplit.usable_sms(device)
            if 0.5 < share < 0.8:
                return unsplit
        return unsplit.with_settings(LAUNCH_DEPENDENTS=1)

    def packing_settings(self) -> Settings:
        return super().packing_settings() | {"LAUNCH_DEPENDENTS": 1}

    def first_parameters(
        self, choice: Choice, exports: Exports, workspace: Workspace, backend: Backend
    ) -> list[Packer]:
        """The tensor maps of A and B, and of D or its slices if that is stored in boxes."""
        product = choice.product

        def tensor_map(name: str, view: View, element: str, *stack: int) -> Value:
            box = exports[f"{name}_box_cols"], exports[f"{name}_box_rows"], *(1 for _ in stack)
            row_bytes = view.ld * view.dtype.itemsize
            strides = row_bytes, *(view.rows * row_bytes for _ in stack)
            description = element, (view.cols, view.rows, *stack), strides, box, LINE
            return lambda at: backend.tensor_map(view.address(at), *description)

        maps = {}
        for name, operand in zip("ab", choice.operands, strict=True):
            element = {"int8": "u8", "tf32x3": "f32"}.get(product.type, product.type)
            # A "tf32" map rounds as it loads, and the sums should see every bit.
            is_exact = (product.type, product.sums) == ("tf32", name)
            maps[name] = tensor_map(name, operand.view, "f32" if is_exact else element)
        if exports["d_box_cols"]:
            d = replace(workspace["partial"], rows=product.m) if workspace else product.d
            element = "f16" if d.dtype.itemsize == 2 else "f32"
            maps["d"] = tensor_map("d", d, element, choice.slices)
        size = exports.module.get_function("gemm").signature.parameters[0].size
        return [exports.packer("Maps", size, maps)]


def _trimmed(tiling: Tiling, n: int) -> Tiling:
    """wgmma takes any width, so make the tiles no wider than it takes for as many to cover N."""
    full = tiling.settings["BN"]
    width = round_up(ceil_div(n, ceil_div(n, full)), max(16, 8 * tiling.settings["CLUSTER"]))
    return Tiling(tiling.settings | {"BN": width}, tiling.speed * (width / full) ** 0.5)


def _store(given: Settings, product: Product) -> int:
    """The quickest way that works. TMA_STORE=0 asks for the plain one."""
    if given["SERIAL_SPLIT"] or not given.get("TMA_STORE", True):
        return DIRECT_STORE
    if given["PARALLEL_SPLIT"]:
        return DIRECT_STORE if given["BN"] % 32 else BOX_STORE
    whole_boxes = given["BN"] * product.d.dtype.itemsize % LINE == 0
    if whole_boxes and product.stores_vectors and product.d.ld >= product.n:
        return BOX_STORE
    return ROW_STORE if given["BN"] >= 64 and product.d.rows_aligned(1) else DIRECT_STORE


GROUP = 8  # rows of tiles that the grid covers before it moves down
LATE_START = 0.4  # a kernel that follows split-K's reduction cannot set itself up early
STRADDLING_RUN = 85  # bytes' worth of time lost on each run that lies across two cache lines
SHORT_ROW = 0.00086  # for TMA to fill out a row that K ends in
CROWDING = 0.0012  # for each block that asks for the same cache line at the same time
CROWDED_STRADDLE = 1.8  # times as long, if neighbouring rows of the operand share cache lines
SUMMING_STEP = 0.2  # for a warpgroup to sum its share of a panel along K
DETOUR_STEP = 0.16  # or to transpose its share of an f32 A in registers
ROW_STORE_COST = 2.1  # of a tile that is stored in rows, against one in boxes


class TmaCost(CostModel):
    def estimate(self, choice: Choice, device: Device) -> float:
        return super().estimate(choice, device) + (LATE_START if choice.slices > 1 else 0)

    def loaded_per_step(self, choice: Choice) -> float:
        product, (_, (rows, cols, _), _, _, cluster) = choice.product, choice.configuration
        if not choice.operands[1].k_major:
            cols = round_up(cols, LINE // product.a.dtype.itemsize)  # TMA loads whole panels
        a = loaded(choice, 0, min(rows, product.m), STRADDLING_RUN * _straddles(choice, 0))
        b = loaded(choice, 1, min(cols, product.n), STRADDLING_RUN * _straddles(choice, 1))
        return a + b / cluster

    def load_time(self, choice: Choice, nbytes: float, device: Device) -> float:
        """Blocks that load the same tile queue at the same parts of L2."""
        product, (_, (rows, cols, _), _, _, cluster) = choice.product, choice.configuration
        running = min(choice.tiles, choice.usable_sms(device))
        high = max(GROUP * cluster, running / ceil_div(product.n, cols))
        high = min(high, round_up(ceil_div(product.m, rows), cluster))
        readers = running / high, high / cluster
        worst = max(n * CROWDED_STRADDLE ** _straddles(choice, i) for i, n in enumerate(readers))
        return slower(super().load_time(choice, nbytes, device), CROWDING * worst * _panels(choice))

    def step_time(self, choice: Choice) -> float:
        product = choice.product
        summing = SUMMING_STEP * choice.configuration.tile[0] / 64 if product.sums else 0
        detour = DETOUR_STEP if product.type == "tf32" and not choice.operands[0].k_major else 0
        return super().step_time(choice) + max(summing, detour) * _panels(choice)

    def tile_time(self, choice: Choice, stored: float) -> float:
        settings, (rows, cols, depth), *_ = choice.configuration
        stored *= ROW_STORE_COST if settings["TMA_STORE"] == ROW_STORE else 1
        short = (rows + cols) * SHORT_ROW * (-choice.product.k % depth) / depth
        return super().tile_time(choice, stored) + short


def _straddles(choice: Choice, side: int) -> bool:
    """Whether the runs that tiles load from A (side 0) or B (side 1) start inside cache lines."""
    (view, k_major, packed, _), extent = choice.operands[side], choice.configuration.tile[side]
    apart = 0 if k_major or extent >= view.cols else extent
    return bool(((0 if packed else view.ld) | apart) * view.dtype.itemsize % LINE)


def _panels(choice: Choice) -> float:
    """The depth of a tile, in cache lines."""
    return choice.configuration.tile[2] * choice.product.a.dtype.itemsize / LINE


HOPPER = Hopper(
    "hopper",
    "hopper.cu",
    "11_hopper",
    {
        **dict.fromkeys(("f16", "bf16"), Support(90, 999, TILES, ALIGNED, ALIGNED)),
        "tf32": Support(90, 432, TILES, ALIGNED, K_MAJOR),
        "tf32x3": Support(90, 120, NARROW_TILES, ALIGNED, K_MAJOR._replace(split=True)),
        "int8": Support(90, 1900, TILES, K_MAJOR, K_MAJOR),
    },
    TmaCost(1.3, 0.17, 0.044, 220, 71),
    fuses_sums=True,
)
