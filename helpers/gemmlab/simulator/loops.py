"""Watches loops: foresees those that are too long, and proves that some never end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

from ..errors import KernelError
from .budget import MAX_PRINTED
from .loop_analysis import FOR_EVER, Loop
from .masks import Array, Mask
from .ops import Op

if TYPE_CHECKING:
    from .machine import Machine
    from .scheduler import Position

MAX_UNCOUNTED_TRIPS = 200_000
_STEPS_PER_SAMPLE = 5000
_MAX_IDLE_TURNS = 5000  # a spin that counts its tries cannot be proved stuck


@dataclass
class Spin:
    """A poll that found nothing new."""

    op: Op
    mask: Mask
    explain: Callable[[], str]


@dataclass
class _Sample:
    trips: int
    steps: int
    progress: int
    state: list[Array]


@dataclass
class _Visit:
    """One stay in a loop."""

    since: int
    trips: int = 0
    samples: list[_Sample] = field(default_factory=list)


def _same(first: list[Array], second: list[Array]) -> bool:
    return len(first) == len(second) and all(
        (a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")).all()
        for a, b in zip(first, second, strict=True)
    )


class LoopWatch:
    def __init__(self, m: "Machine") -> None:
        self.m = m
        self.spins: dict[Position, Spin] = {}
        self.stuck_at = -1  # the launch's progress when this batch was last found stuck
        self._visits: dict[Position, _Visit] = {}
        self._idle: tuple[int, int, list[Position], list[Array]] = (-1, 0, [], [])

    def repeat(self, target: int, mask: Mask) -> None:
        """The threads of `mask` go round a loop again."""
        scheduler = self.m.scheduler
        position, end = (*scheduler.calls, target), (*scheduler.calls, self.m.op.index)
        for inner in [each for each in self._visits if position < each <= end]:
            del self._visits[inner]
        if position not in self._visits:
            self._visits[position] = _Visit(scheduler.steps)
        visit = self._visits[position]
        visit.trips += 1
        if scheduler.steps - visit.since >= _STEPS_PER_SAMPLE:
            visit.since = scheduler.steps
            self._sample(self.m.frame.function.loops[target], visit, mask)

    def _sample(self, loop: Loop, visit: _Visit, mask: Mask) -> None:
        m = self.m
        state = [mask, *(m.registers[slot] for slot in loop.control[0])]
        now = _Sample(visit.trips, m.scheduler.steps, m.launch.progress, state)
        visit.samples = [*visit.samples[-2:], now]
        if len(visit.samples) > 1 and self._repeats(loop, *visit.samples[-2:]):
            raise m.fault("endless loop: nothing that could end it changes any more", mask)
        m.launch.budget.foresee(m, self._steps_to_come(loop, visit, mask))

    def _repeats(self, loop: Loop, before: _Sample, now: _Sample) -> bool:
        if loop.reads_time or not _same(before.state, now.state):
            return False
        if not loop.control[1]:
            return True
        # Memory steers this loop, so other threads might yet end it. `is_stuck` judges spins.
        scheduler = self.m.scheduler
        polls = any(loop.start <= spin.op.index < loop.end for spin in self.spins.values())
        return before.progress == now.progress and not (
            polls or scheduler.held or scheduler.spinning
        )

    def _steps_to_come(self, loop: Loop, visit: _Visit, mask: Mask) -> float:
        """In this loop, and in its repeats within the loops around it. 0 if there is no telling."""
        m = self.m
        if len(visit.samples) < 3:
            return 0
        trips = loop.trips_left(m, mask)
        if trips == FOR_EVER:
            raise m.fault(
                "endless loop: its counter has passed its bound, or moves away from it", mask
            )
        # A loop that has flooded the output gets less benefit of the doubt.
        most = MAX_UNCOUNTED_TRIPS // (10 if m.launch.printed >= MAX_PRINTED else 1)
        if trips is None and visit.trips > most:
            raise m.fault(
                f"endless loop, as far as the simulator can tell: it has gone round "
                f"{most:,} times, and no counter says when it will stop",
                mask,
            )
        trips = trips or 0
        per_trip = min(
            (b.steps - a.steps) / (b.trips - a.trips) for a, b in pairwise(visit.samples)
        )
        steps, whole = trips * per_trip, (visit.trips + trips) * per_trip
        for outer in reversed(m.frame.function.loops.values()):
            if (
                outer.start < loop.start < outer.end
                and (more := outer.trips_left(m, mask) or 0) < FOR_EVER
            ):
                steps, whole = steps + int(more) * whole, (int(more) + 1) * whole
        return steps

    def is_stuck(self) -> bool:
        """With every thread waiting: was the last turn just like the one before?"""
        scheduler, progress = self.m.scheduler, self.m.launch.progress
        last_progress, turns, last_positions, last_state = self._idle
        if progress != last_progress:
            self._idle = progress, 0, [], []
            return False
        positions, state, loops = sorted(scheduler.spinning), [], []
        for position in positions:
            frame = scheduler.frames[position[:-1]]
            loop = frame.function.loops[position[-1]]
            state += [scheduler.spinning[position], *(frame.registers[s] for s in loop.control[0])]
            loops.append(loop)
        self._idle = progress, turns + 1, positions, state
        unchanged = positions == last_positions and _same(state, last_state)
        has_time_out = any(len(loop.exits) > 1 for loop in loops)
        if (unchanged and not any(loop.reads_time for loop in loops)) or (
            has_time_out and turns > _MAX_IDLE_TURNS
        ):
            self.stuck_at = progress
        return self.stuck_at == progress

    def deadlock(self) -> KernelError:
        """Say what every waiting thread waits for, the likeliest cause first."""
        m, scheduler = self.m, self.m.scheduler
        reports = []
        for position, mask in sorted(scheduler.spinning.items()):
            spin = self.spins[position]
            scheduler.enter(position, spin.mask)
            m.op = spin.op
            reports.append(str(m.fault(f"deadlock: {spin.explain()}", mask)))
        for position, mask in sorted(scheduler.held.items()):
            gate = scheduler.enter(position, mask).gate
            assert gate
            reports.append(str(m.fault("waits too" if scheduler.spinning else gate.explain(m))))
        reports.sort(key=lambda text: not ("wrong " in text or "divergent" in text))
        return KernelError("\n".join(reports[:4]) + m.mbarriers.repeated_waits())
