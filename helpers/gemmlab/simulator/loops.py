"""Watches loops: foresees those that are too long, and proves that some never end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ..errors import KernelError
from .function import Function, registers_of
from .masks import Array, Mask, first_of
from .ops import Op

if TYPE_CHECKING:
    from .machine import Machine
    from .scheduler import Position

_STEPS_PER_SAMPLE = 5000
_MAX_IDLE_TURNS = 5000  # a spin that counts its tries cannot be proved stuck
_WRAPS_AROUND = 2**31  # the trips of a counter that is moving away from its bound
_READS_MEMORY = ("ld", "atom", "mbarrier", "call", "bar", "wmma.load")


@dataclass
class Spin:
    """A poll that found nothing new."""

    op: Op
    mask: Mask
    explain: Callable[[], str]


class Loop:
    """What can be told about a loop from its instructions."""

    def __init__(self, function: Function, start: int) -> None:
        self.function = function
        self.start = start
        header = function.ops[start].block
        self.end = max(
            (block.end for block in function.blocks if header in block.successors), default=0
        )
        self.ops = function.ops[start : self.end]

    @cached_property
    def control(self) -> tuple[list[int], bool]:
        """The registers that decide the branches, and whether anything else has a say."""
        names = [(op, *registers_of(op)) for op in self.ops]
        deciding = {name for op, reads, _ in names if op.opcode[:2] == "br" for name in reads}
        deciding |= {op.guard.lstrip("! ") for op in self.ops if op.guard}
        while True:
            sources = [(op, reads) for op, reads, writes in names if deciding.intersection(writes)]
            inputs = {name for _, reads in sources for name in reads}
            if inputs <= deciding:
                break
            deciding |= inputs
        live, slots = self.function.live_at(self.start), self.function.slots
        external = any(op.opcode.startswith(_READS_MEMORY) for op, _ in sources)
        carried = [slots[name] for name in deciding if name in slots and live >> slots[name] & 1]
        return sorted(carried), external

    @cached_property
    def reads_time(self) -> bool:
        return any("%clock" in op.text or "%globaltimer" in op.text for op in self.ops)

    @cached_property
    def exit_test(self) -> Op | None:
        """The integer comparison that alone decides when to leave, if there is one."""
        blocks = {op.block for op in self.ops}
        exits = [block for block in blocks if not blocks.issuperset(block.successors)]
        if len(exits) != 1:
            return None
        ops = self.function.ops[exits[0].start : exits[0].end]
        guards = [op.guard.lstrip("! ") for op in ops if op.opcode.startswith("bra")]
        for op in reversed(self.ops):
            if op.opcode.startswith("setp") and registers_of(op)[1] == guards[:1]:
                return op if op.opcode.count(".") == 2 and ".f" not in op.opcode else None
        return None


@dataclass
class _Sample:
    trips: int
    steps: int
    progress: int
    state: list[Array]
    distance: int | None  # between the two sides of the exit test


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
        self._loops: dict[tuple[Function, int], Loop] = {}

    def _loop(self, function: Function, start: int) -> Loop:
        if (function, start) not in self._loops:
            self._loops[function, start] = Loop(function, start)
        return self._loops[function, start]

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
        if scheduler.steps - visit.since >= _STEPS_PER_SAMPLE or scheduler.steps == visit.since:
            visit.since = scheduler.steps
            if scheduler.steps >= _STEPS_PER_SAMPLE:
                self._sample(self._loop(self.m.frame.function, target), visit, mask)

    def _sample(self, loop: Loop, visit: _Visit, mask: Mask) -> None:
        m = self.m
        slots, external = loop.control
        state = [mask, *(m.registers[slot] for slot in slots)]
        now = _Sample(
            visit.trips, m.scheduler.steps, m.launch.progress, state, self._distance(loop, mask)
        )
        visit.samples = samples = [*visit.samples[-2:], now]
        if len(samples) > 1 and not loop.reads_time and _same(samples[-2].state, state):
            # Threads that poll memory may yet be freed by others; `is_stuck` judges those.
            polls = any(loop.start <= spin.op.index < loop.end for spin in self.spins.values())
            alone = not (polls or m.scheduler.held or m.scheduler.spinning)
            if not external or (alone and samples[-2].progress == now.progress):
                raise m.fault("endless loop: nothing that could end it changes any more", mask)
        trips = _trips_left(samples)
        if trips >= _WRAPS_AROUND:
            raise m.fault(
                "endless loop: its counter has passed its bound, or moves away from it", mask
            )
        per_trip = (now.steps - samples[0].steps) / max(now.trips - samples[0].trips, 1)
        m.launch.budget.foresee(m, trips * per_trip, is_sure=trips > 0)

    def _distance(self, loop: Loop, mask: Mask) -> int | None:
        test = loop.exit_test
        if test is None or test.run is None:
            return None
        kind = "s" + test.opcode[-2:]
        a, b = first_of(mask, *(test.reader(text, kind)(self.m) for text in test.operands[1:]))
        return a - b

    def is_stuck(self) -> bool:
        """With every thread waiting: was the last turn just like the one before?"""
        scheduler, progress = self.m.scheduler, self.m.launch.progress
        last_progress, turns, last_positions, last_state = self._idle
        if progress != last_progress:
            self._idle = progress, 0, [], []
            return False
        positions, state, timed = sorted(scheduler.spinning), [], False
        for position in positions:
            frame = scheduler.frames[position[:-1]]
            loop = self._loop(frame.function, position[-1])
            state += [scheduler.spinning[position], *(frame.registers[s] for s in loop.control[0])]
            timed |= loop.reads_time
        self._idle = progress, turns + 1, positions, state
        unchanged = not timed and positions == last_positions and _same(state, last_state)
        if unchanged or turns > _MAX_IDLE_TURNS:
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


def _trips_left(samples: list[_Sample]) -> float:
    """If the exit test's operands have moved steadily, the trips until they meet. Otherwise 0."""
    if len(samples) < 3:
        return 0
    first, second, last = samples
    if first.distance is None or second.distance is None or last.distance is None:
        return 0
    slope = (last.distance - second.distance) / (last.trips - second.trips)
    if slope == 0 or slope != (second.distance - first.distance) / (second.trips - first.trips):
        return 0
    trips = -last.distance / slope
    return min(max(trips, 0), _WRAPS_AROUND - 1) if trips > -2 else _WRAPS_AROUND
