"""Watches loops: foresees those that are too long, and proves that some never end."""

from dataclasses import dataclass, field
from itertools import pairwise

from gemmlab.findings import Kind

from ..budget import MAX_PRINTED
from ..checks.mbarriers import mbarriers_of
from ..machine import Machine
from ..machine.faults import Fault, Position
from ..masks import Array, Mask
from ..ops import op_at
from ..ptx.loops import Loop, loops_of
from .reporting import message_of
from .trip_counts import FOR_EVER, TripCount

MAX_UNCOUNTED_TRIPS = 200_000
_STEPS_PER_SAMPLE = 5000
_MAX_IDLE_TURNS = 5000  # a spin that counts its tries cannot be proved stuck
_BYSTANDER = Kind.DEADLOCK, "waits too"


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
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.stuck_at = -1  # the launch's progress when this batch was last found stuck
        self._visits: dict[Position, _Visit] = {}
        self._idle: tuple[int, int, list[Position], list[Array]] = (-1, 0, [], [])

    def repeat(self, target: int, mask: Mask) -> None:
        """The threads of `mask` go round a loop again."""
        m, steps = self.m, self.m.effort.steps
        position, end = (*m.calls, target), (*m.calls, m.op.index)
        for inner in [each for each in self._visits if position < each <= end]:
            del self._visits[inner]
        if position not in self._visits:
            self._visits[position] = _Visit(steps)
        visit = self._visits[position]
        visit.trips += 1
        if steps - visit.since >= _STEPS_PER_SAMPLE:
            visit.since = steps
            self._sample(loops_of(m.frame.function)[target], visit, mask)

    def _sample(self, loop: Loop, visit: _Visit, mask: Mask) -> None:
        m = self.m
        state = [mask, *(m.registers[slot] for slot in loop.control[0])]
        now = _Sample(visit.trips, m.effort.steps, m.launch.progress, state)
        visit.samples = [*visit.samples[-2:], now]
        if len(visit.samples) > 1 and self._repeats(loop, *visit.samples[-2:]):
            raise m.fault(
                Kind.ENDLESS_LOOP, "endless loop: nothing that could end it changes any more", mask
            )
        budget = m.launch.budget
        budget.foresee(m.effort, self._steps_to_come(loop, visit, mask), str(m.op.where))
        if budget.done > budget.limit:
            raise m.fault(
                Kind.ENDLESS_LOOP,
                "endless loop, as far as the simulator can tell: the launch has used all the work "
                "allowed, and this loop is still running",
            )

    def _repeats(self, loop: Loop, before: _Sample, now: _Sample) -> bool:
        if loop.reads_time or not _same(before.state, now.state):
            return False
        if not loop.control[1]:
            return True
        # Memory steers this loop, so other threads might yet end it. `is_stuck` judges spins.
        control = self.m.control
        polls = any(loop.start <= spin.op.index < loop.end for spin in control.spins.values())
        return before.progress == now.progress and not (polls or control.held or control.spinning)

    def _steps_to_come(self, loop: Loop, visit: _Visit, mask: Mask) -> float:
        """In this loop, and in its repeats within the loops around it. 0 if there is no telling."""
        m = self.m
        if len(visit.samples) < 3:
            return 0
        trips = TripCount(loop, m, mask).left()
        if trips == FOR_EVER:
            raise m.fault(
                Kind.ENDLESS_LOOP,
                "endless loop: its counter has passed its bound, or moves away from it",
                mask,
            )
        # A loop that has flooded the output gets less benefit of the doubt.
        most = MAX_UNCOUNTED_TRIPS // (10 if m.launch.printed >= MAX_PRINTED else 1)
        if trips is None and visit.trips > most:
            raise m.fault(
                Kind.ENDLESS_LOOP,
                f"endless loop, as far as the simulator can tell: it has gone round "
                f"{most:,} times, and no counter says when it will stop",
                mask,
            )
        trips = trips or 0
        per_trip = min(
            (b.steps - a.steps) / (b.trips - a.trips) for a, b in pairwise(visit.samples)
        )
        steps, whole = trips * per_trip, (visit.trips + trips) * per_trip
        for outer in reversed(loops_of(m.frame.function).values()):
            if (
                outer.start < loop.start < outer.end
                and (more := TripCount(outer, m, mask).left() or 0) < FOR_EVER
            ):
                steps, whole = steps + int(more) * whole, (int(more) + 1) * whole
        return steps

    def is_stuck(self) -> bool:
        """With every thread waiting: was the last turn just like the one before?"""
        control, progress = self.m.control, self.m.launch.progress
        last_progress, turns, last_positions, last_state = self._idle
        if progress != last_progress:
            self._idle = progress, 0, [], []
            return False
        positions, state, loops = sorted(control.spinning), [], []
        for position in positions:
            frame = self.m.frames[position[:-1]]
            loop = loops_of(frame.function)[position[-1]]
            state += [control.spinning[position], *(frame.registers[s] for s in loop.control[0])]
            loops.append(loop)
        self._idle = progress, turns + 1, positions, state
        unchanged = positions == last_positions and _same(state, last_state)
        has_time_out = any(len(loop.exits) > 1 for loop in loops)
        if (unchanged and not any(loop.reads_time for loop in loops)) or (
            has_time_out and turns > _MAX_IDLE_TURNS
        ):
            self.stuck_at = progress
        return self.stuck_at == progress

    def deadlock(self) -> Fault:
        """Say what every waiting thread waits for, the likeliest cause first."""
        m, control, faults = self.m, self.m.control, []
        for position, mask in sorted(control.spinning.items()):
            spin = control.spins[position]
            m.enter(position, spin.mask)
            m.op = spin.op
            kind, text = spin.explain()
            faults.append(m.fault(kind, f"deadlock: {text}", mask))
        for position, mask in sorted(control.held.items()):
            m.enter(position, mask)
            gate = op_at(m, position).gate
            assert gate
            faults.append(m.fault(*(_BYSTANDER if control.spinning else gate.explain(m))))
        faults.sort(key=lambda fault: fault.kind == Kind.DEADLOCK)  # the vaguest kind
        others = "\n".join(message_of(m, fault) for fault in faults[1:4])
        faults[0].postscript = (others + mbarriers_of(m).repeated_waits()).lstrip("\n")
        return faults[0]
