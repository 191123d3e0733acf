"""Choosing the few blocks that are traced, and how many of the grid's each stands for."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .launch import Launch
from .sass import Instruction
from .tracing.trace import Trace, weighted
from .tracing.walking import Walk

NEGLIGIBLE = 0.015  # of the grid
WORK_FOR_ALL = 150_000  # as Walk counts it
MOST_SAMPLES = 24


@dataclass
class Sample:
    trace: Trace
    guesses: set[Instruction]
    work: int
    blocks: float = 0

    @property
    def instructions(self) -> int:
        return sum(n * len(v.block.ops) * int(v.warps.sum()) for v, n in weighted(self.trace))


def sample_blocks(launch: Launch) -> list[Sample]:
    """The block that stands for the most instructions comes first."""

    def traced(index: tuple[int, ...], blocks: float) -> Sample:
        walk = Walk(launch, np.ravel_multi_index(np.reshape(index, (3, 1)), launch.grid, order="F"))
        return Sample(walk.run(), walk.guesses, walk.work, blocks)

    # Blocks differ at the far edge of each side, where tiles hang over. Some also differ inside,
    # as in a triangular product, and two opposite corners show that.
    inner = [max(side - 1, 1) for side in launch.grid]
    samples = [traced((inner[0] - 1, 0, 0), float(np.prod(inner)))]
    most = min(WORK_FOR_ALL // samples[0].work, MOST_SAMPLES)
    if most > 1 and np.prod(inner) > 1:
        other = traced((0, inner[1] - 1, inner[2] - 1), 0)
        if abs(other.instructions / samples[0].instructions - 1) > 0.05:
            return _by_weight(
                [traced(at, launch.blocks / most) for at in _spread(launch.grid, most)]
            )
    edges = product(
        *(
            [(side // 2 - (side == 2), side - 1), (side - 1, 1)][: 1 + (side > 1)]
            for side in launch.grid
        )
    )
    for places in list(edges)[1:]:
        index, counts = zip(*places, strict=True)
        blocks = float(np.prod(np.maximum(counts, 1)))
        if blocks > NEGLIGIBLE * launch.blocks and len(samples) + 1 < most:
            samples.append(traced(index, blocks))
        else:
            samples[0].blocks += blocks
    return _by_weight(samples)


def _spread(grid: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """Points that cover the grid evenly, along each side and across it."""
    steps = 1 / count, 0.618034, 0.754878
    return [
        tuple(int(((i + 0.5) * step) % 1 * side) for step, side in zip(steps, grid, strict=True))
        for i in range(count)
    ]


def _by_weight(samples: list[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: -sample.blocks * sample.instructions)
