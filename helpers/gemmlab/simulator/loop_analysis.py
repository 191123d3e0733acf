"""What can be told about a loop from its instructions: what steers it, and how far it has to go."""

import re
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from .masks import Mask, first_of
from .ops import Op
from .ptx import split_operands

if TYPE_CHECKING:
    from .flow import Block
    from .function import Function
    from .machine import Machine

FOR_EVER = float("inf")

_READS_MEMORY = ("ld", "atom", "mbarrier", "bar", "wmma.load")
_INTEGER_TEST = re.compile(r"setp\.(\w+)\.([sub])(\d+)$")
_LINEAR = re.compile(r"(add|sub|mov|cvt)(\.[sub]\d+)+$")


class _NotCounted(Exception):
    """The loop's exit does not hang on a counter with a fixed step."""


class Loop:
    def __init__(self, function: "Function", start: int, end: int) -> None:
        self.function = function
        self.start, self.end = start, end
        self.ops = function.ops[start:end]

    @cached_property
    def _definitions(self) -> dict[str, list[Op]]:
        definitions = defaultdict(list)
        for op in self.ops:
            for name in op.register_names()[1]:
                definitions[name].append(op)
        return dict(definitions)

    def _is_carried(self, name: str) -> bool:
        """Whether a register takes a value from one trip to the next."""
        slot = self.function.slots.get(name)
        return slot is not None and bool(self.function.live_at(self.start) >> slot & 1)

    @cached_property
    def control(self) -> tuple[list[int], bool]:
        """The registers that decide the branches, and whether memory has a say too."""
        frontier = [op.guard.lstrip("! ") for op in self.ops if op.guard]
        frontier += [op.register_names()[0][0] for op in self.ops if op.opcode.startswith("brx")]
        calls = [op for op in self.ops if op.opcode.startswith("call")]
        deciding, external = set(), any("vprintf" not in op.text for op in calls)
        while frontier:
            if (name := frontier.pop()) not in deciding:
                deciding.add(name)
                for op in self._definitions.get(name, []):
                    frontier += op.register_names()[0]
                    external |= op.opcode.startswith(_READS_MEMORY)
        slots = [self.function.slots[name] for name in deciding if self._is_carried(name)]
        return sorted(slots), external

    @cached_property
    def reads_time(self) -> bool:
        return any("%clock" in op.text or "%globaltimer" in op.text for op in self.ops)

    @cached_property
    def exits(self) -> list["Block"]:
        blocks = {op.block for op in self.ops}
        return [block for block in blocks if not blocks.issuperset(block.successors)]

    @cached_property
    def _exit_test(self) -> Op | None:
        """The comparison that alone decides when to leave, if there is one."""
        if len(self.exits) != 1:
            return None
        (block,) = self.exits
        guards = [op.guard for op in self.function.ops[block.start : block.end] if op.guard]
        tests = self._definitions.get(guards[-1].lstrip("! "), []) if guards else []
        return tests[0] if len(tests) == 1 else None

    def trips_left(self, m: "Machine", mask: Mask) -> float | None:
        """How often the first thread of `mask` will still go round, if a counter tells."""
        test = self._exit_test
        form = _INTEGER_TEST.match(test.opcode) if test else None
        if not test or not form:
            return None
        try:
            (a, a_step), (b, b_step) = (
                self._progression(m, mask, text) for text in split_operands(test.text)[1:]
            )
        except _NotCounted:
            return None
        if a_step == b_step:
            return None
        trips = (b - a) / (a_step - b_step)
        counts_on_wrapping = form[2] == "u" and form[1] not in ("eq", "ne")
        return FOR_EVER if trips < -2 and not counts_on_wrapping else max(trips - 1, 0)

    def _value(self, m: "Machine", mask: Mask, text: str) -> int:
        op, slot = m.op, self.function.slots.get(text)
        if slot is not None and not self.function.live_at(op.index) >> slot & 1:
            raise _NotCounted  # what a dead register holds may be another thread's leftovers
        bits = 64 if slot is None else 8 * op.width(text)
        return first_of(mask, op.reader(text, f"s{bits}")(m))[0]

    def _terms(self, name: str) -> list[tuple[int, str]]:
        """A register's one definition in the loop, as a sum of signed operands."""
        op, *others = self._definitions[name]
        if others or op.guard or not _LINEAR.match(op.opcode) or "{" in op.text:
            raise _NotCounted
        signs = (1, -1) if op.opcode.startswith("sub") else (1, 1)
        return list(zip(signs, split_operands(op.text)[1:], strict=False))

    def _progression(self, m: "Machine", mask: Mask, text: str) -> tuple[int, int]:
        """An operand's value now, and what each trip adds to it."""
        if text not in self._definitions:
            return self._value(m, mask, text), 0
        if self._is_carried(text):
            step, copies = self._increment(m, mask, text, text)
            if copies != 1:
                raise _NotCounted
            return self._value(m, mask, text), step
        terms = [(sign, *self._progression(m, mask, each)) for sign, each in self._terms(text)]
        return sum(s * value for s, value, _ in terms), sum(s * step for s, _, step in terms)

    def _increment(self, m: "Machine", mask: Mask, name: str, counter: str) -> tuple[int, int]:
        """The definition of `name` as a constant plus so many times `counter`."""
        constant = copies = 0
        for sign, text in self._terms(name):
            if text == counter:
                part = 0, 1
            elif text not in self._definitions:
                part = self._value(m, mask, text), 0
            elif self._is_carried(text):
                raise _NotCounted
            else:
                part = self._increment(m, mask, text, counter)
            constant, copies = constant + sign * part[0], copies + sign * part[1]
        return constant, copies
