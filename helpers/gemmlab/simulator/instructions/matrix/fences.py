"""`wgmma.fence` must lie between a thread's own use of a register and a `wgmma`'s."""

import numpy as np

from gemmlab.findings import Kind

from ...machine import Machine
from ...masks import Mask, some
from ...ptx.function import Instruction


class Fences:
    """The compiler moves arithmetic across a fence, so one anywhere since the last wait will do."""

    def __init__(self, m: Machine) -> None:
        self._fenced = self._waited = np.zeros((1, 1, 1), np.int64)  # when, in steps
        self._slots: set[int] = set()  # of all the products so far
        self._uses: dict[Instruction, tuple[int, Mask]] = {}  # of those, by other instructions

    def fence(self, m: Machine) -> None:
        self._fenced = np.where(m.mask, m.effort.steps, self._fenced)

    def wait(self, m: Machine) -> None:
        self._waited = np.where(m.mask, m.effort.steps, self._waited)

    def watch(self, m: Machine, op: Instruction) -> None:
        if op.name != "mov" and not op.slots.isdisjoint(self._slots):
            self._uses[op] = m.effort.steps, m.mask

    def check(self, m: Machine, registers: list[str]) -> None:
        """The running `wgmma` has its accumulators, and perhaps A, in these registers."""
        if some(unfenced := m.mask & (self._fenced == 0)):
            m.report(
                m.fault(
                    Kind.MISSING_FENCE,
                    "wgmma.fence must come before a warpgroup's first wgmma",
                    unfenced,
                )
            )
        self._slots.update(map(m.op.slot, registers))
        if m.launch.is_rehearsal or not some(unfenced := m.mask & (self._waited > self._fenced)):
            return
        for op, (step, threads) in self._uses.items():
            reads, writes = op.register_names()
            late = unfenced & threads & (step >= self._waited)
            if some(late) and not set(registers).isdisjoint(reads + writes):
                m.report(
                    m.fault(
                        Kind.MISSING_FENCE,
                        f"missing wgmma.fence: {op.where} has used this wgmma's registers "
                        "since the last one",
                        late,
                    )
                )
