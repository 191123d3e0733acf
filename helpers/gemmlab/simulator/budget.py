"""Refuses a launch that would take too long, as soon as that can be foreseen.

Work is counted, not timed, so that every machine refuses the same launches. An instruction costs
a step for each of its registers, however few threads run it, and a load for each thread.
"""

import math
import re
from dataclasses import dataclass
from functools import cache

from gemmlab.errors import Diagnosis

LIMIT = 1e11  # about a minute
MAX_ARRAY_BYTES = 1 << 30
MAX_RECORD_BYTES = 1 << 30  # of the stamps and backups that a launch keeps for global memory
MAX_LOCAL_BYTES = 1 << 27  # of the stacks of one batch
MAX_PRINTED = 1 << 20  # characters
_PER_STEP = 5000
_PATIENCE = LIMIT / 30  # worth spending to learn by how much a launch is too large

_SHAPE = re.compile(r"mma.*\.m(\d+)n(\d+)k(\d+)")
_LOADS = {
    r"cp\.(reduce\.)?async\.bulk\.(tensor|shared|global)": 2000,
    r"mbarrier|atom|red\.": 100,
    r"cp\.async\.c|ldmatrix|stmatrix|wmma|st\.": 60,
    r"fma.*f64|dp4a": 30,
}


class TooLarge(Diagnosis, ValueError):
    """Too much to simulate: `factor` times the `limit` on "work", "blocks" or "memory"."""

    def __init__(
        self, factor: float, detail: str = "", limit: str = "work", what: str = "this launch"
    ) -> None:
        super().__init__(f"{what} is about {factor:,.1f} times too large for the simulator{detail}")
        self.factor, self.limit = factor, limit


@cache
def load_of(opcode: str) -> int:
    """What each thread adds to the cost of an instruction."""
    if shape := _SHAPE.search(opcode):
        threads = 128 if opcode.startswith("wgmma") else 32
        return math.prod(map(int, shape.groups())) // threads * (2 if ".s32" in opcode else 10)
    return next((load for start, load in _LOADS.items() if re.match(start, opcode)), 3)


def steps_for_products(count: int) -> int:
    """The cost of an instruction whose shape is known only when it runs."""
    return count * 10 // _PER_STEP


@dataclass(slots=True)
class Effort:
    """What a batch of so many threads has done so far."""

    threads: int
    steps: int = 0
    load: int = 0


class Budget:
    def __init__(self, threads: int, batch_threads: int, limit: float | None = None) -> None:
        self.limit = limit or LIMIT
        self.batch_threads = batch_threads
        self.threads_left = threads  # in batches that have not ended
        self.spent = 0  # by the batches that have ended
        self.done = 0  # the same, with the running one as it was last seen
        self._record_bytes = 0

    def reserve(self, nbytes: int) -> None:
        """Ask for memory to keep records in, before taking it."""
        self._record_bytes += nbytes
        if self._record_bytes > MAX_RECORD_BYTES:
            detail = f", which has {MAX_RECORD_BYTES >> 20} MiB to check the arrays that it writes"
            raise TooLarge(self._record_bytes / MAX_RECORD_BYTES, detail, "memory")

    def _work(self, batch: Effort, threads: int) -> int:
        """For so many threads to get as far as this batch has."""
        batches = -(-threads // self.batch_threads)
        return batch.steps * _PER_STEP * batches + batch.load * threads

    def foresee(self, batch: Effort, more_steps: float, loop: str) -> None:
        """The loop at this line will take `more_steps` more, or 0 if there is no telling."""
        growth, own = 1 + more_steps / batch.steps, self._work(batch, batch.threads)
        total = self.spent + growth * self._work(batch, self.threads_left)
        self.done = self.spent + own
        has_followers = own > _PATIENCE and self.threads_left > batch.threads
        if total > self.limit and (more_steps or has_followers):
            raise TooLarge(total / self.limit, f", judging by the loop at {loop}")

    def end_batch(self, batch: Effort) -> None:
        self.done = self.spent = self.spent + self._work(batch, batch.threads)
        self.threads_left -= batch.threads
        total = self.spent + self._work(batch, self.threads_left)
        if self.threads_left and total > self.limit:
            raise TooLarge(total / self.limit)
