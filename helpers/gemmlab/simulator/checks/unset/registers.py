"""Carries marks from register to register, and raises a fault where a marked value matters."""

from dataclasses import replace

import numpy as np

from ...machine import Machine
from ...machine.batch import Frame
from ...masks import ALL, LANES, Array, Mask, some
from ...memory.marks import ANY_SPACE, Mark, Origin, whole
from ...ops import Op
from ...ptx.idioms import is_one_of_several
from . import rules
from .blame import report_use

_NEVER_SET = Origin()


def start(frame: Frame, threads: Mask) -> None:
    """These threads enter a function, whose registers hold nothing yet."""
    function = frame.function
    for slot in function.read_before_written:
        bits = whole(threads, function.widths[slot])
        old = frame.marks.get(slot)
        frame.marks[slot] = Mark(bits | old.bits if old else bits, _NEVER_SET)


def assign(m: Machine, results: list[Array], origin: Origin, threads: Mask) -> None:
    """These threads write the instruction's destinations, with these bits unset, if any."""
    marks = m.frame.marks
    for position, slot in enumerate(m.op.writes):
        old = marks.pop(slot, None)
        if old and (m.op.guard or m.preserved >> slot & 1) and some(kept := old.bits * ~threads):
            marks[slot] = Mark(kept, old.origin)
        if results and some(bits := results[position] * threads):
            marks[slot] = Mark(bits | marks[slot].bits if slot in marks else bits, origin)


def follow(m: Machine, op: Op) -> None:
    """The instruction that is about to run reads or writes a marked register."""
    marks, threads = m.frame.marks, m.mask
    if op.condition:
        _forbid(m, [op.slot(op.guard.lstrip("! "))], threads, "decides a branch")
        threads = threads & op.condition(m)
    marked = {
        slot: bits
        for slot in op.reads
        if slot in marks and some(bits := marks[slot].bits * threads)
    }
    if not marked:
        return assign(m, [], _NEVER_SET, threads)

    _forbid(m, op.address_slots, threads & _lanes_with_addresses(op), "is used in an address")
    if op.name == "ldmatrix":
        return assign(m, [], _NEVER_SET, threads)
    origin = _origin(m, op, [marks[slot].origin for slot in marked], list(marked))
    if stored := op.stored:
        (bits,) = rules.differences(m, marked, lambda: [stored(m)])
        m.storing = Mark(bits, origin)
    elif op.jumps:
        _forbid(m, list(marked), threads, "decides a branch")
    elif "[" in op.text or not op.writes:
        use = "reaches memory" if "[" in op.text else f"steers a {op.name}"
        _forbid(m, list(marked), threads, use)
    else:
        assign(m, rules.results(m, op, marked), origin, threads)


def _forbid(m: Machine, slots: list[int], threads: Mask, use: str) -> None:
    for slot in slots:
        if (mark := m.frame.marks.get(slot)) and some(users := (mark.bits != 0) & threads):
            report_use(m, mark.origin, users, use)


def _lanes_with_addresses(op: Op) -> Mask:
    if op.name in ("ldmatrix", "stmatrix") and op.function.module.target > 75:
        return 8 * len(op.vector(op.operands[op.name == "stmatrix"])) > LANES
    return ALL


def _origin(m: Machine, op: Op, origins: list[Origin], slots: list[int]) -> Origin:
    """Where the instruction's unset result comes from: the least excusable of its operands."""
    origin = min(origins, key=lambda each: (len(each.may_copy_to), each.where is None))
    if origin.where is None and op.name in ("st", "mov") and "{" in op.text:
        # Beside fields that are set, a register that nothing writes is a struct's padding.
        fields = len(op.vector(op.operands[1]))
        unset = np.isin(op.reads, slots).sum()
        if unset < fields and op.function.written_slots.isdisjoint(slots):
            return Origin(m.location(), may_copy_to=ANY_SPACE)
    if origin.where is None and op.name == "st" and is_one_of_several(op):
        return Origin(m.location(), may_copy_to=("shared",))  # a list that is not full, say
    if origin.where is None:  # the compiler's own copies belong to no line
        return origin if op.name == "mov" else Origin(m.location())
    if origin.may_copy_to and not (op.stored or rules.only_moves_bits(op.opcode)):
        return replace(origin, may_copy_to=())
    return origin
