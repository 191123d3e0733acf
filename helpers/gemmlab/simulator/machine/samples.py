"""The operands of each matrix instruction's first run, and how they came through shared memory.

Memory holds no layout, so a writer and a reader that disagree on one are no fault by themselves:
the data may have been arranged to suit. Whoever knows the right answer can tell from these.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..masks import Array
from ..ptx.function import Instruction
from ..ptx.idioms import sources_of

_MAX_SAMPLES = 64
_MAX_BOXES = 4096


@dataclass(frozen=True)
class Side:
    """An instruction that writes or reads a tile."""

    op: Instruction
    swizzle: int | None = None  # in bytes, if a tensor map or a descriptor states it
    address: int = 0  # where that swizzle starts
    descriptor: str = ""
    element: str = ""  # if a tensor map or an instruction descriptor states it

    def __str__(self) -> str:
        names = {"cp.async.bulk": "TMA copy", "st": "store", "wgmma.mma_async": "wgmma"}
        name = "cp.async" if self.op.name.startswith("cp.async.c") else self.op.name
        return f"the {names.get(name, name)} at {self.op.where}"

    @property
    def misalignment(self) -> int:
        """A swizzle repeats every eight rows, counted from address 0 and not from the tile."""
        return self.address % (8 * self.swizzle) // 128 * 128 if self.swizzle else 0


@dataclass(frozen=True)
class Route:
    writer: Side | None
    reader: Side

    def disagreement(self) -> str | None:
        writer, reader = self.writer, self.reader
        if not writer or None in (writer.swizzle, reader.swizzle):
            return None
        if {writer.element, reader.element} == {"f16", "bf16"}:
            return (
                f"{writer} writes a tile of {writer.element}, as its tensor map says, but "
                f"{reader} reads {reader.element}, as its instruction descriptor says"
            )
        if writer.swizzle == reader.swizzle:
            return None
        return (
            f"{writer} writes a tile with {_swizzle(writer)}, as its tensor map says, but "
            f"{reader} reads it with {_swizzle(reader)}, as its descriptor says"
        )


def _swizzle(side: Side) -> str:
    return f"the {side.swizzle}-byte swizzle" if side.swizzle else "no swizzle"


@dataclass(frozen=True)
class Operand:
    values: Array  # K is the last axis, for B too
    route: Route | None


@dataclass(frozen=True)
class Multiplication:
    instruction: Side
    a: Operand
    b: Operand


class Samples:
    def __init__(self) -> None:
        self.routes: dict[tuple[Instruction, str], Route] = {}  # by a reader and its operand
        self._operands: dict[Instruction, tuple[Array, Array]] = {}
        self._boxes: dict[int, tuple[int, int, str, str]] = {}

    def note_operands(self, op: Instruction, a: Array, b: Array) -> None:
        """`a` and `b` are stacks of matrices, of which the first is kept."""
        if op not in self._operands and len(self._operands) < _MAX_SAMPLES:
            self._operands[op] = a[0].copy(), b[0].T.copy()

    def note_box(self, time: int, swizzle: int, address: int, element: str) -> None:
        if len(self._boxes) < _MAX_BOXES:
            self._boxes[time] = swizzle, address, "", element

    def writer(self, op: Instruction, time: int) -> Side:
        return Side(op, *self._boxes[time]) if time in self._boxes else Side(op)

    def multiplications(self) -> Iterator[Multiplication]:
        for op, matrices in self._operands.items():
            routes = (self._route(op, text) for text in op.operands[1:3])
            yield Multiplication(Side(op), *map(Operand, matrices, routes))

    def disagreements(self) -> list[str]:
        texts = (route.disagreement() for route in self.routes.values())
        return list(dict.fromkeys(filter(None, texts)))

    def _route(self, op: Instruction, operand: str) -> Route | None:
        if not operand.startswith("{"):
            return self.routes.get((op, operand))
        loads = sources_of(op.function, op.vector(operand)[0])
        return next(filter(None, (self.routes.get((load, "")) for load in loads)), None)
