"""The functions that a kernel gets from the driver: `printf` and `assert`."""

import re
import struct
import sys
from collections.abc import Callable

import numpy as np

from gemmlab.findings import Kind

from ..budget import MAX_PRINTED
from ..machine import Machine
from ..masks import Array, expand
from ..memory.allocations import LOCAL_WINDOW, WINDOW_BITS, allocation_in

Thread = tuple[int, ...]

_CONVERSION = re.compile(r"%([-+ #0]*+)(\*|\d*+)(\.(?:\*|\d*+))?(hh|h|ll|l|z|j|t)?([a-zA-Z%])")
_SHORTEST_MESSAGE = 32  # a shorter one costs as much
_INTEGER_CODES = {"hh": "b", "h": "h", None: "i"}


def _bytes_from(m: Machine, thread: Thread, address: int) -> Array:
    """Memory from a generic address to the end of whatever holds it."""
    window = address >> WINDOW_BITS
    if window == LOCAL_WINDOW:
        return m.local.stacks[thread][address - (window << WINDOW_BITS) :]
    if allocation := allocation_in(window):
        return allocation.bytes[address - allocation.address :]
    return np.empty(0, np.uint8)


def _string(m: Machine, thread: Thread, address: int) -> str:
    text = _bytes_from(m, thread, address)[:MAX_PRINTED].tobytes()
    return text.partition(b"\0")[0].decode(errors="replace")


def _pointer(argument: Array, thread: Thread) -> int:
    return int.from_bytes(argument[thread].tobytes(), "little")


def _format(m: Machine, thread: Thread, template: str, data: bytes) -> str:
    offset = 0

    def take(code: str) -> int:
        nonlocal offset
        size = max(struct.calcsize(code), 4)
        offset += -offset % size + size
        if offset > len(data):
            raise m.fault(Kind.INVALID_OPERAND, f"printf has too few arguments for {template!r}")
        return struct.unpack_from(code, data, offset - size)[0]

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return "%"
        style = re.sub(r"\*", lambda _: str(take("i")), f"%{flags}{width}{precision or ''}")
        if any(int(size[:9]) > MAX_PRINTED for size in re.findall(r"[1-9]\d*", style)):
            raise m.fault(Kind.INVALID_OPERAND, f"printf is given too wide a field: {style[:20]}")
        if kind in "aA":
            return (style + "s") % float(take("d")).hex()
        if kind in "eEfFgG":
            return (style + kind) % take("d")
        if kind in "sp":
            address = take("Q")
            return (style + "s") % (_string(m, thread, address) if kind == "s" else hex(address))
        if kind not in "diuoxXc":
            return found[0]
        code = _INTEGER_CODES.get(length, "q")
        return (style + kind) % take("B" if kind == "c" else code if kind in "di" else code.upper())

    text, position = "", 0
    for found in _CONVERSION.finditer(template):
        if len(text) > MAX_PRINTED:
            break
        text, position = text + template[position : found.start()] + convert(found), found.end()
    return text + template[position:]


def _active_threads(m: Machine) -> list[Thread]:
    return [tuple(thread) for thread in np.argwhere(expand(m.mask, m.shape))]


def _printf(m: Machine, arguments: list[Array]) -> None:
    """Output past the limit is dropped, as on a GPU."""
    launch, pieces = m.launch, []
    if launch.is_rehearsal or launch.printed >= MAX_PRINTED:
        return
    for thread in _active_threads(m):
        template, values = (_pointer(argument, thread) for argument in arguments)
        data = _bytes_from(m, thread, values).tobytes()
        pieces.append(_format(m, thread, _string(m, thread, template), data)[:MAX_PRINTED])
        launch.printed += max(len(pieces[-1]), _SHORTEST_MESSAGE)
        if launch.printed >= MAX_PRINTED:
            pieces.append(f"\n[{m.op.where}: the rest of this launch's printf output is dropped]\n")
            break
    sys.stdout.write("".join(pieces))


def _assertion_failed(m: Machine, arguments: list[Array]) -> None:
    thread = _active_threads(m)[0]
    raise m.fault(
        Kind.ASSERTION, f"assertion failed: {_string(m, thread, _pointer(arguments[0], thread))}"
    )


LIBRARY: dict[str, Callable[[Machine, list[Array]], None]] = {
    "vprintf": _printf,
    "__assertfail": _assertion_failed,
}
