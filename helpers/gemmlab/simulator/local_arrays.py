"""Which local array a pointer belongs to. PTX puts them all in one piece of memory."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from .ops import Op
from .ptx import split_operands

if TYPE_CHECKING:
    from .function import Function

_START = re.compile(r"\s*%\w+,\s*%SPL?,\s*(\d+)")
_KEEPS_POINTER = re.compile(r"(add\.s64|mov\.[bu]64|cvta\.(to\.)?local)")
_UNKNOWN = -1


def _starts(ops: list[Op]) -> dict[str, set[int]]:
    """For each register that may point into an array: where all such arrays start."""
    starts: dict[str, set[int]] = defaultdict(set)
    copies: list[tuple[list[str], list[str]]] = []  # the registers that each reads, and writes
    others = list(copies)
    for op in ops:
        if op.opcode == "add.u64" and (found := _START.match(op.text)):
            starts[split_operands(op.text)[0]].add(int(found[1]))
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


def find_bounds(function: "Function") -> dict[Op, range]:
    """For each access that can only mean one array: that array's bytes in the function's frame."""
    depot = next((v for v in function.body.variables if v.name.startswith("__local_depot")), None)
    if depot is None:
        return {}
    starts, base, bounds = _starts(function.ops), function.stack[depot.name], {}
    edges = {depot.size}.union(*starts.values())
    for op in function.ops:
        pointer = re.search(r"\[(%\w+)", op.text)
        start, *others = starts.get(pointer[1] if pointer else "") or [_UNKNOWN]
        if start != _UNKNOWN and not others:
            end = min((edge for edge in edges if edge > start), default=start)
            bounds[op] = range(base + start, base + end)
    return bounds
