"""The way that a batch's threads have come, so that a fault can be traced back."""

import operator
from bisect import bisect_left
from dataclasses import dataclass

from ..masks import ALL, Mask
from .faults import Position

_MAX_BYTES = 1 << 25  # the older half is then forgotten
_STRETCH_BYTES = 200


@dataclass(slots=True)
class Stretch:
    """Instructions that some threads ran one after another."""

    calls: Position
    start: int
    stop: int
    threads: Mask
    time: int  # of the last event before it


class Trail:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []  # the last is still growing
        self.forgotten = 0
        self._bytes = 0
        self._threads = ALL

    def begin(self, calls: Position, start: int, threads: Mask, time: int) -> None:
        self._bytes += _STRETCH_BYTES if threads is self._threads else _STRETCH_BYTES + threads.size
        self._threads = threads
        if self._bytes > _MAX_BYTES:
            half = len(self.stretches) // 2
            del self.stretches[:half]
            self.forgotten, self._bytes = self.forgotten + half, self._bytes // 2
        self.stretches.append(Stretch(calls, start, start, threads, time))

    def end(self, stop: int) -> None:
        self.stretches[-1].stop = stop

    def index_at(self, time: int) -> int:
        """The stretch that holds an event, or -1 if it is forgotten."""
        return bisect_left(self.stretches, time, key=lambda stretch: stretch.time) - 1

    def trips(self, thread: tuple[int, int, int], time: int) -> dict[Position, int] | None:
        """How often a thread had gone round each loop since it last entered that loop."""
        if self.forgotten:
            return None
        trips: dict[Position, int] = {}
        stops: dict[Position, int] = {}
        for stretch in self.stretches[: self.index_at(time) + 1]:
            if stretch.threads[tuple(map(operator.mod, thread, stretch.threads.shape))]:
                calls, stop = stretch.calls, stops.get(stretch.calls, 0)
                if stretch.start < stop:
                    head, end = (*calls, stretch.start), (*calls, stop)
                    trips = {loop: n for loop, n in trips.items() if not head < loop < end}
                    trips[head] = trips.get(head, 0) + 1
                stops[calls] = stretch.stop
        return trips
