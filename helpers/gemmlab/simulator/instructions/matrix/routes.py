"""Notes who wrote the tile that a matrix instruction first reads from shared memory."""

from ...checks.shadow import shadow_of
from ...machine import Machine
from ...machine.samples import Route, Side
from ...machine.stamps import UNWRITTEN, time_of
from ...masks import Array
from ...memory.allocations import SHARED_WINDOW, WINDOW_BITS


def first_warp(m: Machine, values: Array) -> tuple[int, int]:
    """The block of the first running warp, and its first value."""
    block, warp = divmod(int(m.mask[:, :, 0].argmax()), m.mask.shape[1])
    return block, int(values[block % len(values), warp % values.shape[1], 0])


def note_route(m: Machine, space: str, addresses: Array, reader: Side, operand: str = "") -> None:
    block, address = first_warp(m, addresses)
    if space == "generic" and address >> WINDOW_BITS == SHARED_WINDOW:
        space, address = "shared", address - (SHARED_WINDOW << WINDOW_BITS)
    shadow, samples, writer = shadow_of(m.shared), m.launch.samples, None
    if space == "shared" and shadow.stamps is not None and 0 <= address < m.shared.stride:
        stamp = int(shadow.stamps[(block * m.shared.stride + address) // shadow.cell])
        if stamp != UNWRITTEN:
            writer = samples.writer(m.launch.op_at(stamp), time_of(stamp))
    samples.routes[m.op, operand] = Route(writer, reader)
