"""`wgmma` operands in shared memory, and the 64-bit descriptors that say where they lie."""

import numpy as np

from gemmlab.findings import Kind

from ...machine import Machine
from ...machine.faults import Fault
from ...machine.groups import Groups
from ...machine.samples import Side
from ...ops import Op
from .. import access
from .registers import of_running_warps, same_in_all_lanes
from .routes import first_warp, note_route

CHUNK = 16  # bytes; a swizzle moves whole chunks
WARPS = 4
_ROW_BYTES_OF_MODE = np.array([CHUNK, 128, 64, 32])  # no swizzle, then the three swizzles


class SharedOperand:
    """A or the transpose of B: `extent` rows (M or N of them), each 32 bytes long along K."""

    def __init__(self, op: Op, text: str, extent: int, dtype: np.dtype, k_major: bool) -> None:
        self._descriptor = op.reader(text, "s64")
        self._text = text
        self._extent = extent
        self._dtype = dtype
        self._k_major = k_major

    def read(self, m: Machine, until: Groups) -> np.ndarray:
        """One (extent, K) matrix for each running warpgroup. Its warps fetch a quarter each."""
        descriptor = same_in_all_lanes(m, self._descriptor(m), "wgmma descriptor")
        by_warpgroup = of_running_warps(m, descriptor).reshape(-1, WARPS)
        if (by_warpgroup != by_warpgroup[:, :1]).any():
            raise m.fault(
                Kind.INVALID_OPERAND,
                "the warps of a warpgroup must all give the same wgmma descriptor",
            )

        quarters = np.arange(2 * self._extent).reshape(1, WARPS, -1)
        addresses = self._addresses(descriptor, quarters[:, np.arange(m.shape[1]) % WARPS])
        count = CHUNK // self._dtype.itemsize
        if (m.op, self._text) not in m.launch.samples.routes:
            note_route(m, "shared", addresses, _as_reader(m, descriptor), self._text)
        try:
            chunks = access.load(
                m,
                "shared",
                addresses,
                self._dtype,
                count,
                by="warpgroup",
                counted=False,
                until=until,
            )
        except Fault as fault:
            if fault.kind in (Kind.OUT_OF_BOUNDS, Kind.UNINITIALISED):
                fault.postscript = doubt(m, _as_reader(m, descriptor))
            raise
        chunks = of_running_warps(m, chunks)
        if self._k_major:
            return chunks.reshape(-1, self._extent, 2 * count)
        return chunks.reshape(-1, 2 * count, self._extent).transpose(0, 2, 1)

    def _addresses(self, descriptor: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        row, chunk = np.divmod(chunks, 2 if self._k_major else self._extent // 8)
        row_bytes = _ROW_BYTES_OF_MODE[descriptor >> 62 & 3]
        return chunk_addresses(descriptor, row_bytes, row, chunk, self._k_major)


def chunk_addresses(
    descriptor: np.ndarray | int,
    row_bytes: np.ndarray | int,
    row: np.ndarray,
    chunk: np.ndarray,
    k_major: bool,
    unit: int = CHUNK,
) -> np.ndarray:
    """Memory holds atoms of 8 rows, each row as wide as the swizzle, or of 4 if it moves pairs."""
    start, leading, stride = ((descriptor >> bit & 0x3FFF) * CHUNK for bit in (0, 16, 32))
    base_offset = descriptor >> 49 & 7
    row_chunks, rows = row_bytes // CHUNK, 128 // unit

    down, across = stride, leading
    if not k_major:  # without a swizzle, the two offsets trade places
        plain = row_chunks == 1
        down, across = np.where(plain, leading, stride), np.where(plain, stride, leading)
    address = start + row // rows * down + chunk // row_chunks * across
    address = address + row % rows * row_bytes + chunk % row_chunks * CHUNK
    return address ^ (address // 128 - base_offset) % (row_bytes // unit) * unit


def _as_reader(m: Machine, descriptors: np.ndarray) -> Side:
    descriptor = first_warp(m, descriptors)[1]
    mode = descriptor >> 62 & 3
    return describe(m, descriptor, int(_ROW_BYTES_OF_MODE[mode]) if mode else 0)


def describe(m: Machine, descriptor: int, swizzle: int) -> Side:
    start, leading, stride = ((descriptor >> bit & 0x3FFF) * CHUNK for bit in (0, 16, 32))
    text = (
        f"start address {start}, leading byte offset {leading}, stride byte offset {stride}, "
        + (f"{swizzle}-byte swizzle" if swizzle else "no swizzle")
    )
    return Side(m.op, swizzle, start - 128 * (descriptor >> 49 & 7), text)


def doubt(m: Machine, reader: Side) -> str:
    arrays = ", ".join(f"{name} at {at}" for at, end, name in m.shared.variables if at < end)
    return (
        f"The descriptor says: {reader.descriptor}. Its fields count 16 bytes at a time, and the "
        f"address is one in shared memory, from __cvta_generic_to_shared. The block has {arrays}."
    )
