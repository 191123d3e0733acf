"""Instructions: the table of decoders, and what a decoder needs to read its operands.

A decoder runs once, when its instruction is first reached. It consumes the modifiers that it
understands and returns a function that carries the instruction out for all active threads.
"""

from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np

from .budget import load_of
from .machine import Machine
from .machine.faults import Cause, Position
from .machine.kernel import Kernel
from .masks import NONE, Array, Mask
from .memory.allocations import RANK_SHIFT, rank_bits
from .ptx.flow import Block
from .ptx.function import Function, Instruction
from .ptx.syntax import Statement, split_operands
from .ptx.types import DTYPES, constant, parse_integer

Run = Callable[[Machine], None]
Reader = Callable[[Machine], Array]
Writer = Callable[[Machine, Array], None]
Decoder = Callable[["Op"], Run]

_SPACES = {"global": "global", "const": "global", "local": "local", "param": "param"}
_SPACES |= dict.fromkeys(("shared", "shared::cta", "shared::cluster"), "shared")
_SPACES |= dict.fromkeys(("param::entry", "param::func"), "param")
_DECODERS: dict[str, Decoder] = {}


def instruction(*names: str) -> Callable[[Decoder], Decoder]:
    """Register the decoder of every opcode that starts with one of these dotted names."""

    def register(decoder: Decoder) -> Decoder:
        _DECODERS.update(dict.fromkeys(names, decoder))
        return decoder

    return register


class Gate:
    """Holds threads in front of an instruction until they may run it."""

    def admit(self, m: Machine) -> Mask:
        """Those of the active threads that may go on. The others are offered again later."""
        raise NotImplementedError

    def awaiting_block(self, m: Machine) -> Mask:
        """The threads that cannot pass until their whole block has come."""
        return NONE

    def explain(self, m: Machine) -> Cause:
        """Why the active threads are held, once it is clear that they will be for ever."""
        raise NotImplementedError


@cache
def _look_up(opcode: str) -> tuple[str, tuple[str, ...]]:
    parts = opcode.split(".")
    for length in range(len(parts), 0, -1):
        if (name := ".".join(parts[:length])) in _DECODERS:
            return name, tuple(parts[length:])
    return "", ()


class Op(Instruction):
    """An instruction of a kernel, with what its decoder makes of it."""

    modifiers: list[str]

    def __init__(self, kernel: Kernel, function: Function, block: Block, source: Statement) -> None:
        super().__init__(function, block, source)
        self.kernel = kernel
        self.load = load_of(source.opcode)  # what each thread adds to its cost
        self.stored: Reader | None = None  # what a `st` writes
        self.run: Run | None = None
        self.gate: Gate | None = None
        self.condition: Reader | None = None
        self.jumps = False  # it sends its threads on by itself
        self.plain = False  # decoded, with no guard, gate or jump

    def decode(self) -> Run:
        name, modifiers = _look_up(self.opcode)
        if not name:
            raise self.unsupported()
        self.name, self.modifiers = name, list(modifiers)
        self.operands = split_operands(self.text)
        run = _DECODERS[self.name](self)
        if self.modifiers:
            raise self.unsupported(f"modifier .{self.modifiers[0]}")
        if self.guard:
            self.condition = self.reader(self.guard.replace(" ", ""), "pred")
        self.plain = not (self.guard or self.gate or self.jumps)
        self.run = run
        return run

    def take(self, *choices: str) -> str | None:
        """Remove and return the first modifier that is one of `choices`."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def need(self, *choices: str) -> str:
        """Like `take`, for a modifier that must be there."""
        if modifier := self.take(*choices):
            return modifier
        raise self.unsupported()

    def ignore(self, *choices: str) -> None:
        self.modifiers = [each for each in self.modifiers if each not in choices]

    def ignore_cache_hints(self) -> None:
        self.modifiers = [each for each in self.modifiers if not each.startswith(("L1::", "L2::"))]

    def type(self) -> str:
        return self.need(*DTYPES)

    def space(self) -> str:
        return _SPACES.get(self.take(*_SPACES) or "", "generic")

    def integer(self, text: str) -> int:
        if text.startswith("%"):
            raise self.unsupported("a register where a constant is usual")
        return parse_integer(text)

    def reader(self, text: str, kind: str) -> Reader:
        dtype = DTYPES[kind]
        slot = self.function.slots.get(text)
        if slot is None:
            return self._other_reader(text, kind)
        if self.function.widths[slot] > dtype.itemsize:  # ld, st and cvt take wider registers
            wide, narrow = f"u{self.function.widths[slot]}", f"u{dtype.itemsize}"
            return lambda m: m.registers[slot].view(wide).astype(narrow).view(dtype)

        def read(m: Machine) -> Array:
            value = m.registers[slot]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _other_reader(self, text: str, kind: str) -> Reader:
        dtype = DTYPES[kind]
        if text[0] == "!":
            read = self.reader(text[1:], kind)
            return lambda m: ~read(m)
        if text[0] == "{":
            return self.reader(text[1:-1], kind)
        if text[0] in "0123456789-(":
            value = constant(text, kind)
            return lambda m: value
        if text[0] == "%" or text == "WARP_SZ":
            return lambda m: m.special(text).astype(dtype)
        name, _, offset = text.partition("+")
        extra = parse_integer(offset or "0")
        if name in self.function.stack:
            extra += self.function.stack[name]
            return lambda m: np.full((1, 1, 1), m.frame.base + extra, dtype)
        if (address := self.kernel.address_of(name)) is None:
            raise self.unsupported(f"operand {text}")
        if self.kernel.module.has_pairs and address < 1 << RANK_SHIFT:
            # As on a GPU, so that clearing one bit of a shared address leads to the pair's leader.
            own = np.full((1, 1, 1), address + extra)
            return lambda m: (own | rank_bits(m.special("%cluster_ctarank"))).astype(dtype)
        return self.reader(str(address + extra), kind)

    def readers(self, *kinds: str) -> list[Reader]:
        """Readers of the operands after the first, with one type each."""
        if len(kinds) != len(self.operands) - 1:
            raise self.unsupported(f"{len(self.operands)} operands")
        return [self.reader(*pair) for pair in zip(self.operands[1:], kinds, strict=True)]

    def writer(self, text: str, kind: str) -> Writer:
        if text == "_":
            return lambda m, value: None
        slot = self.slot(text.strip("{}"))

        def write(m: Machine, value: Array) -> None:
            if m.preserved and m.preserved >> slot & 1:
                value = np.where(m.mask, value, m.registers[slot].view(value.dtype))
            m.registers[slot] = value

        dtype, width = DTYPES[kind], self.function.widths[slot]
        if width <= dtype.itemsize:
            return write
        narrow = dtype if dtype.kind == "i" else np.dtype(f"u{dtype.itemsize}")
        return lambda m, value: write(m, value.view(narrow).astype(f"u{width}"))

    def address(self, text: str, space: str) -> Reader:
        """A reader of `[base+offset]`, as int64."""
        base, _, rest = text.strip("[]").partition("+")
        offset = parse_integer(rest or "0")
        if space == "shared" or (base in self.function.slots and self.width(base) == 4):
            narrow, step = self.reader(base, "u32"), np.uint32(offset % 2**32)
            return lambda m: (narrow(m) + step if offset else narrow(m)).astype(np.int64)
        read = self.reader(base, "s64")
        return (lambda m: read(m) + offset) if offset else read

    def compute(self, function: Callable[..., Array], result: str, *sources: str) -> Run:
        """The usual instruction: the first operand becomes a function of the others."""
        write, reads = self.writer(self.operands[0], result), self.readers(*sources)
        if len(reads) == 1:
            (a,) = reads
            return lambda m: write(m, function(a(m)))
        if len(reads) == 2:
            a, b = reads
            return lambda m: write(m, function(a(m), b(m)))
        if len(reads) == 3:
            a, b, c = reads
            return lambda m: write(m, function(a(m), b(m), c(m)))
        return lambda m: write(m, function(*[read(m) for read in reads]))


def op_at(m: Machine, position: Position) -> Op:
    return cast(Op, m.frames[position[:-1]].function.ops[position[-1]])
