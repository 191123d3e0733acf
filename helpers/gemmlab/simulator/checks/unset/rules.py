"""Which bits of an instruction's results are unset, given those of its operands."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np

from ...machine import Machine
from ...masks import NONE, WARP, Array, expand
from ...memory.marks import bits_type, whole
from ...ops import Op
from ..convergence import Rendezvous

Bits = dict[int, Array]  # by slot

_MOVES = re.compile(
    r"(mov|movmatrix|selp|slct|prmt|bfi|bfe|and|or|not|shl|shr|shf)\.|cvt(\.[su]\d+){2}$"
)
# Parts of their results, or all after a factor of 0, do not depend on every operand.
_PRODUCTS = re.compile(r"w?mma\.|dp[24]a|(mul|mad)\.(lo|hi|wide)(?!\.cc)|(?!set).*x2\b")


@cache
def only_moves_bits(opcode: str) -> bool:
    return _MOVES.match(opcode) is not None


def differences(m: Machine, marked: Bits, evaluate: Callable[[], list[Array]]) -> list[Array]:
    """The bits that change when the unset ones go from all zeros to all ones, which is NaN."""
    before, outcomes = m.registers, []
    for fill in (lambda value, bits: value & ~bits), np.bitwise_or:
        m.registers = list(before)
        for slot, bits in marked.items():
            m.registers[slot] = fill(before[slot].view(bits.dtype), bits)
        outcomes.append([_as_bits(each) for each in evaluate()])
    m.registers = before
    return [low ^ high for low, high in zip(*outcomes, strict=True)]


def written_by(m: Machine, run: Callable[[Machine], None]) -> list[Array]:
    """What `run` would leave in the instruction's destinations."""
    registers, preserved = m.registers, m.preserved
    m.registers, m.preserved = list(registers), 0
    run(m)
    results = [_as_bits(m.registers[slot]) for slot in m.op.writes]
    m.registers, m.preserved = registers, preserved
    return results


def _as_bits(value: Array) -> Array:
    return value if value.dtype == bool else value.view(bits_type(value.itemsize))


def results(m: Machine, op: Op, marked: Bits) -> list[Array]:
    """The unset bits of each destination."""
    run, widths = op.run, [op.function.widths[slot] for slot in op.writes]
    assert run
    if op.name == "wgmma.mma_async":
        return _accumulated(m, op, marked)
    if op.name == "shfl.sync" and list(marked) == [op.function.slots.get(op.operands[1])]:
        return _shuffled(m, op, *marked.values())
    if only_moves_bits(op.opcode) or (op.name == "xor" and len(marked) == 1):
        return differences(m, marked, lambda: written_by(m, run))
    if _PRODUCTS.match(op.opcode):
        changed = differences(m, marked, lambda: written_by(m, run))
        return [_widen(bits, 2 if "f16" in op.opcode else bits.itemsize) for bits in changed]
    threads = NONE
    for bits in marked.values():
        threads = threads | (bits != 0)
    return [whole(threads, width) for width in widths]


def _widen(bits: Array, width: int) -> Array:
    """One unset bit spoils its whole element of `width` bytes."""
    elements = np.ascontiguousarray(bits).view(bits_type(width))
    return whole(elements != 0, width).view(bits.dtype)


def _shuffled(m: Machine, op: Op, bits: Array) -> list[Array]:
    assert isinstance(op.gate, Rendezvous)
    moved = op.gate.compute(bits, *(read(m) for read in op.gate.reads[1:]))[0]
    return [moved, NONE][: len(op.writes)]


def _accumulated(m: Machine, op: Op, marked: Bits) -> list[Array]:
    """A `wgmma` that does not accumulate never looks at its accumulators."""
    rows = [NONE, NONE]  # a lane holds parts of two rows, and shares each with three neighbours
    for position, name in enumerate(op.vector(op.operands[1])):
        if (bits := marked.get(op.function.slots.get(name, -1))) is not None:
            lanes = expand(bits != 0, (*bits.shape[:2], WARP))
            quads = lanes.reshape(*bits.shape[:2], -1, 4).any(3).repeat(4, 2)
            rows[position % 2] = rows[position % 2] | quads
    keeps, per_row = op.reader(op.operands[3], "pred")(m), 1 if "k16.f16" in op.opcode else 2
    return [
        whole(rows[position // per_row % 2] | keeps & (marked.get(slot, NONE) != 0), 4)
        for position, slot in enumerate(op.writes)
    ]
