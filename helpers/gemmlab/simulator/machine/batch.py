"""The threads of some blocks, which run side by side as the rows of numpy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gemmlab.findings import Kind

from ..budget import Effort
from ..extensible import Extensible
from ..masks import LANES, WARP, Array, Mask, any_lane, first_of, simplify, some
from ..memory.marks import Mark
from ..ptx.function import Function, Instruction
from ..ptx.source import Location
from .faults import Fault, Position
from .launch import Launch
from .stamps import BLOCK_SHIFT, SLOT_SHIFT, WHOLE_WARP, block_of, slot_of, with_time
from .trail import Trail


@dataclass
class Frame:
    """One call of a function, shared by all the threads that came to it by the same calls."""

    function: Function
    registers: list[Array]
    base: int  # its part of each thread's local memory
    top: int
    marks: dict[int, Mark] = field(default_factory=dict)  # the unset registers, by slot


class Batch(Extensible):
    op: Instruction  # the running one
    frame: Frame
    registers: list[Array]
    report: Callable[[Fault], None]  # raises the fault, unless the launch keeps going

    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        super().__init__()
        self.launch = launch
        self.first_block = first_block
        self.shape = (blocks, launch.warps, WARP)
        self.size = blocks * launch.warps * WARP
        self.blocks = np.arange(blocks).reshape(-1, 1, 1)
        warps = np.arange(launch.warps).reshape(1, -1, 1)
        self.threads = warps * WARP + LANES
        self.present = simplify(self.threads < launch.block_size)
        self.alive = self.present
        self.mask = self.present  # the threads that run `op`
        self.preserved = 0  # as bits, the registers that threads outside `mask` still need
        self.frames: dict[Position, Frame] = {}  # by the calls that led to each
        self.calls: Position = ()  # of the running threads
        self.effort = Effort(self.size)
        self.trail = Trail()

        warp_ids = (first_block + self.blocks) << BLOCK_SHIFT | warps << SLOT_SHIFT
        self.thread_stamps = warp_ids | LANES
        self.warp_stamps = warp_ids | WHOLE_WARP

    def enter(self, position: Position, mask: Mask) -> None:
        """Make these the running threads."""
        self.calls = position[:-1]
        self.frame = frame = self.frames[self.calls]
        self.registers, self.mask, self.op = frame.registers, mask, frame.function.ops[position[-1]]

    def note_event(self) -> int:
        """The time of something that the running instruction does."""
        return self.launch.note_event(self.op, self.calls)

    def location(self) -> Location:
        return self.launch.kernel.location((*self.calls, self.op.index))

    def running_blocks(self) -> Mask:
        return np.broadcast_to(self.alive.any((1, 2)), self.shape[:1])

    def has_exits(self, stamp: int) -> bool:
        """Whether a thread of the block of this stamp has exited."""
        own = self.first_block + self.blocks == block_of(stamp)
        return some(own & self.present & ~self.alive)

    def index_of(self, stamp: int) -> tuple[int, int, int]:
        """The block, warp and lane of a stamp, as an index into a register."""
        return block_of(stamp) - self.first_block, slot_of(stamp), stamp % WARP

    def fault(self, kind: Kind, text: str, where: Mask | None = None, **more: Any) -> Fault:
        """A fault at the running instruction, blaming the first active thread of `where`."""
        threads = where = self.mask if where is None else where
        if where.shape[2] not in (1, WARP):  # the addresses of a whole warp
            where = any_lane(where)
        if not some(culprits := where & self.mask):
            culprits = any_lane(where) & self.mask
        (stamp,) = first_of(culprits, self.thread_stamps)
        return self.fault_of(kind, stamp, text, threads=threads, **more)

    def fault_of(self, kind: Kind, stamp: int, text: str, **more: Any) -> Fault:
        """A fault at the running instruction. `more` are further fields of the fault."""
        return Fault(kind, text, self.launch.actor(with_time(stamp, self.note_event())), **more)
