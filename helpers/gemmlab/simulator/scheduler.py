"""Decides which threads of a batch run next.

Threads at the same instruction run it together. The earliest instruction with threads goes
first, which brings diverged threads back together. Threads that wait at a gate, or spin on a
flag, stand aside until nothing else can run.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from .function import Function, align_up
from .loops import LoopWatch, Spin
from .masks import ALL, NONE, Array, Mask, first_of, simplify, split
from .ops import Op
from .source import Location
from .unset import registers as unset

if TYPE_CHECKING:
    from .machine import Frame, Machine
    from .regions import Place

# An instruction's index, after the index of each call that led to it and of the function called.
Position = tuple[int, ...]
Places = dict[Position, Mask]

_MAX_CALL_DEPTH = 200
_MAX_RECURSION_BYTES = 1 << 18
_TURNS_PER_PAUSE = 64
_POLLS_PER_TURN = 16  # even a loop that is getting somewhere lets the others run this often


def _add(places: Places, position: Position, mask: Mask) -> None:
    if mask is not NONE:
        places[position] = simplify(places[position] | mask) if position in places else mask


class Scheduler:
    def __init__(self, m: "Machine") -> None:
        self.m = m
        self.ready: Places = {(0,): m.present}
        self.held: Places = {}  # at a gate
        self.spinning: Places = {}
        self.frames: dict[Position, Frame] = {(): m.new_frame(m.launch.kernel.entry, 0)}
        unset.start(self.frames[()], ALL)
        self.calls: Position = ()  # of the running threads
        self.steps = self.load = 0  # the cost of the instructions run
        self.loops = LoopWatch(m)
        self.on_run: Callable[[Op], None] | None = None  # told where threads start to run
        self._polls: dict[Op, tuple[Array, int]] = {}
        self._poll_count = 0
        self._spin: Spin | None = None
        self.polls_global = False  # so a block of another batch may be what they wait for

    def run(self) -> Iterator[None]:
        """Run to the end, pausing whenever blocks of another batch might be needed."""
        for turn in itertools.count(1):
            before = self.steps
            while self.ready:
                self._run_from(min(self.ready))
            if not (self.held or self.spinning):
                self.m.launch.judge_writes(self.m)
                return self.m.mbarriers.check_all_awaited()
            stuck = self.loops.is_stuck() if self.spinning else self.steps == before
            if stuck and not (self.spinning and self.polls_global):
                raise self.loops.deadlock()
            if stuck or (self.polls_global and turn % _TURNS_PER_PAUSE == 0):
                self.m.launch.judge_writes(self.m)
                yield
            self.ready, self.held = self.held, {}
            while self.spinning:
                _add(self.ready, *self.spinning.popitem())

    def enter(self, position: Position, mask: Mask) -> Op:
        """Make these the running threads."""
        m = self.m
        self.calls = position[:-1]
        m.frame = self.frames[self.calls]
        m.registers, m.mask, m.op = m.frame.registers, mask, m.frame.function.ops[position[-1]]
        return m.op

    def location(self, position: Position) -> Location:
        """The line of an instruction, within the calls that led to it."""
        where = self.frames[position[:-1]].function.ops[position[-1]].where
        return where.called_from(self.location(position[:-2])) if position[:-1] else where

    def _survey(self, index: int) -> int:
        """Note which registers the other threads need. Return where to stop and look again."""
        depth, function = len(self.calls), self.m.frame.function
        preserved, meeting = 0, function.ops[index].block.end
        for places in (self.ready, self.held, self.spinning):
            for position in places:
                if position[:depth] == self.calls:
                    other = position[depth]
                    preserved |= function.live_at(other)
                    if index < other < meeting:
                        meeting = other
        self.m.preserved = preserved
        return meeting

    def _run_from(self, position: Position) -> None:
        """Run one set of threads until they jump, are held, or meet others."""
        m = self.m
        if position in self.held:
            _add(self.ready, position, self.held.pop(position))
        self.enter(position, self.ready.pop(position))
        ops, marks, counter = m.frame.function.ops, m.frame.marks, m.launch.counter
        index = position[-1]
        meeting = self._survey(index)
        if self.on_run:
            self.on_run(m.op)
        while index != meeting:
            m.op = op = ops[index]
            run = op.run or op.decode()
            if op.gate:
                before = m.mask
                if not self._pass_gate(op):
                    return
                if m.mask is not before:
                    meeting = self._survey(index)
            if m.watcher:
                m.watcher(m, op)
            if marks and not marks.keys().isdisjoint(op.slots):
                unset.follow(m, op)
            if counter:
                counter.instruction(m)
            self.steps += op.steps
            self.load += op.load
            index += 1
            if op.plain:
                run(m)
            elif op.jumps:
                if op.condition:
                    m.mask, others = split(m.mask, op.condition(m))
                    _add(self.ready, (*self.calls, index), others)
                if m.mask is not NONE:
                    run(m)
                return
            elif op.condition and not op.gate:
                self._run_guarded(op.condition(m), run)
            else:
                run(m)
        _add(self.ready, (*self.calls, index), m.mask)

    def _run_guarded(self, condition: Mask, run: Callable[["Machine"], None]) -> None:
        m = self.m
        mask, preserved = m.mask, m.preserved
        m.mask, others = split(mask, condition)
        if m.mask is not NONE:
            m.preserved = preserved if others is NONE else -1
            run(m)
        m.mask, m.preserved = mask, preserved

    def _pass_gate(self, op: Op) -> bool:
        m = self.m
        if op.condition:
            m.mask, others = split(m.mask, op.condition(m))
            _add(self.ready, (*self.calls, op.index + 1), others)
        if m.mask is not NONE:
            assert op.gate
            admitted = op.gate.admit(m)
            if admitted is not ALL and admitted is not m.mask:
                m.mask, others = split(m.mask, admitted)
                _add(self.held, (*self.calls, op.index), others)
        return m.mask is not NONE

    def jump(self, target: int, mask: Mask) -> None:
        places = self.ready
        if target <= self.m.op.index:
            self.loops.repeat(target, mask)
            if self._spin:
                self.loops.spins[(*self.calls, target)] = self._spin
                places, self._spin = self.spinning, None
        _add(places, (*self.calls, target), mask)

    def call(self, function: Function, number: int, mask: Mask) -> "Frame":
        if len(self.calls) > 2 * _MAX_CALL_DEPTH:
            raise self.m.fault(f"stack overflow: calls are nested more than {_MAX_CALL_DEPTH} deep")
        calls = (*self.calls, self.m.op.index, number)
        if calls not in self.frames:
            base = align_up(self.m.frame.top, 32)
            too_deep = base + function.stack_size > min(self.m.local.most, _MAX_RECURSION_BYTES)
            if too_deep and number in self.calls[1::2]:
                raise self.m.fault(
                    f"stack overflow: calls are nested {len(calls) // 2} deep, and have taken "
                    f"{base:,} bytes of each thread's stack. Does the recursion end?"
                )
            self.frames[calls] = self.m.new_frame(function, base)
        frame = self.frames[calls]
        unset.start(frame, mask)
        self.m.local.forget(slice(frame.base, frame.top), mask)
        _add(self.ready, (*calls, 0), mask)
        return frame

    def leave(self) -> tuple["Frame", Op]:
        """Return from a device function. Gives the caller's frame and its call."""
        *calls, index, _ = self.calls
        _add(self.ready, (*calls, index + 1), self.m.mask)
        caller = self.frames[tuple(calls)]
        return caller, caller.function.ops[index]

    def poll(self, place: "Place") -> None:
        """The running instruction reads what may be a flag."""
        launch, op = self.m.launch, self.m.op
        last_address, last_progress = self._polls.get(op, (place.address, launch.progress))
        if not np.array_equal(place.address, last_address):
            launch.progress += 1
        self._polls[op] = place.address, launch.progress
        self._poll_count += 1
        if launch.progress == last_progress or self._poll_count % _POLLS_PER_TURN == 0:
            self.polls_global |= place.region.space == "global"
            self.wait_in_vain(
                place.mask,
                lambda: (
                    f"this thread spins on {place.describe(*first_of(place.mask, place.index))}, "
                    "which no running thread will change"
                ),
            )

    def wait_in_vain(self, mask: Mask, explain: Callable[[], str]) -> None:
        """Let the other threads run before the running ones go round their loop again."""
        self._spin = Spin(self.m.op, mask, explain)
