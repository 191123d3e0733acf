"""Refuses a launch that would take too long, as soon as that can be foreseen.

Work is counted, not timed, so that every machine refuses the same launches. An instruction costs
a step for each of its registers, however few threads run it, and a load for each thread.
"""

import math
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .machine import Machine

LIMIT = 1e11  # about a minute
_PER_STEP = 5000
_PATIENCE = LIMIT / 30  # worth spending to learn by how much a launch is too large

_SHAPE = re.compile(r"mma.*\.m(\d+)n(\d+)k(\d+)")
_LOADS = {
    r"cp\.(reduce\.)?async\.bulk\.(tensor|shared|global)": 2000,
    r"mbarrier|atom|red\.": 100,
    r"cp\.async\.c|ldmatrix|stmatrix|wmma|st\.": 60,
    r"fma.*f64|dp4a": 30,
}


class TooLarge(ValueError):
    """A launch is too much work to simulate. `factor` says how many times over."""

    def __init__(self, factor: float, detail: str = "") -> None:
        super().__init__(
            f"this launch is about {factor:,.1f} times too large for the simulator{detail}"
        )
        self.factor = factor


@cache
def load_of(opcode: str) -> int:
    """What each thread adds to the cost of an instruction."""
    if shape := _SHAPE.search(opcode):
        threads = 128 if opcode.startswith("wgmma") else 32
        return math.prod(map(int, shape.groups())) // threads * (2 if ".s32" in opcode else 10)
    return next((load for start, load in _LOADS.items() if re.match(start, opcode)), 3)


class Budget:
    def __init__(self, threads: int, batch_threads: int) -> None:
        self.batch_threads = batch_threads
        self.threads_left = threads  # in batches that have not ended
        self.spent = 0

    def _work(self, m: "Machine", threads: int) -> int:
        """For so many threads to get as far as this batch has."""
        batches = -(-threads // self.batch_threads)
        return m.scheduler.steps * _PER_STEP * batches + m.scheduler.load * threads

    def foresee(self, m: "Machine", more_steps: float) -> None:
        """A running loop will take `more_steps` more, or 0 if there is no telling."""
        growth = 1 + more_steps / m.scheduler.steps
        total, own = self.spent + growth * self._work(m, self.threads_left), self._work(m, m.size)
        if total <= LIMIT:
            return
        if more_steps or (own > _PATIENCE and self.threads_left > m.size):
            raise TooLarge(total / LIMIT, f", judging by the loop at {m.op.where}")
        if self.spent + own > LIMIT:
            raise m.fault(
                "endless loop, as far as the simulator can tell: the launch has used all the work "
                "allowed, and this loop is still running"
            )

    def end_batch(self, m: "Machine") -> None:
        self.spent += self._work(m, m.size)
        self.threads_left -= m.size
        total = self.spent + self._work(m, self.threads_left)
        if self.threads_left and total > LIMIT:
            raise TooLarge(total / LIMIT)
