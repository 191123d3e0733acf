"""Refuses a launch that would take too long, as soon as that can be foreseen.

Work is counted, not timed, so that every machine refuses the same launches.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .machine import Machine

LIMIT = 1.5e11  # about a minute
_OVERHEAD = 4000  # calling numpy at all costs as much as this many threads
_PATIENCE = 1e10  # work worth spending to learn by how much a launch is too large


class TooLarge(ValueError):
    """A launch is too much work to simulate. `factor` says how many times over."""

    def __init__(self, factor: float, detail: str = "") -> None:
        super().__init__(
            f"this launch is about {factor:,.1f} times too large for the simulator{detail}"
        )
        self.factor = factor


def cost_per_step(threads: int, batches: int = 1) -> int:
    return threads + _OVERHEAD * batches


class Budget:
    def __init__(self, threads: int, batch_threads: int) -> None:
        self.batch_threads = batch_threads
        self.threads_left = threads  # in batches that have not ended
        self.spent = 0.0

    def _projection(self, steps: float) -> float:
        """The whole launch, if all its remaining blocks take this many steps."""
        batches = -(-self.threads_left // self.batch_threads)
        return self.spent + steps * cost_per_step(self.threads_left, batches)

    def check(self, steps: float) -> None:
        if (work := self._projection(steps)) > LIMIT:
            raise TooLarge(work / LIMIT)

    def foresee(self, m: "Machine", more_steps: float, is_sure: bool) -> None:
        """A running loop will take at least `more_steps`; `is_sure` if its end is in sight."""
        steps = m.scheduler.steps
        work = self._projection(steps + more_steps)
        if work <= LIMIT:
            return
        own = cost_per_step(m.size)
        if steps * own > LIMIT:
            raise m.fault(
                "endless loop, as far as the simulator can tell: the launch has used all the work "
                "allowed, and this loop is still running"
            )
        if is_sure or (steps * own > _PATIENCE and self.threads_left > m.size):
            raise TooLarge(work / LIMIT, f", judging by the loop at {m.op.where}")

    def end_batch(self, m: "Machine") -> None:
        self.spent += m.scheduler.steps * cost_per_step(m.size)
        self.threads_left -= m.size
        if self.threads_left:
            self.check(m.scheduler.steps)
