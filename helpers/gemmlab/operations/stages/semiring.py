"""semiring.cu: register tiles with other operators. Only `semiring_matmul` runs it."""

from ..choice import Configuration, Settings, Task
from ..semirings import SEMIRINGS, Semiring
from ..stage import Support, tilings
from . import dp4a
from .registers import F64_TILES, SIDES, SMALL_TILES, RegisterTiles

TROPICAL_SIGNS: dict[Semiring | None, int] = {SEMIRINGS["min_plus"]: 1, SEMIRINGS["max_plus"]: -1}
F32_TILES = [*tilings(SIDES, "128 128 8 64 64 16 8"), *dp4a.TILES[1:]]


class SemiringTiles(RegisterTiles):
    def configure(self, given: Settings, task: Task) -> Configuration:
        type, semiring = task.product.type, task.product.semiring
        has_shortcut = type == "int32" or (type, task.device.capability) == ("f32", 90)
        sign = TROPICAL_SIGNS.get(semiring, 0) if has_shortcut else 0
        return super().configure(given | {"TROPICAL": sign}, task)


_SUPPORT = {"f32": Support(75, 28, F32_TILES), "f64": Support(75, 8, F64_TILES)}
_SUPPORT |= dict.fromkeys(("int32", "bool"), Support(75, 28, SMALL_TILES))
SEMIRING = SemiringTiles("semiring", "semiring.cu", "04_custom_operators", _SUPPORT)
