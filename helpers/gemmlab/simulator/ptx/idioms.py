"""What becomes of loaded values, which tells some loads that look like bugs from real ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from .function import Function, Instruction
from .loops import loops_of
from .source import Location

_TESTS_OR_RETURNS = re.compile(r"setp\..*\.[sub]\d+$|st\.param")
_COPIES = ("mov", "selp", "cvt.u", "prmt")
_READ, _WRITTEN = 0, 1  # as `register_names` has them

Passes = Callable[[Instruction], bool]


def _follow(
    names: list[str], neighbours: dict[str, list[Instruction]], passes: Passes, side: int
) -> Iterator[Instruction]:
    """The instructions next to these registers, and beyond those that only pass a value on."""
    seen = set(names)
    for name in names:
        for op in neighbours.get(name, []):
            if passes(op):
                new = set(op.register_names()[side]) - seen
                seen |= new
                names += sorted(new)
            else:
                yield op


def _is_copy(op: Instruction) -> bool:
    return op.opcode.startswith(_COPIES)


def _final_uses(load: Instruction, register: str) -> Iterator[Instruction]:
    return _follow([register], load.function.uses, _is_copy, _WRITTEN)


def sources_of(function: Function, register: str) -> Iterator[Instruction]:
    """The instructions that may have made a register's value."""
    return _follow([register], function.state(_definitions), _is_copy, _READ)


def _definitions(function: Function) -> dict[str, list[Instruction]]:
    definitions = defaultdict(list)
    for op in function.ops:
        for name in op.register_names()[_WRITTEN]:
            definitions[name].append(op)
    return definitions


def seeds_compare_and_swap(load: Instruction) -> bool:
    """`old = *p` before an `atomicCAS` loop is only a first guess, so it may race."""
    return load.function.has_compare_and_swap and any(
        ".cas." in op.opcode for name in load.register_names()[1] for op in _final_uses(load, name)
    )


def _source(access: Instruction) -> tuple[object, ...]:
    """The same for all the loads, or all the stores, of one object."""
    where = access.where
    return access.block, access.opcode[:2], where, where.column, ".param" in access.opcode


def _count_sources(function: Function) -> Counter[tuple[object, ...]]:
    return Counter(_source(op) for op in function.ops if op.opcode[:2] in ("ld", "st"))


def is_one_of_several(access: Instruction) -> bool:
    """Whether a load or store may move just a piece of a struct."""
    return access.function.state(_count_sources)[_source(access)] > 1


def may_copy_padding(load: Instruction) -> bool:
    """Copying a struct copies its padding, which nothing has written and nothing looks at."""
    if load.name != "ld":
        return False
    targets = load.register_names()[1]
    is_memcpy = load.opcode.endswith("8") and load.block in load.block.successors
    return (len(targets) > 1 or is_one_of_several(load) or is_memcpy) and any(
        all(op.opcode.startswith("st") for op in _final_uses(load, name)) for name in targets
    )


def _loads_that_wait(function: Function) -> set[tuple[str, Location]]:
    """The volatile loads whose innermost loop is steered by memory."""
    innermost = {}
    for loop in loops_of(function).values():
        innermost.update({op: loop for op in loop.ops if ".volatile" in op.opcode})
    return {(op.opcode, op.where) for op, loop in innermost.items() if loop.control[1]}


def polls_a_flag(load: Instruction) -> bool:
    """Whether a volatile load looks at a flag. `volatile` on ordinary data orders nothing."""
    # By line, since the compiler may peel the first trip off a loop that waits.
    if (load.opcode, load.where) in load.function.state(_loads_that_wait):
        return True

    def computes(op: Instruction) -> bool:
        return "[" not in op.text and not _TESTS_OR_RETURNS.match(op.opcode)

    uses = _follow(load.register_names()[1], load.function.uses, computes, _WRITTEN)
    return any(_TESTS_OR_RETURNS.match(op.opcode) for op in uses)
