"""What the instructions that look across a warp's lanes compute."""

from collections.abc import Sequence

import numpy as np

from ..sass import Instruction
from .integers import Compute, decodes
from .operands import result_count
from .registers import LANES, ONE, Array, Registers, integer


def _of_lane(r: Registers, value: Array, lane: Array) -> Array:
    if value.shape[1] == 1:
        return value
    rows = len(r.active)
    lane = np.broadcast_to(lane, (rows, lane.shape[1]))
    return np.take_along_axis(np.broadcast_to(value, r.active.shape), lane, 1)


@decodes("R2UR")
def _to_uniform(op: Instruction, sources: list[str]) -> Compute:
    read, says_if_lanes_differ = integer(sources[0]), result_count(op) > 1

    def compute(r: Registers) -> Sequence[Array]:
        first = _of_lane(r, read(r), r.active.argmax(1, keepdims=True))
        return [(read(r) != first).astype(np.int64), first] if says_if_lanes_differ else [first]

    return compute


@decodes("ELECT")
def _elect(op: Instruction, sources: list[str]) -> Compute:
    def compute(r: Registers) -> Sequence[Array]:
        leader = r.active.argmax(1, keepdims=True)
        return (leader == LANES).astype(np.int64), leader

    return compute


@decodes("VOTE VOTEU")
def _vote(op: Instruction, sources: list[str]) -> Compute:
    read, first = integer(sources[0]), 2 - result_count(op)

    def compute(r: Registers) -> Sequence[Array]:
        ballot, voters = (((x & r.active) << LANES).sum(1, keepdims=True) for x in (read(r), ONE))
        agreed = {"ANY": ballot != 0, "ALL": ballot == voters, "EQ": ballot % (voters | 1) == 0}
        return (ballot, agreed[op.modifiers[0]].astype(np.int64))[first:]

    return compute


@decodes("SHFL")
def _shuffle(op: Instruction, sources: list[str]) -> Compute:
    (value, amount, bounds), mode = map(integer, sources), op.modifiers[0]

    def compute(r: Registers) -> Sequence[Array]:
        by, segment = amount(r) & 31, bounds(r) >> 8 & 31
        start = LANES & segment
        edge = start | bounds(r) & 31 & ~segment
        ways = {"UP": LANES - by, "DOWN": LANES + by, "BFLY": LANES ^ by}
        lane = ways.get(mode, start | by & ~segment)
        is_inside = lane >= edge if mode == "UP" else lane <= edge
        return is_inside.astype(np.int64), _of_lane(r, value(r), np.where(is_inside, lane, LANES))

    return compute


def barrier_result(barrier: Instruction) -> Compute:
    """For __syncthreads_or and its kin: the count and the verdict that B2R fetches afterwards."""
    read = integer(barrier.operands[-1])

    def compute(r: Registers) -> Sequence[Array]:
        block = np.unique(r.blocks[:, 0], return_inverse=True)[1]
        ayes, voters = (
            np.bincount(block, (x & r.active).sum(1)).astype(np.int64)[block, None]
            for x in (read(r), ONE)
        )
        return ayes, (ayes == voters if "AND" in barrier.modifiers else ayes > 0).astype(np.int64)

    return compute
