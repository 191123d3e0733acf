"""`cp.async.bulk`: one thread has the TMA unit copy a run of bytes, or a box of a tensor."""

from collections.abc import Callable

import numpy as np

from gemmlab.findings import Kind

from ..checks.mbarriers import mbarriers_of
from ..checks.shadow import restamp, shadow_of
from ..checks.unset import memory as unset
from ..machine import Machine
from ..machine.addressing import locate
from ..machine.faults import Fault
from ..machine.groups import Groups
from ..machine.stamps import PENDING, time_of, with_time
from ..masks import ALL, Array, Mask, first_of, some
from ..memory.allocations import POISON
from ..memory.regions import Write
from ..memory.tensor_map import CHUNK
from ..ops import Op, Run, instruction
from ..ptx.types import DTYPES
from . import access
from .atomics import UPDATES, update_at
from .boxes import Box, Issuer, box_of_tensor, issuers, run_of_bytes
from .rounding import to_tf32

_BYTE = np.dtype(np.uint8)


class _BulkReads(Groups):
    """A store is done with shared memory before it is done with global memory."""

    latest: int  # the time of a store

    def __init__(self, m: Machine) -> None:
        super().__init__(m)
        m.on_exit.append(self._check_exit)

    def _check_exit(self, m: Machine) -> None:
        if some(early := self.unfinished() & ~m.running_blocks()[:, None, None]):
            text = (
                "missing wait: the block exits, and gives up its shared memory, while this store "
                "may still be reading it. Commit its group, then run cp.async.bulk.wait_group.read."
            )
            stamp = with_time(first_of(early, m.thread_stamps)[0], self.latest)
            m.report(Fault(Kind.MISSING_WAIT, text, m.launch.actor(stamp)))


class _BulkWrites(Groups):
    pass


def _fetch(issuer: Issuer, box: Box) -> Array:
    m, inside = issuer.m, np.flatnonzero(box.sizes)
    values = np.zeros((len(box.sizes), CHUNK), np.uint8)
    if len(inside):
        addresses, sizes = box.addresses[None, None, inside], box.sizes[None, None, inside]
        (place,) = locate(m, "global", addresses, CHUNK, ALL, sizes)
        unset.check_copied(m, place)
        access.check_read(m, issuer.read(place))
        values[inside] = place.region.rows(_BYTE, CHUNK).take(place.index[0, 0], axis=0)
        if some(sizes < CHUNK):
            values *= np.arange(CHUNK) < box.sizes[:, None]
    if box.tensor and box.tensor.fills_with_nan:
        values[np.arange(CHUNK) >= box.sizes[:, None]] = POISON
    if box.element == "tf32":
        return to_tf32(values.view(np.uint32), "rn")
    return values


def _load(op: Op, describe: Callable[[Issuer], Box]) -> Run:
    op.need("mbarrier::complete_tx::bytes")
    target, barrier = op.address(op.operands[0], "shared"), op.address(op.operands[2], "shared")
    multicast = op.reader(op.operands[3], "b16") if op.take("multicast::cluster") else None
    # In a pair, both blocks' copies may count on one block's mbarrier.
    group = 2 if op.take("cta_group::1", "cta_group::2") == "cta_group::2" else 1

    def run(m: Machine) -> None:
        deliveries = []
        for issuer in issuers(m):
            box = describe(issuer)
            values = _fetch(issuer, box)[None, None]
            block, start = issuer.block_and_offset(target)
            barrier_block, offset = issuer.block_and_offset(barrier)
            if multicast:
                blocks = issuer.blocks_in(multicast)
            elif barrier_block // group == block // group:
                blocks = [block]
            else:
                raise m.fault(
                    Kind.INVALID_OPERAND,
                    "a copy's mbarrier must be in the block that receives the data",
                )
            addresses = box.shared_addresses(m, start)
            for block in blocks:
                signalled = block - block % group + barrier_block % group
                signal = mbarriers_of(m).find(signalled, offset, issuer.who)
                place = issuer.shared_place(block, addresses)
                write = access.store_at(m, place, issuer.who, values, counted=False)
                deliveries.append((write, signal, values.nbytes, box.tensor, start))
        # The writes were checked as the issuers' own. From now on only the mbarrier orders them.
        for write, signal, nbytes, tensor, start in deliveries:
            stamp = mbarriers_of(m).vouch(signal, m.clocks.advance())
            restamp(write, np.full_like(write.stamp, stamp))
            if tensor:
                m.launch.samples.note_box(time_of(stamp), tensor.swizzle, start, tensor.element)
            mbarriers_of(m).deliver(signal, nbytes)
        shadow_of(m.shared).skip_judging(m)

    return run


def _store(op: Op, describe: Callable[[Issuer], Box]) -> Run:
    op.need("bulk_group")
    source = op.address(op.operands[1], "shared")
    update, kind = op.take(*UPDATES), op.take(*DTYPES)
    op.ignore("noftz")

    def run(m: Machine) -> None:
        for issuer in issuers(m):
            box = describe(issuer)
            block, start = issuer.block_and_offset(source)
            # As on an H100, a chunk that lies partly inside the tensor is stored whole.
            inside = box.sizes > 0
            if not some(inside):
                continue
            read = issuer.read(issuer.shared_place(block, box.shared_addresses(m, start)[inside]))
            access.hold_open(m, read, m.state(_BulkReads), issuer.pick)
            m.state(_BulkReads).latest = read.time
            access.check_read(m, read, counted=False)
            data = m.shared.rows(_BYTE, CHUNK).take(read.place.index, axis=0)
            (place,) = locate(m, "global", box.addresses[None, None, inside], CHUNK, ALL)
            if update:
                dtype = DTYPES[kind or box.element.replace("tf32", "f32")]
                update_at(m, place, issuer.who, UPDATES[update], [data.view(dtype)])
            else:
                _write_until_waited(issuer, access.store_at(m, place, issuer.who, data))

    return run


def _write_until_waited(issuer: Issuer, write: Write) -> None:
    m, op, calls = issuer.m, issuer.m.op, issuer.m.calls
    m.clocks.judge_writes()
    restamp(write, write.stamp | PENDING)

    def finish(due: Mask) -> None:
        if issuer.pick(due):
            restamp(write, with_time(write.stamp, m.launch.note_event(op, calls)))
            shadow_of(write.place.region).skip_judging(m)

    m.state(_BulkWrites).add(m.mask, finish)


@instruction("cp.async.bulk", "cp.reduce.async.bulk")
def _copy(op: Op) -> Run:
    if op.take("L2::cache_hint"):
        op.operands.pop()
    describe = box_of_tensor if op.take("tensor") else run_of_bytes
    spaces = op.space(), op.space()
    if spaces == ("shared", "global"):
        return _load(op, describe(op, op.operands[1]))
    if spaces == ("global", "shared"):
        return _store(op, describe(op, op.operands[0]))
    raise op.unsupported("a copy from shared to shared memory")


@instruction("cp.async.bulk.commit_group")
def _commit(op: Op) -> Run:
    def run(m: Machine) -> None:
        m.state(_BulkReads).commit(m.mask)
        m.state(_BulkWrites).commit(m.mask)

    return run


@instruction("cp.async.bulk.wait_group")
def _wait(op: Op) -> Run:
    only_reads, allowed = op.take("read"), op.integer(op.operands[0])

    def run(m: Machine) -> None:
        m.clocks.judge_writes()
        m.state(_BulkReads).wait(m.mask, allowed)
        if not only_reads:
            m.state(_BulkWrites).wait(m.mask, allowed)

    return run
