"""Loads that look like bugs and are not, told apart by what becomes of their values."""

import re

from .function import Instruction
from .loops import loops_of

_TESTS_OR_RETURNS = re.compile(r"setp\..*\.[sub]\d+$|st\.param")
_COPIES = ("mov", "selp", "cvt.u", "prmt")


def _final_uses(load: Instruction, register: str) -> list[Instruction]:
    """The instructions that use a value, looking through those that only pass it on."""
    names, uses = [register], []
    for name in names:
        for op in load.function.uses.get(name, []):
            if op.opcode.startswith(_COPIES):
                names += [each for each in op.register_names()[1] if each not in names]
            else:
                uses.append(op)
    return uses


def seeds_compare_and_swap(load: Instruction) -> bool:
    """`old = *p` before an `atomicCAS` loop is only a first guess, so it may race."""
    return load.function.has_compare_and_swap and any(
        ".cas." in op.opcode for name in load.register_names()[1] for op in _final_uses(load, name)
    )


def _source(access: Instruction) -> tuple[object, ...]:
    """The same for all the loads, or all the stores, of one object."""
    return access.opcode[:2], access.where, access.where.column, ".param" in access.opcode


def is_one_of_several(access: Instruction) -> bool:
    """Whether a load or store may move just a piece of a struct."""
    block = access.function.ops[access.block.start : access.block.end]
    return sum(_source(op) == _source(access) for op in block) > 1


def may_copy_padding(load: Instruction) -> bool:
    """Copying a struct copies its padding, which nothing has written and nothing looks at."""
    if load.name != "ld":
        return False
    targets = load.register_names()[1]
    is_memcpy = load.opcode.endswith("8") and load.block in load.block.successors
    return (len(targets) > 1 or is_one_of_several(load) or is_memcpy) and any(
        all(op.opcode.startswith("st") for op in _final_uses(load, name)) for name in targets
    )


def polls_a_flag(load: Instruction) -> bool:
    """Whether a volatile load looks at a flag. `volatile` on ordinary data orders nothing."""
    function = load.function
    # The compiler may peel the first trip off a loop that waits.
    copies = [op for op in function.ops if op.opcode == load.opcode and op.where == load.where]
    for op in copies:
        loops = [loop for loop in loops_of(function).values() if loop.start <= op.index < loop.end]
        if loops and loops[-1].control[1]:
            return True
    names = load.register_names()[1]
    for name in names:
        for op in function.uses.get(name, []):
            if _TESTS_OR_RETURNS.match(op.opcode):
                return True
            if "[" not in op.text:
                names += [each for each in op.register_names()[1] if each not in names]
    return False
