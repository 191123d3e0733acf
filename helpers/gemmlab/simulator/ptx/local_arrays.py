"""Which local array a pointer belongs to. PTX puts them all in one piece of memory."""

import re
from collections import defaultdict
from itertools import pairwise

from .function import Function, Instruction
from .syntax import split_operands

_START = re.compile(r"\s*%\w+,\s*%SPL?,\s*(\d+)")
_KEEPS_POINTER = re.compile(r"(add\.s64|mov\.[bu]64|cvta\.(to\.)?local)")
_UNKNOWN = -1


def _start_of(op: Instruction) -> int:
    """Where the array starts whose address this instruction takes."""
    found = _START.match(op.text) if op.opcode == "add.u64" else None
    return int(found[1]) if found else _UNKNOWN


def _starts(ops: list[Instruction]) -> dict[str, set[int]]:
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


def _arrays(function: Function) -> dict[int, range]:
    """By where it starts: each array's bytes in the function's frame."""
    depot = next((v for v in function.body.variables if v.name.startswith("__local_depot")), None)
    if depot is None:
        return {}
    base = function.stack[depot.name]
    named = function.module.local_starts.get(depot.name, ())
    edges = sorted({depot.size, *named, *map(_start_of, function.ops)} - {_UNKNOWN})
    return {start: range(base + start, base + end) for start, end in pairwise(edges)}


def find_bounds(function: Function) -> dict[Instruction, range]:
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


def array_taken_by(op: Instruction) -> tuple[int, range] | None:
    """If the instruction takes an array's address: what it adds to the frame's, and its bytes."""
    start, arrays = _start_of(op), op.function.state(_arrays)
    return (start, arrays[start]) if start in arrays else None
