"""The words for what the shadow finds."""

import numpy as np

from gemmlab.errors import KernelError
from gemmlab.findings import Kind

from ..machine import Machine
from ..machine.stamps import (
    BY_BARRIER,
    NEVER,
    PENDING,
    UNWRITTEN,
    WHOLE_WARP,
    block_of,
    slot_of,
    time_of,
    warp_of,
    with_time,
)
from ..masks import Array, Mask, first_of, some
from ..memory.regions import Place
from .divergence import skipped_barrier
from .mbarriers import mbarriers_of
from .reads import Read


def _pick(unsafe: Mask, index: Array, earlier: Array, later: Array) -> list[int]:
    """One clash to report: between warps if there is any, as its remedy mends the others too."""
    apart = unsafe & (slot_of(earlier) != slot_of(later))
    return first_of(apart if some(apart) else unsafe, index[..., None], earlier, later)


def _is_ordered_by_warp(m: Machine, earlier: int, later: int) -> bool:
    """Whether the accesses would be in order if each warp's lanes acted as one."""
    stamps = (np.full(1, each | WHOLE_WARP) for each in (earlier, later))
    return warp_of(earlier) != warp_of(later) and m.clocks.ordered(*stamps).item()


def _remedy(m: Machine, one: int, other: int) -> str:
    blocks = block_of(one), block_of(other)
    if time_of(one) != time_of(other) and _is_ordered_by_warp(m, one, other):
        return (
            "A lane that signals or waits alone does not speak for the rest of its warp: "
            "is a __syncwarp() missing before the signal, or after the wait?"
        )
    if time_of(one) == time_of(other):
        return "Give each thread an element of its own, or use atomics."
    if blocks[0] // m.launch.cluster_size != blocks[1] // m.launch.cluster_size:
        return "Nothing orders the two blocks: use atomics, or a flag with fences, or two launches."
    if blocks[0] != blocks[1]:
        return "No cluster barrier or mbarrier orders the two blocks."
    if ".volatile" in m.launch.op_at(one).opcode + m.launch.op_at(other).opcode:
        return "`volatile` orders nothing: is a __syncthreads() or a __syncwarp() missing?"
    if slot_of(one) == slot_of(other) and (one | other) & WHOLE_WARP:
        return "No barrier lies between them: a matrix load or store needs __syncwarp() too."
    if slot_of(one) == slot_of(other):
        return "No barrier lies between them: even lanes of one warp need __syncwarp()."
    return "No barrier lies between them: is a __syncthreads() or an mbarrier wait missing?"


def race(m: Machine, place: Place, row: int, verbs: tuple[str, str], *stamps: int) -> str:
    """Describe the later of two accesses, then the earlier."""
    later, earlier = stamps
    return (
        f"race on {place.region.space} memory: this thread {verbs[0]} {place.describe(row)}, "
        f"which {m.launch.name_thread(earlier)} {verbs[1]} at {m.launch.op_at(earlier).where}. "
        + _remedy(m, earlier, later)
    )


def after_write(
    m: Machine, place: Place, index: Array, unsafe: Mask, stamps: Array, who: Array, verb: str
) -> KernelError:
    """The running instruction touches bytes whose last write is not known to be over."""
    row, stamp, thread = _pick(unsafe, index, stamps, who)
    if cause := skipped_barrier(m, thread, m.op):
        return cause
    target = place.describe(row)
    if stamp == UNWRITTEN:
        kind = Kind.UNINITIALISED
        text = f"uninitialised shared memory: this thread reads {target} before anything writes it."
        if hint := mbarriers_of(m).explain_unwritten(thread):
            text += hint
        elif m.has_exits(thread):
            text += " Some threads of the block have returned already: was it theirs to write?"
    elif stamp & PENDING:
        kind, copy = Kind.MISSING_WAIT, m.launch.op_at(stamp)
        text = (
            f"missing wait: this thread {verb} {target} while the asynchronous copy at "
            f"{copy.where} may still be writing it. Commit the copy's group and wait for it first."
        )
    elif stamp & BY_BARRIER:
        access = f"this thread {verb} {target}"
        kind, text = mbarriers_of(m).explain_early_access(stamp, thread, access)
    else:
        kind, text = Kind.RACE, race(m, place, row, (verb, "writes"), thread, stamp)
    return m.fault_of(kind, thread, text)


def after_read(m: Machine, read: Read, unsafe: Mask, reads: Array, writes: Array) -> KernelError:
    """A write has changed bytes whose read is not known to be over."""
    row, reader, writer = _pick(unsafe, read.place.index, reads, writes)
    if cause := skipped_barrier(m, writer, m.launch.op_at(writer)):
        return cause
    reading = m.launch.history[read.time]
    if time_of(reader) == NEVER:
        kind = Kind.MISSING_WAIT
        text = (
            f"missing wait: this thread writes {read.place.describe(row)} while the asynchronous "
            f"{reading.name} at {reading.where} may still be reading it. Wait for its group first."
        )
    else:
        reader = with_time(reader, read.time)
        kind, text = Kind.RACE, race(m, read.place, row, ("writes", "reads"), writer, reader)
        text += mbarriers_of(m).doubt(reader) or mbarriers_of(m).doubt(writer)
    return m.fault_of(kind, writer, text, m.launch.op_at(writer))


def check_proxy_fence(m: Machine, place: Place, stamps: Array) -> None:
    """TMA and wgmma see ordinary stores to shared memory only after a proxy fence."""
    ordinary = stamps < BY_BARRIER
    if not some(ordinary):
        return
    fenced = m.clocks.proxy_fenced.take(block_of(stamps) - m.first_block, mode="clip")
    unfenced = ordinary & (time_of(stamps) > fenced) & place.mask[..., None]
    if not some(unfenced):
        return
    row, stamp = first_of(unfenced, place.index[..., None], stamps)
    store = m.launch.op_at(stamp)
    if not store.name.startswith("cp."):
        raise m.fault(
            Kind.MISSING_FENCE,
            f"missing proxy fence: {m.op.name} reads {place.describe(row)}, which an ordinary "
            f"store wrote at {store.where}. Put fence.proxy.async between it and the barrier.",
            unfenced.any((2, 3))[..., None],
        )
