"""The registers that unfinished `wgmma` instructions still use.

The simulator computes a product when it is issued. What it holds back until the wait is the right
to use the result. Each `wgmma` gets a rising ticket number, which its registers carry; a register
is busy in the warps whose last finished ticket is lower.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gemmlab.findings import Kind

from ...machine import Machine
from ...machine.faults import Actor
from ...machine.groups import Groups
from ...ptx.function import Instruction
from .fences import Fences

_NO_TICKET = np.zeros((1, 1, 1), np.int64)


@dataclass(frozen=True)
class Wgmma:
    """A `wgmma` instruction, with the slots of its accumulators and of A (by register name)."""

    op: Instruction
    accumulators: frozenset[int]
    factors: dict[int, str]


class InFlight(Groups):
    def __init__(self, m: Machine) -> None:
        super().__init__(m)
        self.fences = Fences(m)
        self._wgmmas: dict[int, Wgmma] = {}
        self._tickets = 0
        self._issued = self._finished = _NO_TICKET
        self._results: dict[int, np.ndarray] = {}
        self._factors: dict[int, np.ndarray] = {}

    def issue(self, m: Machine, wgmma: Wgmma) -> None:
        self._tickets += 1
        number = self._tickets
        self._wgmmas[number] = wgmma
        ticket = np.full((1, 1, 1), number)
        self._issued = np.where(m.mask, ticket, self._issued)
        _stamp(self._results, wgmma.accumulators, ticket, m.mask)
        _stamp(self._factors, wgmma.factors, ticket, m.mask)
        self.add(m.mask, lambda due: self._finish(number, due))
        if not m.launch.is_rehearsal:  # unoptimised code saves its accumulators at once
            m.watcher = self._watch

    def _finish(self, number: int, due: np.ndarray) -> None:
        self._finished = np.maximum(self._finished, due * number)
        if (self._finished >= self._issued).all():
            self._wgmmas.clear()
            self._results.clear()
            self._factors.clear()

    def _watch(self, m: Machine, op: Instruction) -> None:
        if op.name == "wgmma.mma_async":  # may add to the accumulators of an earlier one
            return
        self.fences.watch(m, op)
        if not self._wgmmas:
            return
        # The compiler copies registers freely; ptxas removes the copies later.
        if op.name == "mov" and len(op.reads) == len(op.writes) == 1:
            ticket = self._results.get(op.reads[0], _NO_TICKET)
        else:
            ticket = _NO_TICKET
            self._check(m, op)
        for slot in op.writes:
            if ticket is not _NO_TICKET or slot in self._results:
                _stamp(self._results, [slot], ticket, m.mask)

    def _check(self, m: Machine, op: Instruction) -> None:
        for slot in op.reads:
            if slot in self._results and (wgmma := self._user(m, self._results[slot])):
                self._report(m, "reads an accumulator of", wgmma, self._results[slot])
        for slot in op.writes:
            wgmma = self._user(m, self._factors[slot]) if slot in self._factors else None
            # Slots are recycled, so only the name tells that this is the same register.
            if wgmma and op.name != "mov" and wgmma.factors[slot] in op.vector(op.operands[0]):
                self._report(m, "overwrites A for", wgmma, self._factors[slot])

    def _busy(self, m: Machine, ticket: np.ndarray) -> np.ndarray:
        return (ticket > self._finished) & m.mask

    def _user(self, m: Machine, ticket: np.ndarray) -> Wgmma | None:
        return self._wgmmas.get(int((ticket * self._busy(m, ticket)).max()))

    def _report(self, m: Machine, action: str, wgmma: Wgmma, ticket: np.ndarray) -> None:
        text = (
            f"this {action} the wgmma at {wgmma.op.where}, which may still be running: "
            "wgmma.commit_group and wgmma.wait_group must come first"
        )
        fault = m.fault(Kind.MISSING_WAIT, text, self._busy(m, ticket))
        fault.other = Actor(wgmma.op.where, fault.actor.stamp)
        m.report(fault)


def _stamp(
    tickets: dict[int, np.ndarray], slots: Iterable[int], ticket: np.ndarray, mask: np.ndarray
) -> None:
    """Give the slots this ticket in the masked threads. Slots that were alike share the work."""
    before = {slot: tickets.get(slot, _NO_TICKET) for slot in slots}
    distinct = {id(old): old for old in before.values()}
    merged = {key: np.where(mask, ticket, old) for key, old in distinct.items()}
    tickets.update({slot: merged[id(old)] for slot, old in before.items()})
