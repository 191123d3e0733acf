"""Tensor maps: the description of an array and of a box of it, which TMA copies take."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..masks import Array

SIZE = 128
CHUNK = 16  # TMA moves, and swizzles, 16 bytes at a time
_ELEMENT_SIZES = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8}
_ELEMENT_SIZES |= {"f16": 2, "bf16": 2, "f32": 4, "tf32": 4, "f64": 8}
_MAGIC = b"tmap"
_MAX_RANK, _MAX_BOX = 5, 256
_LAYOUT = struct.Struct("<4s4sQHH5Q4Q5H")


@dataclass(frozen=True)
class TensorMap:
    """Dimensions are innermost first. Strides are in bytes, from the second dimension on."""

    address: int
    element: str
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    swizzle: int

    @property
    def element_size(self) -> int:
        return _ELEMENT_SIZES[self.element]

    def chunks(self, corner: Sequence[int]) -> tuple[Array, Array]:
        """For each 16 bytes of the box: their address, and how many lie inside the tensor."""
        size = self.element_size
        offset = corner[0] * size + np.arange(0, self.box[0] * size, CHUNK)
        inside = np.where(offset < 0, 0, np.clip(self.shape[0] * size - offset, 0, CHUNK))
        outer = zip(corner[1:], self.box[1:], self.shape[1:], self.strides, strict=True)
        for start, length, extent, stride in outer:
            index = np.arange(start, start + length)[:, None]
            offset = (index * stride + offset).reshape(-1)
            inside = (((index >= 0) & (index < extent)) * inside).reshape(-1)
        return self.address + offset, inside

    def shared_addresses(self, start: int, chunks: int) -> Array:
        """Where the chunks lie in shared memory. The swizzle depends on the address itself."""
        per_row = self.box[0] * self.element_size // CHUNK
        row_bytes = self.swizzle or per_row * CHUNK
        row, column = np.divmod(np.arange(chunks), per_row)
        address = start + row * row_bytes + column * CHUNK
        return address ^ (address >> 3 & self.swizzle - CHUNK) if self.swizzle else address


def _broken_rule(tensor: TensorMap) -> str | None:
    """The first of the driver's rules that the map breaks."""
    if tensor.element not in _ELEMENT_SIZES:
        return f"the element type must be one of {', '.join(_ELEMENT_SIZES)}"
    rank = len(tensor.shape)
    if not (1 <= rank <= _MAX_RANK and len(tensor.box) == len(tensor.strides) + 1 == rank):
        return f"it needs 1 to {_MAX_RANK} dimensions, a box side for each, and one stride fewer"
    row = tensor.box[0] * tensor.element_size
    rules = {
        "the address must be a multiple of 16": tensor.address % CHUNK == 0,
        "each side must be 1 to 2**32": all(1 <= side <= 2**32 for side in tensor.shape),
        "each stride must be a multiple of 16 bytes, below 2**40": all(
            stride % CHUNK == 0 and 0 <= stride < 2**40 for stride in tensor.strides
        ),
        "each box side must be 1 to 256": all(1 <= side <= _MAX_BOX for side in tensor.box),
        "a row of the box must be a multiple of 16 bytes": row % CHUNK == 0,
        "the swizzle must be 0, 32, 64 or 128": tensor.swizzle in (0, 32, 64, 128),
        "a row of the box must fit in the swizzle's span": row <= (tensor.swizzle or row),
    }
    return next((rule for rule, holds in rules.items() if not holds), None)


def encode_tensor_map(
    address: int,
    element: str,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
) -> bytes:
    """The simulator's `cuTensorMapEncodeTiled`: 128 opaque bytes. Outside the tensor is zero."""
    if rule := _broken_rule(TensorMap(address, element, shape, strides, box, swizzle)):
        raise ValueError(f"invalid tensor map: {rule}")
    unused = [0] * (_MAX_RANK - len(shape))
    sides = [*shape, *unused, *strides, *unused, *box, *unused]
    data = _LAYOUT.pack(_MAGIC, element.encode().ljust(4), address, len(shape), swizzle, *sides)
    return data.ljust(SIZE, b"\0")


def decode_tensor_map(data: bytes) -> TensorMap | None:
    magic, element, address, rank, swizzle, *sides = _LAYOUT.unpack_from(data)
    if magic != _MAGIC:
        return None
    shape, strides, box = sides[:rank], sides[5 : 4 + rank], sides[9 : 9 + rank]
    return TensorMap(address, element.decode().strip(), shape, strides, box, swizzle)
