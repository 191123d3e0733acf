"""`cp.async`: each thread copies a few bytes from global to shared memory."""

import numpy as np

from gemmlab.findings import Kind

from ..checks.mbarriers import mbarriers_of
from ..checks.reads import Read
from ..checks.shadow import restamp, shadow_of
from ..checks.unset import memory as unset
from ..machine import Machine
from ..machine.addressing import locate_valid
from ..machine.groups import Groups
from ..machine.stamps import PENDING, with_time
from ..masks import ALL, NONE, Array, Mask, some, split
from ..memory.regions import Write
from ..ops import Op, Reader, Run, instruction
from . import access
from .mbarrier import barrier_address


class _CopyGroups(Groups):
    def __init__(self, m: Machine) -> None:
        super().__init__(m)
        self.voucher: int | None = None  # the stamp for copies that an mbarrier takes over


def _fetch(m: Machine, address: Array, width: int, sizes: Array | None) -> Array:
    """The bytes to copy: zeros after each thread's size. A size of 0 reads nothing."""
    if sizes is None or not some(m.mask & (sizes != width)):
        return access.load(m, "global", address, np.dtype(np.uint8), width)
    if some(too_many := m.mask & (sizes > width)):
        raise m.fault(
            Kind.INVALID_OPERAND,
            f"cp.async is asked to read more than the {width} bytes it copies",
            too_many,
        )
    values = np.zeros((1, 1, 1, width), np.uint8)
    readers = split(m.mask, sizes > 0)[0]
    places = [] if readers is NONE else locate_valid(m, "global", address, width, readers, sizes)
    for place in places:
        unset.check_copied(m, place)
        access.check_read(m, Read(place, m.thread_stamps, place.mask, m.note_event()))
        wanted = np.arange(width) < (sizes * place.mask)[..., None]
        values = values | place.region.rows(values.dtype, width).take(place.index, axis=0) * wanted
    return values


def _source_sizes(op: Op, width: int) -> Reader | None:
    if len(op.operands) < 4:
        return None
    text = op.operands[3]
    if text in op.function.slots and op.width(text) == 0:
        ignores_source = op.reader(text, "pred")
        return lambda m: np.where(ignores_source(m), 0, width)
    return op.reader(text, "u32")


@instruction("cp.async.ca", "cp.async.cg")
def _copy(op: Op) -> Run:
    if op.take("L2::cache_hint"):
        op.operands.pop()
    op.ignore_cache_hints()
    target, source = (op.address(text, op.space()) for text in op.operands[:2])
    width = op.integer(op.operands[2])
    sizes = _source_sizes(op, width)

    def run(m: Machine) -> None:
        values = _fetch(m, source(m), width, sizes(m) if sizes else None)
        for write in access.store(m, "shared", target(m), values):
            _write_until_waited(m, write)

    return run


def _write_until_waited(m: Machine, write: Write) -> None:
    m.clocks.judge_writes()
    restamp(write, write.stamp | PENDING)
    groups, op, calls = m.state(_CopyGroups), m.op, m.calls

    def finish(due: Mask) -> None:
        rows = slice(None) if due is ALL or due is write.place.mask else write.select(due)
        landed = with_time(write.stamp, m.launch.note_event(op, calls))
        restamp(write, np.full_like(landed, groups.voucher) if groups.voucher else landed, rows)
        shadow_of(m.shared).skip_judging(m)

    groups.add(m.mask, finish)


@instruction("cp.async.commit_group")
def _commit(op: Op) -> Run:
    return lambda m: m.state(_CopyGroups).commit(m.mask)


@instruction("cp.async.wait_group", "cp.async.wait_all")
def _wait(op: Op) -> Run:
    allowed = op.integer(op.operands[0]) if op.operands else -1

    def run(m: Machine) -> None:
        m.clocks.judge_writes()
        m.state(_CopyGroups).wait(m.mask, allowed)

    return run


@instruction("cp.async.mbarrier.arrive")
def _arrive_when_copied(op: Op) -> Run:
    counts, address = op.take("noinc"), barrier_address(op, op.operands[0])

    def run(m: Machine) -> None:
        groups = m.state(_CopyGroups)
        for users in mbarriers_of(m).users(address(m)):
            groups.voucher = mbarriers_of(m).vouch(users.barrier, m.clocks.advance())
            groups.wait(users.threads(), -1)
            groups.voucher = None
            if counts:
                mbarriers_of(m).arrive(users, users.total(ALL))

    return run
