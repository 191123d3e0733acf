"""A function made ready to run: instructions in order, registers numbered, stack laid out."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gemmlab.errors import KernelError
from gemmlab.findings import Kind

from ..extensible import Extensible
from . import flow
from .body import parse_body
from .module import Definition, Module
from .syntax import Statement, unreadable
from .types import DTYPES, align_up

_REGISTER = re.compile(r"%[\w$]+")
_FIRST_OPERAND = re.compile(r"\s*(\{[^}]*\}[^,]*|[^,\[(]*)")
_ONLY_READS = re.compile(r"(bar|barrier)\.(?!.*red)|brx|call|nanosleep|tcgen05\.dealloc")
_MAX_LIVENESS_BITS = 1 << 30
_CHECKPOINT = 64  # liveness is kept at every so many instructions of a long block
_WIDTHS = {"pred": 0, "b128": 16}  # a predicate has no bytes
_UNSET = {0: np.zeros((1, 1, 1), bool)} | {n: np.zeros((1, 1, 1), f"u{n}") for n in (1, 2, 4, 8)}


class Instruction:
    """One instruction of a function."""

    operands: list[str]  # split when it is decoded

    def __init__(self, function: "Function", block: flow.Block, source: Statement) -> None:
        self.function = function
        self.block = block
        self.index = len(function.ops)
        self.opcode = source.opcode
        self.name = source.opcode  # once decoded, only the start of it that names its decoder
        self.text = source.text
        self.guard = source.guard
        self.where = source.where
        self.reads: tuple[int, ...] = ()
        self.writes: tuple[int, ...] = ()
        self.slots: frozenset[int] = frozenset()  # both of those
        self.steps = 1  # its cost, as the budget counts it

    def register_names(self) -> tuple[list[str], list[str]]:
        """Those that the instruction reads, and those that it writes."""
        first = _FIRST_OPERAND.match(self.text)
        end = first.end() if first and not _ONLY_READS.match(self.opcode) else 0
        reads = _REGISTER.findall(self.text, 0 if self.opcode.startswith("wgmma") else end)
        if self.guard:
            reads.append(self.guard.lstrip("! "))
        return reads, _REGISTER.findall(self.text, 0, end)

    @cached_property
    def address_slots(self) -> list[int]:
        names = _REGISTER.findall("".join(re.findall(r"\[[^\[\]]*\]", self.text)))
        if self.name == "wgmma.mma_async":
            names = [text for text in self.operands[1:3] if text[0] == "%"]
        return [self.function.slots[name] for name in names if name in self.function.slots]

    @staticmethod
    def vector(text: str) -> list[str]:
        return text.strip("{}()").split(",")

    def slot(self, text: str) -> int:
        return self.function.slots[text]

    def width(self, text: str) -> int:
        """The size of a register in bytes."""
        return self.function.widths[self.slot(text)]

    def unsupported(self, detail: str = "") -> KernelError:
        reason = f" ({detail})" if detail else ""
        text = f"the simulator does not support `{self.opcode}`{reason}"
        return self.where.fault(Kind.UNSUPPORTED, text)


NewInstruction = Callable[["Function", flow.Block, Statement], Instruction]


class Function(Extensible):
    def __init__(self, module: Module, definition: Definition, new: NewInstruction) -> None:
        super().__init__()
        self.module = module
        self.definition = definition
        self.body = parse_body(module, definition)
        self.blocks = flow.ordered_blocks(self.body)
        self.has_compare_and_swap = ".cas." in definition.text
        self.ops: list[Instruction] = []
        self.labels: dict[str, int] = {}
        self.slots: dict[str, int] = {}
        self.widths: list[int] = []  # in bytes, by slot
        self._live: dict[int, int] = {}
        self._lay_out_code(new)
        self._assign_slots()
        self._lay_out_stack()
        if len(self.widths) * len(self.blocks) > _MAX_LIVENESS_BITS:
            raise unreadable(f"{definition.name} has too many registers that outlive a branch")

    def new_registers(self) -> list[np.ndarray]:
        return [_UNSET.get(width, _UNSET[8]) for width in self.widths]

    def _lay_out_code(self, new: NewInstruction) -> None:
        for block, following in zip(self.blocks, [*self.blocks[1:], None], strict=True):
            block.start = len(self.ops)
            for statement in block.statements:
                self.ops.append(new(self, block, statement))
            if block.falls_into and block.falls_into is not following:
                label = f"moved{block.start}"
                block.falls_into.labels.append(label)
                jump = Statement("bra", label, "", block.statements[-1].where)
                self.ops.append(new(self, block, jump))
            block.end = len(self.ops)
        for block in self.blocks:
            self.labels.update(dict.fromkeys(block.labels, block.start))

    def _width(self, register: str) -> int | None:
        """None for a special register such as %tid."""
        types = self.body.register_types
        kind = types.get(register) or types.get(register.rstrip("0123456789"))
        if kind is None:
            return None
        return _WIDTHS[kind] if kind in _WIDTHS else DTYPES[kind].itemsize

    def _assign_slots(self) -> None:
        """Number the registers. One that lives within a block hands its slot on when it dies.

        PTX never reuses a register, and thousands of dead arrays would crowd out the cache.
        """
        named = [op.register_names() for op in self.ops]
        home: dict[str, flow.Block | None] = {}
        last_use: dict[str, Instruction] = {}
        for op, (reads, writes) in zip(self.ops, named, strict=True):
            for name in reads:
                if home.get(name) is not op.block:
                    home[name] = None
                last_use[name] = op
            for name in writes:
                if home.setdefault(name, op.block) is not op.block or op.guard:
                    home[name] = None
                last_use[name] = op

        slots, widths = self.slots, self.widths
        free: dict[int, list[int]] = defaultdict(list)
        for op, (reads, writes) in zip(self.ops, named, strict=True):
            names = dict.fromkeys(reads + writes)
            for name in names:
                if name not in slots and (width := self._width(name)) is not None:
                    if home[name] and free[width]:
                        slots[name] = free[width].pop()
                    else:
                        slots[name] = len(widths)
                        widths.append(width)
            op.steps = max(len(reads) + len(writes), 1)
            op.reads = tuple([slots[name] for name in reads if name in slots])
            op.writes = tuple([slots[name] for name in writes if name in slots])
            op.slots = frozenset(op.reads + op.writes)
            for name in names:
                if last_use[name] is op and home[name] and name in slots:
                    free[widths[slots[name]]].append(slots[name])

    def _lay_out_stack(self) -> None:
        """Local arrays, and the parameters of calls, live in each thread's local memory."""
        definition = self.definition
        variables = [each for each in self.body.variables if each.space in ("local", "param")]
        if not definition.is_kernel:
            variables += definition.parameters + definition.results
        self.stack: dict[str, int] = {}
        size = 0
        for variable in variables:
            self.stack[variable.name] = size = align_up(size, variable.align)
            size += variable.size
        self.stack_size = size

    @property
    def first_stack_use(self) -> Instruction:
        uses = (op for op in self.ops if ".local" in op.opcode and op.opcode[:2] in ("ld", "st"))
        return next(uses, self.ops[-1])

    @cached_property
    def uses(self) -> dict[str, list[Instruction]]:
        """The instructions that read each register."""
        uses = defaultdict(list)
        for op in self.ops:
            for name in op.register_names()[0]:
                uses[name].append(op)
        return dict(uses)

    @cached_property
    def read_before_written(self) -> list[int]:
        """The slots that some path reads while they are unset."""
        live = self.live_at(0)
        return [slot for slot in range(live.bit_length()) if live >> slot & 1]

    @cached_property
    def written_slots(self) -> set[int]:
        return {slot for op in self.ops for slot in op.writes}

    def _live_through(self, start: int, end: int, live: int) -> int:
        for op in reversed(self.ops[start:end]):
            if not op.guard:
                for slot in op.writes:
                    live &= ~(1 << slot)
            for slot in op.reads:
                live |= 1 << slot
        return live

    @cached_property
    def _live_at_ends(self) -> dict[flow.Block, int]:
        uses = [self._live_through(block.start, block.end, 0) for block in self.blocks]
        kills = [~self._live_through(block.start, block.end, -1) for block in self.blocks]
        return flow.live_at_ends(self.blocks, uses, kills)

    def live_at(self, index: int) -> int:
        """The slots, as bits, that a thread about to run this instruction may still read."""
        if index not in self._live:
            block = self.ops[index].block
            end = min(align_up(index + 1, _CHECKPOINT), block.end)
            if end < block.end and end not in self._live:
                live, stop = self._live_at_ends[block], block.end
                for start in reversed(range(end, block.end, _CHECKPOINT)):
                    live = self._live[start] = self._live_through(start, stop, live)
                    stop = start
            after = self._live[end] if end < block.end else self._live_at_ends[block]
            self._live[index] = self._live_through(index, end, after)
        return self._live[index]
