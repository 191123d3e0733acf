"""Skipping a loop's trips once they repeat.

Each time that warps branch back, the state of them all is noted. Two periods in a row that change
it by the same amounts will go on doing so until some comparison turns, and its margins say when.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from .accesses import SECTOR, Access
from .mbarriers import Phases
from .registers import WORD, Array, Registers
from .trace import Repeat, Trace, Visit

LONGEST_PERIOD = 48  # trips


class Endless(Exception):
    """No counter ends the loop."""


@dataclass(slots=True)
class Snapshot:
    values: list[Array]
    arrivals: list[int]
    summary: Array  # a few elements of the above, to rule a period out quickly
    visits: int  # how long the trace was
    margins: int


class Loop:
    """The latest trips of one loop, with every other warp in the same place each time."""

    def __init__(self, live: list[int]) -> None:
        self.live = live
        self.history: deque[Snapshot] = deque(maxlen=2 * LONGEST_PERIOD + 1)

    def end_trip(self, r: Registers, phases: Phases, trace: Trace) -> int | None:
        """Skip ahead if that is safe. Then return where in the trace the skipped period began."""
        values, arrivals = [r.values[slot] for slot in self.live], list(phases.arrivals.values())
        ends = [int(value.flat[end]) for value in values for end in (0, -1)]
        now = Snapshot(values, arrivals, np.array(ends + arrivals), len(trace), len(r.margins))
        if self.history and len(self.history[-1].arrivals) != len(arrivals):
            self.history.clear()
        self.history.append(now)
        for period in range(1, (len(self.history) + 1) // 2):
            before, middle = self.history[-1 - 2 * period], self.history[-1 - period]
            if ((now.summary - 2 * middle.summary + before.summary) & WORD).any():
                continue
            is_periodic = _repeats(before, middle, now, phases, trace)
            if is_periodic and (count := _periods_left(r, before, middle)):
                self._skip(r, phases, middle, now, count)
                trace[middle.visits :] = [Repeat(trace[middle.visits :], count)]
                return middle.visits
        return None

    def _skip(
        self, r: Registers, phases: Phases, last: Snapshot, now: Snapshot, count: int
    ) -> None:
        for slot, old, new in zip(self.live, last.values, now.values, strict=True):
            if old is not new:
                r.values[slot] = (new + count * (new - old)) & WORD | new & ~WORD
        for address, then, since in zip(phases.arrivals, last.arrivals, now.arrivals, strict=True):
            phases.arrivals[address] += count * (since - then)
        self.history.clear()


def _repeats(
    before: Snapshot, middle: Snapshot, now: Snapshot, phases: Phases, trace: Trace
) -> bool:
    if middle.margins - before.margins != now.margins - middle.margins:
        return False
    for count, old, new in zip(
        phases.expected.values(), middle.arrivals, now.arrivals, strict=True
    ):
        if (new - old) % (2 * count):  # a period must leave every parity as it was
            return False
    if not _are_alike(trace[before.visits : middle.visits], trace[middle.visits :]):
        return False
    triples = zip(before.values, middle.values, now.values, strict=True)
    return not any(((c - 2 * b + a) & WORD).any() for a, b, c in triples if not a is b is c)


def _are_alike(first: Trace, second: Trace) -> bool:
    if len(first) != len(second):
        return False
    for old, new in zip(first, second, strict=True):
        if isinstance(old, Repeat) and isinstance(new, Repeat):
            if old.count != new.count or not _are_alike(old.body, new.body):
                return False
        elif not (isinstance(old, Visit) and isinstance(new, Visit) and _is_alike(old, new)):
            return False
    return True


def _is_alike(old: Visit, new: Visit) -> bool:
    if old.block is not new.block or old.effects.keys() != new.effects.keys():
        return False
    # A period has to move on by whole sectors, or it would not show how often L1 hits.
    return not any(
        isinstance(effect, Access) and (effect.first - old.effects[index].first) % SECTOR
        for index, effect in new.effects.items()
    )


def _periods_left(r: Registers, before: Snapshot, middle: Snapshot) -> int:
    """How many more periods keep every margin on the same side of zero."""
    least = np.inf
    earlier, later = r.margins[before.margins : middle.margins], r.margins[middle.margins :]
    for old, new in zip(earlier, later, strict=True):
        if (step := new - old).any():
            nearing = (step != 0) & (np.sign(new) != np.sign(step))
            if (np.sign(old) != np.sign(new)).any():
                return 0
            if nearing.any():
                least = min(least, np.ceil(np.abs(new[nearing] / step[nearing])).min() - 1)
    if least == np.inf:
        raise Endless
    return int(least)
