"""Instructions in which the lanes of a warp work together: shuffles, votes and the like."""

from collections.abc import Callable

import numpy as np

from ..checks.convergence import Rendezvous, lane_bits
from ..machine import Machine
from ..masks import LANES, WARP, Array, expand, squeeze
from ..ops import Op, Run, instruction

_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)
_NEIGHBOURS = {"up": np.subtract, "down": np.add, "bfly": np.bitwise_xor}
_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _collective(op: Op, compute: Callable[..., list[Array]], result: str, *sources: str) -> Run:
    """`compute` takes the sources and the member mask. It gives a value, and maybe a predicate."""
    op.gate = gate = Rendezvous(op.readers(*sources, "b32"), compute)
    targets = op.operands[0].split("|")
    writes = [op.writer(*pair) for pair in zip(targets, (result, "pred"), strict=False)]

    def run(m: Machine) -> None:
        for write, value in zip(writes, gate.results(m), strict=False):
            write(m, value)

    return run


def _all_lanes(value: Array) -> Array:
    return expand(value, (*value.shape[:2], WARP))


@instruction("bar.warp.sync")
def _sync_warp(op: Op) -> Run:
    op.gate = Rendezvous([op.reader(op.operands[0], "b32")], lambda members: [])
    return lambda m: None


@instruction("shfl.sync")
def _shuffle(op: Op) -> Run:
    mode, kind = op.need("idx", *_NEIGHBOURS), op.type()

    def shuffle(values: Array, operand: Array, control: Array, members: Array) -> list[Array]:
        amount, segment = operand & 31, control >> 8 & 31
        bound = LANES & segment | control & 31 & ~segment
        if mode == "idx":
            source = LANES & segment | amount & ~segment
        else:
            source = _NEIGHBOURS[mode](LANES, amount)
        valid = source >= bound if mode == "up" else source <= bound
        source = np.where(valid, source, LANES)
        if values.shape[2] == 1:
            return [values, valid]
        if source.size == WARP:
            result = values.take(source.reshape(-1), axis=2)
        else:
            result = np.take_along_axis(values, source, axis=2)
        return [squeeze(result) if mode == "idx" else result, valid]

    return _collective(op, shuffle, kind, kind, "s32", "s32")


@instruction("vote.sync")
def _vote(op: Op) -> Run:
    mode = op.need("all", "any", "uni", "ballot")

    def vote(predicate: Array, members: Array) -> list[Array]:
        ayes = lane_bits(predicate) & members
        everyone, nobody = ayes == members, ayes == 0
        return [{"ballot": ayes, "all": everyone, "any": ~nobody, "uni": everyone | nobody}[mode]]

    return _collective(op, vote, op.type(), "pred")


@instruction("redux.sync")
def _reduce(op: Op) -> Run:
    name, kind = op.need(*_REDUCTIONS), op.type()

    def reduce(values: Array, members: Array) -> list[Array]:
        limits = np.iinfo(values.dtype)
        identity = {"min": limits.max, "max": limits.min, "and": limits.max | limits.min}
        takes_part = members[..., None] & _BITS != 0
        terms = np.where(takes_part, _all_lanes(values)[:, :, None], identity.get(name, 0))
        return [_REDUCTIONS[name].reduce(terms, axis=-1, dtype=values.dtype)]

    return _collective(op, reduce, kind, kind)


@instruction("match")
def _match(op: Op) -> Run:
    op.ignore("sync")
    mode = op.need("any", "all")

    def match(values: Array, members: Array) -> list[Array]:
        equal = values[..., None] == values[:, :, None]
        peers = (equal * _BITS).sum(-1, np.uint32) & members
        return [peers] if mode == "any" else [peers * (peers == members), peers == members]

    return _collective(op, match, "b32", op.type())


@instruction("elect.sync")
def _elect(op: Op) -> Run:
    def elect(members: Array) -> list[Array]:
        leader = np.bitwise_count(~members & members - 1).astype(np.uint32)
        return [leader, leader == LANES]

    return _collective(op, elect, "b32")


@instruction("activemask")
def _active_mask(op: Op) -> Run:
    write = op.writer(op.operands[0], op.type())
    return lambda m: write(m, lane_bits(m.mask))
