"""Which blocks read the same tile of an array. One warp of each is followed to its first load."""

from collections import defaultdict
from contextlib import suppress
from functools import reduce

import numpy as np

from ..launch import Buffer, CannotEstimate, Launch
from ..sass import Instruction
from .accesses import BULK_COPIES, SECTOR, Access, address_reader
from .bulk import coordinate_slots
from .operands import slots_in
from .program import Program, Step
from .registers import ZERO, Array, Registers
from .trace import Trace, Visit, weighted
from .walking import Walk

MOST_BLOCKS = 2048
_MOST_WORK = 1200  # as Walk counts it


def tiles_read(launch: Launch, trace: Trace, blocks: int) -> dict[Buffer, Array]:
    """For each of the grid's first blocks, a number that stands for its tile.

    `trace` is of one block. An array that it first reads late has no entry.
    """
    by_warp: defaultdict[int, dict[Instruction, Buffer]] = defaultdict(dict)
    seen, work = set(), 0
    for visit, _ in weighted(trace):
        for index, access in visit.effects.items():
            is_load = isinstance(access, Access) and access.action in ("load", "copy")
            if is_load and access.buffer and access.buffer not in seen:
                seen.add(access.buffer)
                by_warp[int((access.sectors > 0).argmax())][launch.code[index]] = access.buffer
        if (work := work + len(visit.block.steps)) > _MOST_WORK:
            break
    tiles: dict[Buffer, Array] = {}
    for warp, loads in by_warp.items():
        scout = _Scout(launch, np.arange(min(blocks, launch.blocks, MOST_BLOCKS)), warp, loads)
        with suppress(CannotEstimate):  # then it is enough to know what was found
            scout.run()
        tiles |= scout.tiles
    return tiles


class _Scout(Walk):
    def __init__(
        self, launch: Launch, blocks: Array, warp: int, loads: dict[Instruction, Buffer]
    ) -> None:
        super().__init__(launch, blocks, np.array([warp]))
        self.waits, self.loads = False, loads
        if any(map(coordinate_slots, loads)):
            self.program = Program(launch.code, with_coordinates=True)
        self.tiles: dict[Buffer, Array] = {}

    def _visit(self, start: int, lanes: Array) -> None:
        super()._visit(start, lanes)
        self.registers.margins.clear()
        if not self.loads or self.work > _MOST_WORK:
            self.lanes_at.clear()

    def _end_trip(self, branch: int) -> None:
        pass

    def _access(self, step: Step, visit: Visit, is_whole: bool) -> None:
        r = self.registers
        if buffer := self.loads.pop(step.op, None):
            places = np.broadcast_to(_place(r, step.op), r.active.shape)
            first = np.take_along_axis(places, r.active.argmax(1, keepdims=True), 1)[:, 0]
            self.tiles[buffer] = np.where(r.active.any(1), first, -1)
        if step.is_needed:
            super()._access(step, visit, is_whole)


def _place(r: Registers, op: Instruction) -> Array:
    if op.opcode not in BULK_COPIES:
        return address_reader(op, int(op.opcode == "LDGSTS"))(r) // SECTOR
    if op.opcode == "UBLKCP":
        return r.values[slots_in(op.operands[1])[0]]
    coordinates = (r.values[slot] for slot in coordinate_slots(op))
    return reduce(lambda place, each: place * 1_000_003 + each, coordinates, ZERO)
