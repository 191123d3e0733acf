"""How far a loop has yet to go, as its counter tells."""

import re
from typing import cast

from ..machine import Machine
from ..masks import Mask, first_of
from ..ops import Op
from ..ptx.loops import Loop
from ..ptx.syntax import split_operands

FOR_EVER = float("inf")

_INTEGER_TEST = re.compile(r"setp\.(\w+)\.([sub])(\d+)$")
_LINEAR = re.compile(r"(add|sub|mov|cvt)(\.[sub]\d+)+$")


class _NotCounted(Exception):
    """The loop's exit does not hang on a counter with a fixed step."""


class TripCount:
    """Of a loop that the threads of `mask` are about to go round again."""

    def __init__(self, loop: Loop, m: Machine, mask: Mask) -> None:
        self.loop, self.m, self.mask = loop, m, mask

    def left(self) -> float | None:
        """How often the first thread will still go round, if a counter tells."""
        test = self.loop.exit_test
        form = _INTEGER_TEST.match(test.opcode) if test else None
        if not test or not form:
            return None
        try:
            (a, a_step), (b, b_step) = (
                self._progression(text) for text in split_operands(test.text)[1:]
            )
        except _NotCounted:
            return None
        if a_step == b_step:
            return None
        trips = (b - a) / (a_step - b_step)
        counts_on_wrapping = form[2] == "u" and form[1] not in ("eq", "ne")
        return FOR_EVER if trips < -2 and not counts_on_wrapping else max(trips - 1, 0)

    def _value(self, text: str) -> int:
        op, slot = cast(Op, self.m.op), self.loop.function.slots.get(text)
        if slot is not None and not self.loop.function.live_at(op.index) >> slot & 1:
            raise _NotCounted  # what a dead register holds may be another thread's leftovers
        bits = 64 if slot is None else 8 * op.width(text)
        return first_of(self.mask, op.reader(text, f"s{bits}")(self.m))[0]

    def _terms(self, name: str) -> list[tuple[int, str]]:
        """A register's one definition in the loop, as a sum of signed operands."""
        op, *others = self.loop.definitions[name]
        if others or op.guard or not _LINEAR.match(op.opcode) or "{" in op.text:
            raise _NotCounted
        signs = (1, -1) if op.opcode.startswith("sub") else (1, 1)
        return list(zip(signs, split_operands(op.text)[1:], strict=False))

    def _progression(self, text: str) -> tuple[int, int]:
        """An operand's value now, and what each trip adds to it."""
        if text not in self.loop.definitions:
            return self._value(text), 0
        if self.loop.is_carried(text):
            step, copies = self._increment(text, text)
            if copies != 1:
                raise _NotCounted
            return self._value(text), step
        terms = [(sign, *self._progression(each)) for sign, each in self._terms(text)]
        return sum(s * value for s, value, _ in terms), sum(s * step for s, _, step in terms)

    def _increment(self, name: str, counter: str) -> tuple[int, int]:
        """The definition of `name` as a constant plus so many times `counter`."""
        constant = copies = 0
        for sign, text in self._terms(name):
            if text == counter:
                part = 0, 1
            elif text not in self.loop.definitions:
                part = self._value(text), 0
            elif self.loop.is_carried(text):
                raise _NotCounted
            else:
                part = self._increment(text, counter)
            constant, copies = constant + sign * part[0], copies + sign * part[1]
        return constant, copies
