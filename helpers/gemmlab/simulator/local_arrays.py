"""Which local array a pointer belongs to. PTX puts them all in one piece of memory."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .masks import Array
from .ops import Op, Run
from .ptx import split_operands

if TYPE_CHECKING:
    from .function import Function
    from .machine import Machine

_START = re.compile(r"\s*%\w+,\s*%SPL?,\s*(\d+)")
_KEEPS_POINTER = re.compile(r"(add\.s64|mov\.[bu]64|cvta\.(to\.)?local)")
_UNKNOWN = -1
_TAG_SHIFT, _MAX_TAGS = 21, 1024  # above any stack, and within an int


def _start_of(op: Op) -> int:
    """Where the array starts whose address this instruction takes."""
    found = _START.match(op.text) if op.opcode == "add.u64" else None
    return int(found[1]) if found else _UNKNOWN


def _starts(ops: list[Op]) -> dict[str, set[int]]:
    """For each register that may point into an array: where all such arrays start."""
    starts: dict[str, set[int]] = defaultdict(set)
    copies: list[tuple[list[str], list[str]]] = []  # the registers that each reads, and writes
    others = list(copies)
    for op in ops:
        if (start := _start_of(op)) != _UNKNOWN:
            starts[split_operands(op.text)[0]].add(start)
        else:
            (copies if _KEEPS_POINTER.match(op.opcode) else others).append(op.register_names())

    def spread() -> None:
        count = -1
        while count != (count := sum(map(len, starts.values()))):
            for reads, writes in copies:
                for name in reads:
                    if name in starts:
                        starts[writes[0]] |= starts[name]

    spread()
    others += [each for each in copies if starts.keys().isdisjoint(each[0])]
    for _, writes in others:
        for name in starts.keys() & writes:
            starts[name].add(_UNKNOWN)
    spread()
    return starts


def _arrays(function: "Function") -> dict[int, range]:
    """By where it starts: each array's bytes in the function's frame."""
    depot = next((v for v in function.body.variables if v.name.startswith("__local_depot")), None)
    if depot is None:
        return {}
    base = function.stack[depot.name]
    named = function.kernel.module.local_starts.get(depot.name, ())
    edges = sorted({depot.size, *named, *map(_start_of, function.ops)} - {_UNKNOWN})
    return {start: range(base + start, base + end) for start, end in pairwise(edges)}


def find_bounds(function: "Function") -> dict[Op, range]:
    """For each access that can only mean one array: that array's bytes in the function's frame."""
    if not (arrays := _arrays(function)):
        return {}
    starts, bounds = _starts(function.ops), {}
    for op in function.ops:
        pointer = re.search(r"\[(%\w+)", op.text)
        start, *others = starts.get(pointer[1] if pointer else "") or [_UNKNOWN]
        if start in arrays and not others:
            bounds[op] = arrays[start]
    return bounds


class Tags:
    """In a rehearsal, a pointer's spare bits name its array, through calls and through memory."""

    def __init__(self, stack_size: int) -> None:
        self._tags = {range(stack_size): 0}  # by the array's bytes in the stack
        self._bounds = np.zeros((_MAX_TAGS, 2), np.int64)
        self._bounds[0] = 0, stack_size

    def bits_for(self, array: range) -> int:
        if array not in self._tags and len(self._tags) < _MAX_TAGS:
            self._bounds[len(self._tags)] = array.start, array.stop
            self._tags[array] = len(self._tags)
        return self._tags.get(array, 0) << _TAG_SHIFT

    def strip(self, address: Array) -> tuple[Array, Array, Array]:
        """The plain addresses, and the start and end of each one's array."""
        tags = ((address + (1 << _TAG_SHIFT - 1)) >> _TAG_SHIFT).clip(0, _MAX_TAGS - 1)
        bounds = self._bounds[tags]
        return address - (tags << _TAG_SHIFT), bounds[..., 0], bounds[..., 1]


def tag_pointers(function: "Function") -> None:
    """Make each instruction that takes an array's address put the array's tag in it."""
    function.tags_pointers, arrays = True, _arrays(function)
    for op in function.ops:
        if (start := _start_of(op)) in arrays:
            op.decode()
            op.run = _tagging(op, start, arrays[start])


def _tagging(op: Op, start: int, array: range) -> Run:
    write, read = op.writer(op.operands[0], "u64"), op.reader(op.operands[1], "u64")

    def run(m: "Machine") -> None:
        base = m.frame.base
        tag = m.local.tags.bits_for(range(base + array.start, base + array.stop))
        write(m, read(m) + np.uint64(start + tag))

    return run
