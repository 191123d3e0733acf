"""What there is to say about a stage. The stages themselves are in stages.py."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from gemmlab.runtime import Device, find_kernel

from .product import VECTOR_BYTES, Product, View, ceil_div, round_up
from .settings import defines_epilogue, settings_in

Settings = dict[str, Any]  # the macros that a kernel is compiled with
TILE_SIDES = ("TILE", "BM", "BN", "BK", "WM", "WN", "TM", "TN")
SET_BY_THE_CALL = (
    *("TYPE", "OUT_TYPE", "A_K_MAJOR", "B_K_MAJOR", "A_VECTOR", "B_VECTOR"),
    *("HAS_C", "VECTOR_STORE", "SUM_A", "SUM_B", "PARALLEL_SPLIT", "CUT_LAST_WAVE"),
    "LOW_SCALE",
)


class Operand(NamedTuple):
    """A or B as a kernel will read it: `lines` has a row for each line of neighbours."""

    lines: View
    k_major: bool
    packed: bool  # whether it has to be copied to get that form


class Layout(NamedTuple):
    """What a kernel asks of an operand."""

    k_major: tuple[bool, ...] = (True, False)  # the orders that it can read
    fits: Callable[[View], bool] = lambda lines: (
        lines.rows_aligned(VECTOR_BYTES) and lines.cols <= lines.pitch < 2**32
    )

    def operand(self, view: View) -> Operand:
        """The cheapest form for a matrix with K along its rows: A, or the transpose of B."""
        forms = [(view if k_major else view.T, k_major) for k_major in self.k_major]
        # Prefer long lines, and then the order that the elements already have.
        forms.sort(key=lambda form: (form[0].cols == 1, abs(form[0].col_stride)))
        for lines, k_major in forms:
            if self.fits(lines):
                return Operand(lines, k_major, packed=False)
        return Operand(*forms[0], packed=True)


class Tiling(NamedTuple):
    settings: Settings
    speed: float = 1.0  # on a large product, as a share of the stage's peak


class Geometry(NamedTuple):
    """How a kernel with these settings is launched."""

    settings: Settings
    block: tuple[int, int, int]
    tile: tuple[int, int, int]  # of D and along K, for one block
    shared: int = 0
    blocks_per_sm: int = 1


class Costs(NamedTuple):
    """What a main loop spends besides arithmetic: microseconds, or kB a microsecond."""

    start: float = 1  # from the launch to the first tiles' arrival
    block: float = 0  # for each tile of D
    step: float = 0  # for each step along K, hidden if other blocks share the SM
    load_rate: float = 50  # of one SM
    store_rate: float = 50


class Support(NamedTuple):
    """A stage's offer for one type."""

    capability: int  # the oldest GPU that runs it; 75 means 7.5
    peak: float  # roughly its best on an H100, in 10¹² operations a second; only used to choose
    tilings: Sequence[Tiling]
    a: Layout = Layout()
    b: Layout = Layout()


@dataclass(frozen=True, eq=False)
class Stage:
    """One kernel file, and all that is needed to launch it on any product."""

    name: str
    file: str
    lesson: str
    support: Mapping[str, Support]
    geometry: Callable[[Settings, Product, tuple[Operand, Operand], Device], Geometry]
    arguments: str = "params"  # or "plain" for (a, b, d, m, n, k), or "maps" with tensor maps first
    costs: Costs = Costs()  # noqa: RUF009
    fuses_sums: bool = False
    cuts_last_wave: bool = False  # whether it has the loop of kernels/include/last_wave.cuh
    newest: int | None = None  # the newest GPU that runs it, if later ones dropped an instruction
    settings: Settings = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<stage {self.name}: {Path(self.file).name}, {' '.join(self.types)}>"

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(self.support)

    @property
    def has_tma(self) -> bool:
        return self.arguments == "maps"

    @property
    def is_pinned(self) -> bool:
        """Whether the reader has chosen the tile, which then holds for every shape."""
        return any(side in self.settings for side in TILE_SIDES)

    @property
    def has_own_epilogue(self) -> bool:
        return "EPILOGUE" in self.settings or defines_epilogue(self.file)

    def runs_on(self, device: Device, type: str) -> bool:
        if type not in self.support:
            return False
        least = 90 if self.settings.get("MMA_M") == 16 else self.support[type].capability
        return least <= device.capability <= (self.newest or device.capability)

    def variant(
        self, file: str | os.PathLike[str] | None = None, name: str | None = None, **settings: Any
    ) -> "Stage":
        """This stage with other settings, such as `BM=64`, or with your own copy of its file."""
        for key in settings.keys() & {*TILE_SIDES, "STAGES", "CLUSTER", "GROUP"}:
            settings[key] = operator.index(settings[key])
            if settings[key] < 1:
                raise ValueError(f"{key} must be at least 1, not {settings[key]}")
        path = self.file if file is None else str(find_kernel(file))
        return _variant(self, path, name, tuple(settings.items()))


@lru_cache(maxsize=1024)  # the same request gives the same object, whose plans are then reused
def _variant(
    stage: Stage, file: str, name: str | None, settings: tuple[tuple[str, Any], ...]
) -> Stage:
    read_by_the_host = {"PERSISTENT", "BK_BYTES"} if stage.has_tma else set()
    known = settings_in(file) | {"SERIAL_SPLIT"} | read_by_the_host
    for key, _ in settings:
        if key in SET_BY_THE_CALL:
            raise ValueError(
                f"{key} follows from the arrays and options of a call, such as split_k"
            )
        if key not in known:
            raise ValueError(f"{Path(file).name} has no setting {key}")
    base = stage.name if file == stage.file else Path(file).name
    name = name or " ".join([base, *(f"{key}={value}" for key, value in settings)])
    if file != stage.file and stage.arguments == "params":
        # A reader's kernel may lack the loops that need a special grid, so it gets a block a tile.
        stage = replace(stage, cuts_last_wave=False, settings={"PERSISTENT": 0} | stage.settings)
    return replace(stage, name=name, file=file, settings=stage.settings | dict(settings))


class Choice(NamedTuple):
    """One way to compute a product."""

    stage: Stage
    product: Product  # perhaps the transpose of the one that was asked for
    operands: tuple[Operand, Operand]
    geometry: Geometry
    speed: float  # of this tiling on a large product, as Support.peak
    k_per_slice: int
    cut_tiles: int = 0  # of the last wave, whose ends along K go to extra blocks
    cut_depth: int = 0  # where those ends begin

    @property
    def slices(self) -> int:
        return ceil_div(self.product.k, self.k_per_slice)

    @property
    def cluster(self) -> int:
        return self.geometry.settings.get("CLUSTER", 1)

    @property
    def splits_b(self) -> bool:
        """Whether packing makes the high and low tf32 parts of B."""
        return self.product.type == "tf32x3" and self.stage.has_tma

    def with_setting(self, name: str, value: int) -> "Choice":
        """The same choice, compiled with one more macro unless the reader has set that one."""
        settings = {name: value} | self.geometry.settings
        return self._replace(geometry=self.geometry._replace(settings=settings))

    def usable_sms(self, device: Device) -> int:
        """A cluster lies within one group of SMs. Clusters of four leave about 1 SM in 11 over."""
        count = device.sm_count * 10 // 11 if self.cluster > 2 else device.sm_count
        return max(1, count // self.cluster) * self.cluster

    def persistent_blocks(self, device: Device) -> int:
        """The fewest blocks that finish in as few rounds as the whole GPU would."""
        work = self.tiles * self.slices
        room = self.usable_sms(device) * self.geometry.blocks_per_sm
        return round_up(ceil_div(work, ceil_div(work, room)), self.cluster)

    @property
    def tiles(self) -> int:
        rows, cols, _ = self.geometry.tile
        down = round_up(ceil_div(self.product.m, rows), self.cluster)
        return down * ceil_div(self.product.n, cols)
