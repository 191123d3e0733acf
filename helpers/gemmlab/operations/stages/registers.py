"""registers.cu: register tiles on the CUDA cores."""

from dataclasses import replace
from typing import ClassVar

from gemmlab.runtime import Device

from ..choice import Choice, Configuration, Layout, Settings, Task, load_widths, resident_blocks
from ..cost import Work
from ..product import VECTOR_BYTES, View, accumulator
from ..stage import Stage, Support, tilings

SIDES = "BM BN BK WM WN TM TN"
F32_TILES = tilings(
    SIDES,
    "128 128 8 64 64 16 8, 128 128 8 32 64 8 8, 128 64 16 32 64 8 8, 64 128 16 32 64 8 8",
    "64 64 16 32 32 8 4, 128 32 16 32 32 8 4, 32 128 16 32 32 8 4, 128 16 16 32 16 4 4",
    "16 128 16 16 32 4 4, 32 32 16 16 32 4 4",
)
F64_TILES = tilings(SIDES, "128 64 8 32 32 8 4, 32 32 16 16 16 4 2")
SMALL_TILES = tilings(SIDES, "128 128 8 32 64 8 8, 64 64 16 32 32 8 4, 32 32 16 16 32 4 4")
LONE_LOAD = 8  # multiply-adds could be issued in the time that it takes to load one word by itself
LONE_LEAD = 2 / 3  # short of registers, the compiler starts such loads later in a step


class RegisterTiles(Stage):
    per_word = 1  # elements along K that the loop takes as one
    takes_batches = True
    takes_groups: ClassVar[tuple[str, ...]] = "m", "k"

    def configure(self, given: Settings, task: Task) -> Configuration:
        bm, bn, bk = given["BM"], given["BN"], given["BK"]
        size = accumulator(task.product.type).itemsize
        widths = load_widths(task.operands, VECTOR_BYTES // size, self.per_word, takes_padding=True)
        settings, tm, tn = widths | given, given["TM"], given["TN"]
        # Beside its sums and fragments, a thread keeps a value and an address for each lone load.
        held = tm * tn + 2 * (tm + tn) + 3 * round(_lone_loads(settings) * tm * tn * bk)
        registers = max(96, 2 * tm * tn * size // 4, held + 8)
        warps, blocks = resident_blocks(given, task.device, registers, 2 * bk * (bm + bn) * size)
        tile = bm, bn, bk * self.per_word
        return Configuration(settings | {"BLOCKS_PER_SM": blocks}, tile, warps, blocks)

    def work(self, choice: Choice, device: Device) -> Work:
        work, (settings, (_, _, bk), *_) = super().work(choice, device), choice.configuration
        lone = _lone_loads(settings)
        return work._replace(
            arithmetic=work.arithmetic * (1 + LONE_LOAD * lone),
            lead=LONE_LEAD if lone else 1,
            steps=min(choice.k_per_slice, choice.product.k) / bk,  # the last one stops at K's end
        )


def _lone_loads(given: Settings) -> float:
    """Of words that come one by one, for each multiply-add. One of A serves BN of those."""
    return (given["A_VECTOR"] == 1) / given["BN"] + (given["B_VECTOR"] == 1) / given["BM"]


_SUPPORT = {
    "f32": Support(75, 52.6, F32_TILES),
    "f64": Support(75, 24, F64_TILES),
    **dict.fromkeys(("f16", "bf16"), Support(75, 50.1, SMALL_TILES)),
    "int8": Support(75, 37.7, SMALL_TILES),
}
REGISTERS = RegisterTiles(
    "registers", "registers.cu", "03_register_tiles", _SUPPORT, fuses_sums=True
)
# The same, on copies of any operands whose rows are not whole vectors.
_VECTORS = Layout(fits=View.rows_are_vectors)
PADDED = replace(
    REGISTERS,
    name="registers padded",
    family="registers",
    support={"f32": _SUPPORT["f32"]._replace(a=_VECTORS, b=_VECTORS)},
)
