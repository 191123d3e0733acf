"""The record of what some warps did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .program import BasicBlock
from .registers import Array


@dataclass(slots=True, eq=False)
class Visit:
    """Some warps run a basic block."""

    block: BasicBlock
    warps: Array  # a mask
    # By instruction: an Access, an MBarrierUse, or a barrier's number and its warps. An instruction
    # that no lane took part in has none.
    effects: dict[int, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Repeat:
    """The period of a loop, which was traced once and then skipped `count` more times."""

    body: "Trace"
    count: int


Trace = list[Visit | Repeat]


def weighted(trace: Trace, weight: int = 1) -> Iterator[tuple[Visit, int]]:
    """Each visit, with how often it happens."""
    for item in trace:
        if isinstance(item, Repeat):
            yield from weighted(item.body, weight * (1 + item.count))
        else:
            yield item, weight
