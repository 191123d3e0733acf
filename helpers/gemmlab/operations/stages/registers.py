"""registers.cu: register tiles on the CUDA cores."""

from gemmlab.runtime import Device

from ..choice import Configuration, Operands, Settings, load_widths, resident_blocks
from ..cost import CostModel
from ..product import VECTOR_BYTES, Product, accumulator
from ..stage import Stage, Support, tilings

SIDES = "BM BN BK WM WN TM TN"
F32_TILES = tilings(
    SIDES,
    (128, 128, 8, 64, 64, 16, 8, 0.94),
    (128, 128, 8, 32, 64, 8, 8, 0.92),
    (128, 64, 16, 32, 64, 8, 8, 0.75),
    (64, 128, 16, 32, 64, 8, 8, 0.77),
    (64, 64, 16, 32, 32, 8, 4, 0.85),
    (128, 32, 16, 32, 32, 8, 4, 0.73),
    (32, 128, 16, 32, 32, 8, 4, 0.72),
    (128, 16, 16, 32, 16, 4, 4, 0.64),
    (16, 128, 16, 16, 32, 4, 4, 0.70),
    (32, 32, 16, 16, 32, 4, 4, 0.71),
)
F64_TILES = tilings(SIDES, (128, 64, 8, 32, 32, 8, 4, 0.75), (32, 32, 16, 16, 16, 4, 2, 0.68))
SMALL_TILES = tilings(
    SIDES,
    (128, 128, 8, 32, 64, 8, 8, 1.09),
    (64, 64, 16, 32, 32, 8, 4, 0.95),
    (32, 32, 16, 16, 32, 4, 4, 0.79),
)


class RegisterTiles(Stage):
    per_word = 1  # elements along K that the loop takes as one

    def configure(
        self, given: Settings, product: Product, operands: Operands, device: Device
    ) -> Configuration:
        bm, bn, bk, size = given["BM"], given["BN"], given["BK"], accumulator(product.type).itemsize
        registers = max(96, 2 * given["TM"] * given["TN"] * size // 4)
        warps, blocks = resident_blocks(given, device, registers, 2 * bk * (bm + bn) * size)
        settings = load_widths(operands, VECTOR_BYTES // size, self.per_word) | given
        tile = bm, bn, bk * self.per_word
        return Configuration(settings | {"BLOCKS_PER_SM": blocks}, tile, warps, blocks)


REGISTERS = RegisterTiles(
    "registers",
    "registers.cu",
    "03_register_tiles",
    {
        "f32": Support(75, 52.6, F32_TILES),
        "f64": Support(75, 24, F64_TILES),
        **dict.fromkeys(("f16", "bf16"), Support(75, 50.1, SMALL_TILES)),
        "int8": Support(75, 37.7, SMALL_TILES),
    },
    CostModel(1, 0.063, 0.34, 83, 110),
    fuses_sums=True,
)
