"""One way to compute a product with some stage: its operands' forms, a tiling and a split of K."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gemmlab.runtime import REGISTERS_PER_SM, Device, Module

from .product import Product, View, ceil_div, round_up

Settings = dict[str, Any]  # the macros that a kernel is compiled with
LEAST_END = 6  # steps along K that are worth cutting off a tile


class Operand(NamedTuple):
    """A or B as a kernel will read it. Each row of `view` is a run of neighbours in memory."""

    view: View
    k_major: bool
    packed: bool  # whether it has to be copied to get that form
    split: bool = False  # into high and low tf32 parts, on the way


Operands = tuple[Operand, Operand]


class Layout(NamedTuple):
    """What a kernel asks of an operand."""

    k_major: tuple[bool, ...] = (True, False)  # the orders that it can read
    fits: Callable[[View], bool] = lambda view: view.rows_aligned(1)
    split: bool = False

    def operand(self, matrix: View) -> Operand:
        """The cheapest form for a matrix with K along its rows: A, or the transpose of B."""
        forms = [(matrix if k_major else matrix.T, k_major) for k_major in self.k_major]
        # Prefer long rows, and then the order that the elements already have.
        forms.sort(key=lambda form: (form[0].cols == 1, abs(form[0].col_stride)))
        for view, k_major in forms:
            if self.fits(view) and not self.split:
                return Operand(view, k_major, packed=False)
        return Operand(*forms[0], packed=True, split=self.split)


class Task(NamedTuple):
    """What a kernel is configured for."""

    product: Product
    operands: Operands
    device: Device


class Configuration(NamedTuple):
    """A kernel's settings, with what the planner must know of it before it is compiled."""

    settings: Settings
    tile: tuple[int, int, int]  # of D and along K, for one block
    warps: int = 8
    blocks_per_sm: int = 1
    cluster: int = 1  # blocks with neighbouring tiles, which share their loads
    cluster_n: int = 1  # of those, side by side
    cluster_k: int = 1  # slices of K that the cluster spans too


class Choice(NamedTuple):
    product: Product  # perhaps the transpose of the one that was asked for
    operands: Operands
    configuration: Configuration
    k_per_slice: int
    cut_tiles: int = 0  # Stream-K: of the last wave, whose ends along K go to extra blocks
    cut_depth: int = 0  # where those ends begin
    module: Module | None = None  # once it has been compiled

    @property
    def slices(self) -> int:
        return ceil_div(self.product.k, self.k_per_slice)

    @property
    def tiles(self) -> int:
        """Of the whole batch. Groups of rows are taken to be even, but to end within a tile."""
        product, (rows, across) = self.product, self._patches()
        if product.grouped != "m":
            together = self.configuration.settings.get("PRODUCTS", 1)  # that one block takes
            return ceil_div(product.m, rows) * ceil_div(product.batches, together) * across
        groups = min(product.batches, product.m)
        return max(groups, ceil_div(product.m, rows) + groups // 2) * across

    @property
    def most_tiles(self) -> int:
        """Whatever the groups' sizes are, with the spare ones of scheduler/groups.cuh."""
        product, (rows, across) = self.product, self._patches()
        if product.grouped != "m":
            return self.tiles
        return (product.m // rows + product.batches + 1) * across

    def _patches(self) -> tuple[int, int]:
        """The height of a cluster's patch of tiles, and the tiles in a row of patches."""
        _, (rows, cols, _), _, _, cluster, wide, _ = self.configuration
        return rows * cluster // wide, ceil_div(self.product.n, cols * wide) * cluster

    def with_settings(self, **settings: int) -> "Choice":
        changed = self.configuration._replace(settings=self.configuration.settings | settings)
        return self._replace(configuration=changed)

    def usable_sms(self, device: Device) -> int:
        return usable_sms(device, self.configuration.cluster * self.configuration.cluster_k)

    def with_stream_k(self, device: Device, steps_to_start: int) -> "Choice | None":
        """Give the SMs that the last wave leaves idle a share of its tiles, if that could pay."""
        room, depth = self.usable_sms(device), self.configuration.tile[2]
        (waves, last), steps = divmod(self.tiles, room), self.k_per_slice // depth
        # Each idle SM takes several short ends in the time that the others take for the rest.
        end = steps // (ceil_div(last, room - last) + 1) - steps_to_start
        if not (waves and last and end >= LEAST_END):
            return None
        cut = self._replace(cut_tiles=last, cut_depth=(steps - end) * depth)
        return cut.with_settings(STREAM_K=1)

    def persistent_blocks(self, device: Device) -> int:
        """The fewest blocks that finish in as few waves as the whole GPU would."""
        work = self.tiles * max(1, self.slices)
        room = self.usable_sms(device) * self.configuration.blocks_per_sm
        if self.product.grouped == "m":
            return min(room, self.most_tiles)
        if self.cut_tiles:
            return room
        return round_up(ceil_div(work, ceil_div(work, room)), self.configuration.cluster)


def usable_sms(device: Device, cluster: int) -> int:
    """A cluster lies within one GPC, so those of more than two blocks leave some SMs over."""
    count = device.sm_count * {1: 132, 2: 132, 3: 111}.get(cluster, 120) // 132  # as on an H100
    return max(1, count // cluster) * cluster


def load_widths(
    operands: Operands, widest: int, per_word: int = 1, takes_padding: bool = False
) -> Settings:
    """Loads are `widest` words wide where an operand's rows allow it, and one word otherwise."""

    def width(operand: Operand) -> int:
        if operand.packed:
            return widest if takes_padding or operand.view.cols % widest == 0 else 1
        nbytes = widest * per_word * operand.view.dtype.itemsize
        return widest if operand.view.rows_are_vectors(nbytes) else 1

    return {"A_VECTOR": width(operands[0]), "B_VECTOR": width(operands[1])}


def shared_budget(device: Device, blocks: int) -> int:
    """The shared memory that each may fill, if this many blocks are to fit on an SM."""
    reserved = 1024 if device.capability >= 80 else 0  # by the driver
    return min(device.shared_per_block, device.shared_per_sm // blocks - reserved)


def resident_blocks(
    given: Settings, device: Device, registers: int, nbytes: int
) -> tuple[int, int]:
    """A block's warps, and how many blocks to aim for on an SM, from rough needs of each."""
    warps = ceil_div(given["BM"], given["WM"]) * ceil_div(given["BN"], given["WN"])
    blocks = min(REGISTERS_PER_SM // (32 * warps * registers), 16)
    while blocks > 1 and shared_budget(device, blocks) < nbytes:
        blocks -= 1
    return warps, given.get("BLOCKS_PER_SM", max(1, blocks))
