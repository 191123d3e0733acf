"""What the instructions on an mbarrier ask of it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..sass import Instruction
from .accesses import address_reader
from .registers import WORD, Array, Registers, word

_MOST_ARRIVALS = 2**20  # a barrier is set up with this less its count, doubled


@dataclass(slots=True)
class MBarrierUse:
    """For each warp: a list of (address, arrivals, bytes to expect), or (address, parity)."""

    kind: str  # "init", "arrive", "arrive after copies" or "wait"
    by_warp: dict[int, list[tuple[int, ...]]]


def mbarrier_use(r: Registers, op: Instruction) -> MBarrierUse | None:
    """A cluster's blocks are taken to be alike, so an arrival for another block counts here."""
    modifiers, shape = set(op.modifiers), r.active.shape
    numbers: tuple[Array | int, ...]
    if op.opcode == "ARRIVES" and "TRANSCNT" in modifiers:
        kind, numbers = "arrive after copies", (0, -1)
    elif op.opcode == "ARRIVES":
        kind, numbers = "arrive after copies", (1, 0)
    elif len(op.operands) < 3:
        return None
    else:
        kind, numbers = _kind_and_numbers(modifiers, word(op.operands[2])(r))
    columns = [np.broadcast_to(x, shape) for x in (address_reader(op, 0)(r), *numbers)]
    by_warp: dict[int, list[tuple[int, ...]]] = {}
    for warp in np.flatnonzero(r.active.any(1)).tolist():
        lanes = Counter(zip(*(x[warp][r.active[warp]].tolist() for x in columns), strict=True))
        if "arrive" in kind:
            by_warp[warp] = [(at, n * count, n * size) for (at, count, size), n in lanes.items()]
        else:
            by_warp[warp] = list(lanes)
    return MBarrierUse(kind, by_warp)


def _kind_and_numbers(modifiers: set[str], value: Array) -> tuple[str, tuple[Array | int, ...]]:
    if "EXCH" in modifiers:
        return "init", (_MOST_ARRIVALS - (value >> 1 & _MOST_ARRIVALS - 1),)
    if "PHASECHK" in modifiers:
        return "wait", (value >> 31,)
    # As in A1T0: the arrivals and the bytes are each 0, 1, a Register's, or a register's taken off.
    form = next((each for each in modifiers if len(each) == 4 and each[::2] == "AT"), "A1TR")
    amounts: dict[str, Array | int] = {"0": 0, "1": 1, "R": value & WORD, "X": -value}
    return "arrive", (amounts[form[1]], amounts[form[3]])


class Phases:
    """How far each mbarrier has got. Tracing takes a copy to land as soon as it starts."""

    def __init__(self) -> None:
        self.expected: dict[int, int] = {}
        self.arrivals: dict[int, int] = {}

    def apply(self, use: MBarrierUse) -> None:
        for address, count, *_ in (each for lanes in use.by_warp.values() for each in lanes):
            if use.kind == "init":
                self.expected[address], self.arrivals[address] = count, 0
            elif "arrive" in use.kind and address in self.arrivals:
                self.arrivals[address] += count

    def parity(self, address: int) -> int:
        return self.arrivals.get(address, 0) // self.expected.get(address, 1) % 2
