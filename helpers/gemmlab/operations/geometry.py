"""From a tiling to a launch: threads, shared memory, and the settings that follow from them.

Each function mirrors the constants at the top of its kernel. A setting that is given always wins
over one that would be worked out here.
"""

from gemmlab.runtime import REGISTERS_PER_SM, Device

from .product import VECTOR_BYTES, Product, accumulator, ceil_div, round_up
from .semirings import TROPICAL_SIGNS
from .stage import Geometry, Operand, Settings

Operands = tuple[Operand, Operand]

IN_PAIRS, IN_BOXES, IN_ROWS = range(3)  # as in kernels/include/hopper_epilogue.cuh
RESERVED_SHARED = 1024  # by the driver, for each block, from sm_80 on


def plain(given: Settings, product: Product, operands: Operands, device: Device) -> Geometry:
    side = given.get("TILE", 32)
    return Geometry(given, (side, side, 1), (side, side, side))


def register_tiles(
    given: Settings, product: Product, operands: Operands, device: Device, per_word: int = 1
) -> Geometry:
    acc_size = accumulator(product.type).itemsize
    run = VECTOR_BYTES // acc_size
    threads = _threads(given)
    shared = 2 * given["BK"] * (given["BM"] + given["BN"] + 2 * run) * acc_size
    registers = max(96, 2 * given["TM"] * given["TN"] * acc_size // 4)
    blocks = _resident_blocks(device, threads, registers, shared)
    settings = {"BLOCKS_PER_SM": blocks} | _load_widths(operands, run, per_word) | given
    tile = (given["BM"], given["BN"], given["BK"] * per_word)
    return Geometry(settings, (threads, 1, 1), tile, shared, settings["BLOCKS_PER_SM"])


def word_tiles(given: Settings, product: Product, operands: Operands, device: Device) -> Geometry:
    return register_tiles(given, product, operands, device, per_word=4)


def semiring_tiles(
    given: Settings, product: Product, operands: Operands, device: Device
) -> Geometry:
    has_shortcut = product.type == "int32" or (product.type == "f32" and device.capability == 90)
    sign = TROPICAL_SIGNS.get(product.semiring, 0) if has_shortcut else 0
    return register_tiles({"TROPICAL": sign} | given, product, operands, device)


def thin(given: Settings, product: Product, operands: Operands, device: Device) -> Geometry:
    a = operands[0]
    settings = _load_widths(operands, VECTOR_BYTES // product.a.dtype.itemsize, 1) | given
    vector = settings["A_VECTOR"]
    if not a.k_major:
        settings["BM"] = max(settings["BM"], vector)
    rows = settings["BM"]
    return Geometry(settings, (256, 1, 1), (rows, 1, max(256 * vector // rows, 16)), 0, 4)


def padded_pipeline(
    given: Settings, product: Product, operands: Operands, device: Device
) -> Geometry:
    return _pipeline(given, product, operands, device, gap=32 if product.type == "f64" else 16)


def swizzled_pipeline(
    given: Settings, product: Product, operands: Operands, device: Device
) -> Geometry:
    return _pipeline(given, product, operands, device, gap=0)


def f64_pipeline(given: Settings, product: Product, operands: Operands, device: Device) -> Geometry:
    given = {"MMA_M": 16 if device.capability == 90 else 8} | given
    return padded_pipeline(given, product, operands, device)


def hopper(given: Settings, product: Product, operands: Operands, device: Device) -> Geometry:
    size = product.a.dtype.itemsize
    bm, bn, bk = given["BM"], given["BN"], given.get("BK", given["BK_BYTES"] // size)
    b_side = bn if operands[1].k_major else round_up(bn, 128 // size)
    stage = bk * size * (bm + b_side * (2 if product.type == "tf32x3" else 1))
    barriers = 16

    settings = {"BK": bk, "CLUSTER": 1} | given | {"TMA_STORE": _way_to_store(given, product)}
    staging = bm // 16 * (8 * 528 if settings["TMA_STORE"] == IN_ROWS else 2 * 16 * 128)
    settings.setdefault("STAGES", min(8, (device.shared_per_block - staging) // (stage + barriers)))
    shared = settings["STAGES"] * (stage + barriers) + staging
    return Geometry(settings, (2 * bm + 128, 1, 1), (bm, bn, bk), shared)


def _way_to_store(given: Settings, product: Product) -> int:
    """The quickest way that works. TMA_STORE=0 asks for the plain one."""
    if given.get("SERIAL_SPLIT") or not given.get("TMA_STORE", True):
        return IN_PAIRS
    if given.get("PARALLEL_SPLIT"):
        return IN_PAIRS if given["BN"] % 32 else IN_BOXES
    whole_boxes = given["BN"] * product.d.dtype.itemsize % 128 == 0
    if whole_boxes and product.stores_vectors and product.d.pitch >= product.n:
        return IN_BOXES
    return IN_ROWS if given["BN"] >= 64 and product.d.rows_aligned(1) else IN_PAIRS


def _pipeline(
    given: Settings, product: Product, operands: Operands, device: Device, gap: int
) -> Geometry:
    size, acc_size = product.a.dtype.itemsize, accumulator(product.type).itemsize
    bm, bn, bk = given["BM"], given["BN"], given.get("BK", 128 // size)
    lines = sum(side if x.k_major else bk for side, x in zip((bm, bn), operands, strict=True))
    stage = (bm + bn) * bk * size + lines * gap
    threads = _threads(given)
    slabs = threads // 32 * 16 * (given["WN"] + 8) * acc_size

    registers = min(256, 96 + given["WM"] * given["WN"] * acc_size // 128)
    blocks = _resident_blocks(device, threads, registers, given.get("STAGES", 3) * stage)
    blocks = given.get("BLOCKS_PER_SM", blocks)
    room = min(device.shared_per_block, device.shared_per_sm // blocks - _reserved(device))
    settings = {"BK": bk, "BLOCKS_PER_SM": blocks, "STAGES": max(2, min(4, room // stage))} | given
    ring = settings["STAGES"] * stage
    if settings.get("PERSISTENT"):  # only where kernels/include/persistent.cuh can serve
        whole = not (given.get("PARALLEL_SPLIT") or given.get("SERIAL_SPLIT") or product.sums)
        deep = product.k >= settings["STAGES"] * bk
        settings["PERSISTENT"] = int(whole and deep and ring + slabs <= room)
    shared = ring + slabs if settings.get("PERSISTENT") else max(ring, slabs)
    return Geometry(settings, (threads, 1, 1), (bm, bn, bk), shared, blocks)


def _threads(given: Settings) -> int:
    return 32 * ceil_div(given["BM"], given["WM"]) * ceil_div(given["BN"], given["WN"])


def _reserved(device: Device) -> int:
    return RESERVED_SHARED if device.capability >= 80 else 0


def _resident_blocks(device: Device, threads: int, registers: int, shared: int) -> int:
    by_registers = REGISTERS_PER_SM // (threads * registers)
    return max(1, min(by_registers, device.shared_per_sm // (shared + _reserved(device)), 16))


def _load_widths(operands: Operands, widest: int, per_word: int) -> Settings:
    """Loads are `widest` words wide where an operand's lines allow it, and one word otherwise."""

    def width(operand: Operand) -> int:
        nbytes = widest * per_word * operand.lines.dtype.itemsize
        if operand.packed:
            return widest if operand.lines.cols % (widest * per_word) == 0 or per_word > 1 else 1
        return widest if operand.lines.rows_are_vectors(nbytes) else 1

    return {"A_VECTOR": width(operands[0]), "B_VECTOR": width(operands[1])}
