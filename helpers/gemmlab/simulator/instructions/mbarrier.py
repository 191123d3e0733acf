"""The `mbarrier` instructions."""

import numpy as np

from gemmlab.findings import Kind

from ..checks.mbarriers import MBarrier, mbarriers_of
from ..machine import Machine
from ..machine.addressing import locate
from ..machine.spaces import to_shared
from ..masks import ALL, NONE, Array, expand, first_of, simplify, split
from ..memory.allocations import RANK_SHIFT
from ..ops import Op, Reader, Run, instruction

_MAX_COUNT = (1 << 20) - 1


def barrier_address(op: Op, text: str) -> Reader:
    """A reader of an mbarrier's address in shared memory."""
    op.ignore("b64", "release", "acquire", "relaxed", "cta", "cluster")
    space = op.space()
    address = op.address(text, space)
    return address if space == "shared" else lambda m: to_shared(address(m))


@instruction("mbarrier.init")
def _initialise(op: Op) -> Run:
    address, count = barrier_address(op, op.operands[0]), op.reader(op.operands[1], "u32")

    def run(m: Machine) -> None:
        locate(m, "shared", address(m), 8, m.mask)
        active = expand(m.mask, m.shape)
        columns = (m.blocks, address(m) % (1 << RANK_SHIFT), count(m), m.thread_stamps)
        rows = zip(*(expand(each, m.shape)[active].tolist() for each in columns), strict=True)
        for block, offset, arrivals, who in rows:
            if not 1 <= arrivals <= _MAX_COUNT:
                raise m.fault_of(
                    Kind.INVALID_OPERAND,
                    who,
                    f"an mbarrier counts 1 to {_MAX_COUNT}, not {arrivals}",
                )
            mbarriers_of(m).initialise(block, offset, arrivals, who)

    return run


@instruction("mbarrier.inval")
def _invalidate(op: Op) -> Run:
    address = barrier_address(op, op.operands[0])
    return lambda m: mbarriers_of(m).invalidate(address(m))


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx")
def _count_bytes(op: Op) -> Run:
    address, nbytes = barrier_address(op, op.operands[0]), op.reader(op.operands[1], "u32")

    def run(m: Machine) -> None:
        count = mbarriers_of(m).expect if op.name.endswith("expect_tx") else mbarriers_of(m).deliver
        for users in mbarriers_of(m).users(address(m), nbytes(m)):
            count(users.barrier, users.total(nbytes(m)))

    return run


@instruction("mbarrier.arrive", "mbarrier.arrive_drop")
def _arrive(op: Op) -> Run:
    """Its result, which a wait may take in place of a parity, is the phase's number."""
    expects = op.take("expect_tx")
    op.ignore("noComplete")
    write, address = op.writer(op.operands[0], "b64"), barrier_address(op, op.operands[1])
    operand = op.reader(op.operands[2] if len(op.operands) > 2 else "1", "u32")

    def run(m: Machine) -> None:
        amount = operand(m)
        phases = np.zeros(m.shape, np.uint64)
        for users in mbarriers_of(m).users(address(m), amount):
            lanes = users.index if users.weight == 1 else users.index[:2]
            phases[lanes] = users.barrier.phase.number
            if expects:
                mbarriers_of(m).expect(users.barrier, users.total(amount))
            count = users.total(ALL if expects else amount)
            if op.name.endswith("drop"):
                users.barrier.leaving += count
            mbarriers_of(m).arrive(users, count)
        write(m, phases)

    return run


@instruction("mbarrier.try_wait", "mbarrier.test_wait")
def _wait(op: Op) -> Run:
    operand = op.reader(op.operands[2], "u32" if op.take("parity") else "b64")
    write, address = op.writer(op.operands[0], "pred"), barrier_address(op, op.operands[1])

    def run(m: Machine) -> None:
        parity = operand(m) & 1
        complete: Array = NONE
        open_barriers: list[MBarrier] = []
        for users in mbarriers_of(m).users(address(m), parity):
            passed = users.pick(parity) != users.barrier.phase.number % 2
            if complete is NONE:
                complete = np.zeros(users.shape, bool)
            complete[users.index] = passed
            if passed.any():
                mbarriers_of(m).observe(users.barrier, users.threads(passed))
            if not passed.all():
                open_barriers.append(users.barrier)
        write(m, simplify(complete))
        if open_barriers:
            waiting = split(m.mask, complete)[1]
            m.control.wait_in_vain(
                waiting, lambda: open_barriers[0].explain_wait(*first_of(waiting, parity))
            )

    return run
