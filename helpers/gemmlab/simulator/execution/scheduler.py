"""Decides which threads of a batch run next.

Threads at the same instruction run it together. The earliest instruction with threads goes
first, which brings diverged threads back together. Threads that wait at a gate, or spin on a
flag, stand aside until nothing else can run.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import cast

from ..checks.mbarriers import mbarriers_of
from ..checks.unset import registers as unset
from ..machine import Machine
from ..machine.control import gather
from ..machine.faults import Position
from ..masks import ALL, NONE, Mask, split
from ..ops import Op
from .loops import LoopWatch

_TURNS_PER_PAUSE = 64


class Scheduler:
    def __init__(self, m: Machine) -> None:
        self.m, self.control = m, m.control
        self.loops = LoopWatch(m)
        m.control.on_repeat = self.loops.repeat
        unset.start(m.frames[()], ALL)

    def dismantle(self) -> None:
        self.m.dismantle()

    def run(self) -> Iterator[None]:
        """Run to the end, pausing whenever blocks of another batch might be needed."""
        m, control = self.m, self.control
        for turn in itertools.count(1):
            before = m.effort.steps
            while control.ready:
                self._run_from(min(control.ready))
                m.trail.end(m.op.index + 1)
                if m.after_stretch:
                    m.after_stretch()
            if not (control.held or control.spinning):
                m.clocks.judge_writes()
                return mbarriers_of(m).check_all_awaited()
            stuck = self.loops.is_stuck() if control.spinning else m.effort.steps == before
            if stuck and not (control.spinning and control.polls_global):
                raise self.loops.deadlock()
            if stuck or (control.polls_global and turn % _TURNS_PER_PAUSE == 0):
                m.clocks.judge_writes()
                yield
            control.ready, control.held = control.held, {}
            while control.spinning:
                gather(control.ready, *control.spinning.popitem())

    def _survey(self, index: int) -> int:
        """Note which registers the other threads need. Return where to stop and look again."""
        depth, function = len(self.m.calls), self.m.frame.function
        control = self.control
        preserved, meeting = 0, function.ops[index].block.end
        for places in (control.ready, control.held, control.spinning):
            for position in places:
                if position[:depth] == self.m.calls:
                    other = position[depth]
                    preserved |= function.live_at(other)
                    if index < other < meeting:
                        meeting = other
        self.m.preserved = preserved
        return meeting

    def _run_from(self, position: Position) -> None:
        """Run one set of threads until they jump, are held, or meet others."""
        m, control = self.m, self.control
        if position in control.held:
            gather(control.ready, position, control.held.pop(position))
        m.enter(position, control.ready.pop(position))
        ops = cast("list[Op]", m.frame.function.ops)
        marks, counter, effort = m.frame.marks, m.launch.counter, m.effort
        index = position[-1]
        m.trail.begin(m.calls, index, m.mask, m.launch.time)
        meeting = self._survey(index)
        if control.on_run:
            control.on_run(m.op)
        while index != meeting:
            m.op = op = ops[index]
            run = op.run or op.decode()
            if op.gate:
                before = m.mask
                self._pass_gate(op)
                if m.mask is not before:
                    m.trail.end(index)
                    m.trail.begin(m.calls, index, m.mask, m.launch.time)
                    if m.mask is NONE:
                        return
                    meeting = self._survey(index)
            if m.watcher:
                m.watcher(m, op)
            if marks and not marks.keys().isdisjoint(op.slots):
                unset.follow(m, op)
            if counter:
                counter.instruction(op, m.mask, m.shape)
            effort.steps += op.steps
            effort.load += op.load
            index += 1
            if op.plain:
                run(m)
            elif op.jumps:
                if op.condition:
                    m.mask, others = split(m.mask, op.condition(m))
                    gather(control.ready, (*m.calls, index), others)
                if m.mask is not NONE:
                    run(m)
                return
            elif op.condition and not op.gate:
                self._run_guarded(op.condition(m), run)
            else:
                run(m)
        gather(control.ready, (*m.calls, index), m.mask)

    def _run_guarded(self, condition: Mask, run: Callable[[Machine], None]) -> None:
        m = self.m
        mask, preserved = m.mask, m.preserved
        m.mask, others = split(mask, condition)
        if m.mask is not NONE:
            m.preserved = preserved if others is NONE else -1
            run(m)
        m.mask, m.preserved = mask, preserved

    def _pass_gate(self, op: Op) -> None:
        m, control = self.m, self.control
        if op.condition:
            m.mask, others = split(m.mask, op.condition(m))
            gather(control.ready, (*m.calls, op.index + 1), others)
        if m.mask is not NONE:
            assert op.gate
            admitted = op.gate.admit(m)
            if admitted is not ALL and admitted is not m.mask:
                m.mask, others = split(m.mask, admitted)
                gather(control.held, (*m.calls, op.index), others)
