"""semiring.cu: register tiles with other operators. Only `semiring_matmul` runs it."""

from gemmlab.runtime import Device

from ..choice import Configuration, Operands, Settings
from ..product import Product
from ..semirings import SEMIRINGS, Semiring
from ..stage import Support, tilings
from . import dp4a
from .registers import F64_TILES, SIDES, SMALL_TILES, RegisterTiles

TROPICAL_SIGNS: dict[Semiring | None, int] = {SEMIRINGS["min_plus"]: 1, SEMIRINGS["max_plus"]: -1}
F32_TILES = [*tilings(SIDES, "128 128 8 64 64 16 8"), *dp4a.TILES[1:]]


class SemiringTiles(RegisterTiles):
    def configure(
        self, given: Settings, product: Product, operands: Operands, device: Device
    ) -> Configuration:
        is_quick = product.type == "int32" or (product.type, device.capability) == ("f32", 90)
        sign = TROPICAL_SIGNS.get(product.semiring, 0) if is_quick else 0
        return super().configure(given | {"TROPICAL": sign}, product, operands, device)


_SUPPORT = {"f32": Support(75, 28, F32_TILES), "f64": Support(75, 8, F64_TILES)}
_SUPPORT |= dict.fromkeys(("int32", "bool"), Support(75, 28, SMALL_TILES))
SEMIRING = SemiringTiles("semiring", "semiring.cu", "04_custom_operators", _SUPPORT)
