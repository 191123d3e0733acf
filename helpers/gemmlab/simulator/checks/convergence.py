"""Gates for instructions that a warp, or a warpgroup, must reach together."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gemmlab.findings import Kind

from ..machine import Machine
from ..machine.faults import Cause
from ..masks import (
    LANES,
    NONE,
    WARP,
    Array,
    Mask,
    any_lane,
    expand,
    first_of,
    simplify,
    some,
    split,
)
from ..ops import Gate, Reader


def lane_bits(mask: Mask) -> Array:
    """A mask as one 32-bit word for each warp."""
    lanes = np.ascontiguousarray(expand(mask, (*mask.shape[:2], WARP)))
    return np.packbits(lanes, axis=2, bitorder="little").view(np.uint32)


class _Converged(Gate):
    def __init__(self, threads: int) -> None:
        self.warps = threads // WARP

    def admit(self, m: Machine) -> Mask:
        admitted = self._whole_groups(m)
        m.clocks.converge(admitted)
        return admitted

    def _whole_groups(self, m: Machine) -> Mask:
        whole = m.mask if m.mask.shape[2] == 1 else ~any_lane(~m.mask)
        if self.warps == 1 or (whole.shape[1] == 1 and m.shape[1] % self.warps == 0):
            return whole
        warps = m.shape[1]
        padded = np.zeros((len(whole), -(-warps // self.warps) * self.warps), bool)
        padded[:, :warps] = whole[:, :, 0]
        groups = padded.reshape(len(whole), -1, self.warps).all(2)
        return groups.repeat(self.warps, 1)[:, :warps, None]

    def explain(self, m: Machine) -> Cause:
        unit = "warp" if self.warps == 1 else "warpgroup"
        return Kind.DIVERGENCE, (
            f"divergent {m.op.name}: all {self.warps * WARP} threads of a {unit} must run it "
            "together, and some never reach it"
        )


def converged(threads: int) -> Gate:
    """Admits only whole warps (32) or whole warpgroups (128)."""
    return _Converged(threads)


class _Exchange:
    """The lanes that are in the middle of one kind of warp instruction, and what they brought."""

    def __init__(self) -> None:
        self.waiting = NONE
        self.released = NONE  # their results are ready, but they have yet to take them
        self.operands: list[Array] = []
        self.results: list[Array] = []


def _exchanges(m: Machine) -> dict[str, _Exchange]:
    return defaultdict(_Exchange)


def _merge(mask: Mask, new: list[Array], old: list[Array]) -> list[Array]:
    return [np.where(mask, a, b) for a, b in zip(new, old, strict=True)]


class Rendezvous(Gate):
    """Admits a lane once all those in its member mask have come, or have exited.

    They may come to different copies of the instruction, as on any GPU since Volta. `compute`
    makes the results from everybody's operands, the last of which is the member mask.
    """

    def __init__(self, reads: list[Reader], compute: Callable[..., list[Array]]) -> None:
        self.reads, self.compute = reads, compute

    def results(self, m: Machine) -> list[Array]:
        return m.state(_exchanges)[m.op.opcode].results

    def admit(self, m: Machine) -> Mask:
        exchange = m.state(_exchanges)[m.op.opcode]
        freed, here = split(m.mask, exchange.released)
        done = NONE if here is NONE else self._meet(m, exchange, here)
        if done is m.mask:
            return done
        exchange.released = simplify((exchange.released | done) & ~m.mask)
        return freed | done

    def _meet(self, m: Machine, exchange: _Exchange, here: Mask) -> Mask:
        operands, present = [read(m) for read in self.reads], here
        if some(~operands[-1]) and some(outside := here & (operands[-1] >> LANES & 1 == 0)):
            raise m.fault(
                Kind.INVALID_OPERAND,
                f"{m.op.name} is run by a lane that its own mask leaves out",
                outside,
            )
        if exchange.waiting is not NONE:
            operands = _merge(here, operands, exchange.operands)
            present = simplify(exchange.waiting | here)
        exchange.operands = operands
        *values, members = operands
        done, exchange.waiting = present, NONE
        if present.shape[2] > 1:
            done, exchange.waiting = split(present, members & lane_bits(m.alive & ~present) == 0)
        if done is not NONE:
            # What one lane did before they met, the others may now rely on.
            m.clocks.release(done)
            m.clocks.catch_up(done)
            results = self.compute(*values, members & lane_bits(done))
            is_shared = exchange.released is not NONE
            exchange.results = _merge(done, results, exchange.results) if is_shared else results
        return done

    def explain(self, m: Machine) -> Cause:
        (missing,) = first_of(m.mask, self.reads[-1](m) & lane_bits(m.alive & ~m.mask))
        name = "__syncwarp" if m.op.name == "bar.warp.sync" else m.op.name
        return (
            Kind.DIVERGENCE,
            f"divergent {name}: its mask names lanes {missing:#010x}, which never reach it",
        )
