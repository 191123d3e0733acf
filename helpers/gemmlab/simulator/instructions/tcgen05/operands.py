"""What the tcgen05 instructions share: pairs of blocks, addresses, and tiles in shared memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gemmlab.findings import Kind

from ...checks.convergence import converged
from ...checks.tensor_memory import Cells, tensor_memory_of
from ...machine import Machine
from ...machine.faults import Fault
from ...machine.samples import Side
from ...machine.stamps import WHOLE_WARP
from ...masks import WARP, Array, expand
from ...ops import Op, Reader
from .. import access
from ..boxes import Issuer
from ..matrix.descriptors import CHUNK, chunk_addresses, describe, doubt
from ..matrix.registers import same_in_all_lanes
from ..matrix.routes import note_route
from .layouts import SHARED_DESCRIPTOR, SWIZZLES, unpack


def take_group(op: Op) -> int:
    """How many blocks act together."""
    return int(op.need("cta_group::1", "cta_group::2")[-1])


def blocks_of(m: Machine, block: int, group: int) -> range:
    """The blocks for which a thread of this one acts."""
    memory = tensor_memory_of(m)
    if memory.group not in (0, group):
        raise invalid(
            m,
            f"a kernel's tcgen05 instructions must all have the same cta_group, but this has "
            f"{group} and an earlier one {memory.group}",
        )
    memory.group = group
    if m.launch.cluster_size % group:
        raise m.fault(
            Kind.INVALID_OPERAND,
            f"cta_group::2 needs pairs of blocks, but a cluster has {m.launch.cluster_size}. "
            "Give the kernel __cluster_dims__(2).",
        )
    return range(block - block % group, block - block % group + group)


def by_whole_warps(op: Op) -> None:
    op.ignore("sync", "aligned", "b32")
    op.gate = converged(WARP)


def warps(m: Machine, *operands: Reader) -> Iterator[tuple[int, ...]]:
    """Each running warp's block, number and stamp, and the operands that its lanes agree on."""
    values = [same_in_all_lanes(m, read(m), f"operand of {m.op.name}") for read in operands]
    where = m.clocks.warps_of(m.mask)
    columns = [expand(each, (*m.shape[:2], 1))[where][:, 0] for each in (m.warp_stamps, *values)]
    return zip(*(each.tolist() for each in (*where, *columns)), strict=True)


def cells_at(block: int, address: int, lanes: Array, columns: Array) -> Cells:
    """An address has a lane in its upper half, and a column in its lower."""
    return Cells(block, lanes + (address >> 16), columns + (address & 0xFFFF))


def invalid(m: Machine, text: str) -> Fault:
    return m.fault(Kind.INVALID_OPERAND, text)


def read_tile(
    issuer: Issuer,
    block: int,
    text: str,
    bits: int,
    shape: tuple[int, int],
    k_major: bool = True,
    element: str = "",
) -> Array:
    """The bytes that a descriptor points to in a block: so many rows of so many 16-byte chunks."""
    m, fields = issuer.m, unpack(SHARED_DESCRIPTOR, bits)
    if fields["version"] != 1 or fields["swizzle"] not in SWIZZLES:
        raise invalid(
            m,
            f"{bits:#018x} is no shared-memory descriptor for tcgen05: bits 46 to 48 must hold 1, "
            "and the swizzle in bits 61 to 63 must be 0, 1, 2, 4 or 6. Is it one for wgmma?",
        )
    if fields["absolute"]:
        raise m.op.unsupported("an absolute address for the leading dimension")
    swizzle, unit = SWIZZLES[fields["swizzle"]], 32 if fields["swizzle"] == 1 else CHUNK
    row, chunk = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    addresses = chunk_addresses(bits, swizzle or CHUNK, row, chunk, k_major, unit)
    reader = replace(describe(m, bits, swizzle), element=element)
    if (m.op, text) not in m.launch.samples.routes:
        note_route(m, "shared", addresses[None, None], reader, text)
    return _read_in_queue(issuer, block, addresses, reader).reshape(shape[0], -1)


def _read_in_queue(issuer: Issuer, block: int, addresses: Array, reader: Side) -> Array:
    m, memory = issuer.m, tensor_memory_of(issuer.m)
    try:
        read = issuer.read(issuer.shared_place(block, addresses))
        read.ended = np.full((1, 1, 1), read.time)
        access.check_read(m, read, counted=False)
    except Fault as fault:
        if fault.kind in (Kind.OUT_OF_BOUNDS, Kind.UNINITIALISED):
            fault.postscript = doubt(m, reader)
        raise
    # The read was checked as the issuer's own. From now on only a commit orders it.
    read.issuer = issuer.stamp
    memory.queue_of(issuer.stamp)
    read.who = memory.as_queue(issuer.who & -WARP | WHOLE_WARP)
    return m.shared.rows(np.dtype(np.uint8), CHUNK).take(read.place.index, axis=0)
