"""A warp moves a tile between memory and a fragment: `wmma.load` and `wmma.store`."""

import numpy as np

from gemmlab.findings import Kind

from ...checks.convergence import converged
from ...machine import Machine
from ...machine.samples import Side
from ...machine.spaces import require_space
from ...masks import WARP
from ...ops import Op, Run, instruction
from .. import access
from .arithmetic import DTYPES
from .modifiers import layout_of, take_shape, take_types
from .registers import matrix_reader, matrix_writer, same_in_all_lanes
from .routes import note_route

POINTER_ALIGNMENT = 32
STRIDE_ALIGNMENT = 16

# An accumulator's layout depends on the shape alone, so any factor type of that shape will do.
_FACTOR_OF_SHAPE = {"m16n16k8": "tf32", "m8n8k4": "f64"}


class _Tile:
    """A tile as it lies in memory: a column-major one is treated as its transpose.

    It is moved in chunks of up to 16 bytes, in the order in which the hardware takes them: down
    one narrow strip, then down the next. That order decides which bank conflicts are counted.
    """

    def __init__(self, op: Op, pointer: str) -> None:
        operand = (op.take("a", "b", "c", "d") or "").upper()
        shape, types = take_shape(op), take_types(op)
        if not types:
            raise op.unsupported("only f16, bf16, tf32, f64, s8 and u8 fragments are modelled")
        factor = types[0] if operand in "AB" else _FACTOR_OF_SHAPE.get(shape, "f16")
        layout = layout_of(op, f"wmma.{shape}.{factor}", operand)
        self.layout = layout.transposed() if op.take("row", "col") == "col" else layout
        self.dtype = DTYPES[types[0]]
        self.space = op.space()
        op.ignore("sync", "aligned")
        op.gate = converged(WARP)

        height, width = self.layout.shape
        self._row_bytes = width * self.dtype.itemsize
        self._pointer = op.address(pointer, self.space)
        self._stride = op.reader(op.operands[2] if len(op.operands) > 2 else str(width), "s32")

        chunk_bytes = min(16, self._row_bytes)
        self.chunk = chunk_bytes // self.dtype.itemsize
        strip = 2 if types[0] in ("f32", "s32", "f64") else 1
        strips = np.arange(height * width // self.chunk).reshape(height, -1, strip)
        self._order = strips.transpose(1, 0, 2).ravel()
        self._rows, chunks = np.divmod(self._order, width // self.chunk)
        self._offsets = chunks * chunk_bytes

    def addresses(self, m: Machine) -> np.ndarray:
        pointer = same_in_all_lanes(m, self._pointer(m), "pointer to a WMMA tile")
        stride = same_in_all_lanes(m, self._stride(m), "stride of a WMMA tile")
        if self.space == "generic":
            require_space(m, pointer, "shared", "global")
        stride_bytes = stride.astype(np.int64) * self.dtype.itemsize
        self._require_multiple(m, pointer, POINTER_ALIGNMENT, "address")
        self._require_multiple(m, stride_bytes, STRIDE_ALIGNMENT, "stride (ldm)")
        return pointer + stride_bytes * self._rows + self._offsets

    def from_chunks(self, chunks: np.ndarray) -> np.ndarray:
        return chunks.take(self._order.argsort(), axis=2)

    def to_chunks(self, tiles: np.ndarray) -> np.ndarray:
        return tiles.reshape(*tiles.shape[:2], -1, self.chunk).take(self._order, axis=2)

    def _require_multiple(self, m: Machine, values: np.ndarray, multiple: int, what: str) -> None:
        multiple = min(multiple, self._row_bytes)  # narrow tiles may lie side by side
        wrong = (values % multiple != 0) & m.mask
        if wrong.any():
            raise m.fault(
                Kind.MISALIGNED,
                f"misaligned WMMA tile: its {what} must be a multiple of {multiple} bytes",
                wrong,
            )


@instruction("wmma.load")
def load_fragment(op: Op) -> Run:
    tile = _Tile(op, pointer=op.operands[1])
    write = matrix_writer(op, op.operands[0], tile.layout, tile.dtype)

    def deal(m: Machine, chunks: np.ndarray) -> None:
        write(m, tile.from_chunks(chunks))

    def run(m: Machine) -> None:
        addresses = tile.addresses(m)
        if (op, "") not in m.launch.samples.routes:
            note_route(m, tile.space, addresses, Side(op))
        access.load(m, tile.space, addresses, tile.dtype, tile.chunk, by="warp", into=deal)

    return run


@instruction("wmma.store")
def store_fragment(op: Op) -> Run:
    tile = _Tile(op, pointer=op.operands[0])
    read = matrix_reader(op, op.operands[1], tile.layout, tile.dtype)

    def run(m: Machine) -> None:
        access.store(m, tile.space, tile.addresses(m), tile.to_chunks(read(m)), by="warp")

    return run
