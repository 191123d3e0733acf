"""Holds back the fault of a load that the compiler may have moved out of its `if`.

`c ? s[0] : 0` becomes a load by every thread and a selection. So a bad load from a fixed address
only marks its register, and the fault is raised if the value reaches memory or a branch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import KernelError
from .masks import NONE, Mask, simplify, some
from .ops import Op

if TYPE_CHECKING:
    from .machine import Machine


@dataclass(frozen=True)
class _Mark:
    threads: Mask
    load: Op
    fault: Callable[[Mask], KernelError]  # given the threads that use the value


class Suspects(dict[tuple[int, int], _Mark]):
    """The marked registers, by frame and slot."""

    def mark(self, m: "Machine", threads: Mask, fault: Callable[[Mask], KernelError]) -> None:
        for slot in m.op.writes:
            self._assign(m, slot, _Mark(threads, m.op, fault))

    def _assign(self, m: "Machine", slot: int, mark: _Mark | None) -> None:
        """The active threads write a register, with a marked value or a sound one."""
        key = id(m.frame), slot
        old = self.pop(key, None)
        kept = NONE if old is None else old.threads if m.op.guard else old.threads & ~m.mask
        if (source := mark or old) and some(threads := kept | (mark.threads if mark else NONE)):
            self[key] = _Mark(simplify(threads), source.load, source.fault)

    def follow(self, m: "Machine", op: Op) -> None:
        """Pass marks on through the instruction that is about to run."""
        found = None
        for slot in op.reads:
            mark = self.get((id(m.frame), slot))
            if mark and some(users := mark.threads & m.mask & _chosen(m, op, slot)):
                if op.gate or not op.writes or "[" in op.text:
                    m.op = mark.load
                    raise mark.fault(users)
                found = _Mark(users | found.threads if found else users, mark.load, mark.fault)
        for slot in op.writes:
            self._assign(m, slot, found)


def _chosen(m: "Machine", op: Op, slot: int) -> Mask:
    """The threads whose result depends on this operand."""
    if op.name != "selp":
        return m.mask
    first, second, predicate = (op.function.slots.get(text) == slot for text in op.operands[1:])
    return np.where(op.reader(op.operands[3], "pred")(m), first, second) | predicate
