"""Finds a `__syncthreads()` that only a part of its block reaches."""

from collections.abc import Callable, Iterator

from gemmlab.findings import Kind

from ..machine import Machine
from ..machine.faults import Actor, Fault
from ..machine.stamps import block_of
from ..masks import NONE, Mask, first_of, some
from ..ops import op_at
from ..ptx.flow import reachable_from
from ..ptx.function import Instruction
from ..ptx.source import Location

_WORK = ("st", "ld.shared", "atom", "red", "wmma", "cp")
_RULE = "All threads of a block must reach the same __syncthreads(): move it out of the condition."


def _waiting(m: Machine) -> Iterator[tuple[Instruction, Location, Mask]]:
    """Each `__syncthreads()` that holds threads, and their blocks."""
    for position, held in m.control.held.items():
        op = op_at(m, position)
        if op.gate and some(waiting := held & op.gate.awaiting_block(m)):
            yield op, m.launch.kernel.location(position), waiting.any((1, 2), keepdims=True)


def check_same_barrier(m: Machine, coming: Mask) -> None:
    """These threads come to a `__syncthreads()`. The compiler's copies of one count as one."""
    for _, there, blocks in _waiting(m):
        here = m.location()
        columns = here.columns(), there.columns()
        differ = (here != there or columns[0] != columns[1]) and all(columns[0] + columns[1])
        if differ and some(strays := coming & blocks):
            text = (
                "divergent barrier: others of the block wait here, while this thread is at another "
                f"barrier, {' called from '.join(here.chain())}. {_RULE}"
            )
            (stray,) = first_of(strays, m.thread_stamps)
            sides = Actor(there, stray), Actor(here, stray)
            m.report(Fault(Kind.DIVERGENCE, text, *sides, is_in_source=True))


def skipped_barrier(m: Machine, thread: int, access: Instruction) -> Fault | None:
    """The true cause of a race, if the access lies beyond a barrier at which others still wait."""
    for barrier, where, blocks in _waiting(m):
        if (
            some(blocks & (m.first_block + m.blocks == block_of(thread)))
            and access.block in reachable_from(barrier.block)
            and access.index > barrier.index
        ):
            text = (
                "divergent barrier: this thread skips it, while others of its block wait, and goes "
                f"on to {access.where}. {_RULE}"
            )
            return Fault(Kind.DIVERGENCE, text, Actor(where, thread))
    return None


class Strays:
    """Catches threads that go round a barrier, carry on with the work after it, and exit.

    Threads that simply return early are in order, as on the hardware.
    """

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.work_after: dict[Instruction, set[Instruction]] = {}
        self.strays: dict[Instruction, Mask] = {}

    def watch(self, barrier: Instruction, released: Callable[[], Mask]) -> None:
        """Some threads wait at `barrier`. `released` gives those that may pass one."""
        self._released = released
        if barrier not in self.work_after:
            ops = barrier.function.ops
            self.work_after[barrier] = {
                op
                for block in reachable_from(barrier.block)
                for op in ops[max(block.start, barrier.index) : block.end]
                if op.opcode.startswith(_WORK)
            }
        self.m.control.on_run = self.note

    def note(self, start: Instruction) -> None:
        """The running threads are about to go on from `start`."""
        m, control = self.m, self.m.control
        coming = start.function.ops[start.index : start.block.end]
        strays: dict[Instruction, Mask] = {}
        for position, held in control.held.items():
            barrier = op_at(m, position)
            if barrier not in self.work_after:
                continue
            waiting = held & ~self._released()
            blocks = waiting.any((1, 2), keepdims=True)
            strays[barrier] = self.strays.get(barrier, NONE) & blocks
            for op in coming:
                if op.opcode.startswith("bar") and "warp" not in op.opcode:
                    break
                if op in self.work_after[barrier]:
                    strays[barrier] = strays[barrier] | m.mask & blocks
                if op.opcode == "ret" and not m.calls and some(strays[barrier] & m.mask):
                    (stray,) = first_of(strays[barrier] & m.mask, m.thread_stamps)
                    text = "divergent barrier: this thread skips it, while others of its block wait"
                    where = m.launch.kernel.location(position)
                    m.report(Fault(Kind.DIVERGENCE, text, Actor(where, stray)))
        self.strays = strays
        if not strays:
            control.on_run = None
