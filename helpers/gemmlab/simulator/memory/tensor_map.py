"""Tensor maps: the description of an array and of a box of it, which TMA copies take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..masks import Array

SIZE = 128
CHUNK = 16  # TMA moves, and swizzles, 16 bytes at a time
_ELEMENT_SIZES = {"u8": 1, "u16": 2, "u32": 4, "s32": 4, "u64": 8, "s64": 8}
_ELEMENT_SIZES |= {"f16": 2, "bf16": 2, "f32": 4, "tf32": 4, "f64": 8}
_MAX_RANK, _MAX_BOX, _MAX_BOX_BYTES = 5, 256, 1 << 18
# The numbers by which `tensormap.replace` knows element types and swizzles.
_ELEMENTS = "u8 u16 u32 s32 u64 s64 f16 f32 f32 f64 bf16 tf32 tf32".split()  # noqa: SIM905
_SWIZZLES = [0, 32, 64, 128]
# The real layout is secret. As there, zeros are a fit start for a map that a kernel builds.
LAYOUT = np.dtype(
    [
        ("global_address", "u8"),
        ("global_stride", "u8", _MAX_RANK - 1),
        *((name, "u4", _MAX_RANK) for name in ("global_dim", "box_dim", "element_stride")),
        *((name, "u4") for name in ("rank", "elemtype", "swizzle_mode", "fill_mode")),
        *((name, "u4") for name in ("interleave_layout", "swizzle_atomicity", "spare")),
    ]
)


@dataclass(frozen=True)
class TensorMap:
    """Dimensions are innermost first. Strides are in bytes, from the second dimension on."""

    address: int
    element: str
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    swizzle: int
    fills_with_nan: bool = False
    is_dense: bool = True  # with no interleave, and no stride between a box's elements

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


def broken_rule(tensor: TensorMap) -> str | None:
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
        "the swizzle must be 0, 32, 64 or 128": tensor.swizzle in _SWIZZLES,
        "a row of the box must fit in the swizzle's span": row <= (tensor.swizzle or row),
        "the box must fit in shared memory": math.prod(tensor.box[1:]) * row <= _MAX_BOX_BYTES,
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
    if rule := broken_rule(TensorMap(address, element, shape, strides, box, swizzle)):
        raise ValueError(f"invalid tensor map: {rule}")
    fields, rank = np.zeros((), LAYOUT), len(shape)
    fields["global_address"], fields["rank"] = address, rank - 1
    fields["elemtype"], fields["swizzle_mode"] = _ELEMENTS.index(element), _SWIZZLES.index(swizzle)
    fields["global_dim"][:rank] = [min(side, 2**32 - 1) for side in shape]
    fields["global_stride"][: rank - 1], fields["box_dim"][:rank] = strides, box
    return fields.tobytes()


def read_fields(data: bytes) -> TensorMap:
    """What any 128 bytes say, whether or not it keeps the rules."""
    fields = np.frombuffer(data, LAYOUT, 1)[0]
    rank, element, swizzle = (int(fields[name]) for name in ("rank", "elemtype", "swizzle_mode"))
    return TensorMap(
        int(fields["global_address"]),
        _ELEMENTS[element] if element < len(_ELEMENTS) else "",
        fields["global_dim"][: rank + 1].tolist() if rank < _MAX_RANK else [],
        fields["global_stride"][:rank].tolist(),
        fields["box_dim"][: rank + 1].tolist(),
        _SWIZZLES[swizzle] if swizzle < len(_SWIZZLES) else -1,
        bool(fields["fill_mode"]),
        not fields["interleave_layout"] and fields["element_stride"][: rank + 1].max() <= 1,
    )


@lru_cache(maxsize=256)
def decode_tensor_map(data: bytes) -> TensorMap | None:
    tensor = read_fields(data)
    return None if broken_rule(tensor) else tensor
