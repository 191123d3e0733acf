"""The threads of some blocks, which run side by side as the rows of numpy arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from gemmlab.errors import KernelError
from gemmlab.findings import Finding, Kind

from ..budget import Effort
from ..extensible import Extensible
from ..masks import LANES, WARP, Array, Mask, any_lane, first_of, simplify, some
from ..memory.marks import Mark
from ..ptx.function import Function, Instruction
from ..ptx.source import Location
from .launch import Launch
from .stamps import BLOCK_SHIFT, SLOT_SHIFT, WHOLE_WARP, block_of

# An instruction's index, after the index of each call that led to it and of the function called.
Position = tuple[int, ...]
Cause = tuple[Kind, str]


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

        warp_ids = (first_block + self.blocks) << BLOCK_SHIFT | warps << SLOT_SHIFT
        self.thread_stamps = warp_ids | LANES
        self.warp_stamps = warp_ids | WHOLE_WARP

    def enter(self, position: Position, mask: Mask) -> None:
        """Make these the running threads."""
        self.calls = position[:-1]
        self.frame = frame = self.frames[self.calls]
        self.registers, self.mask, self.op = frame.registers, mask, frame.function.ops[position[-1]]

    def location(self, position: Position = ()) -> Location:
        """The line of an instruction, by default the running one, within its calls."""
        position = position or (*self.calls, self.op.index)
        where = self.frames[position[:-1]].function.ops[position[-1]].where
        return where.called_from(self.location(position[:-2])) if position[:-1] else where

    def running_blocks(self) -> Mask:
        return np.broadcast_to(self.alive.any((1, 2)), self.shape[:1])

    def has_exits(self, stamp: int) -> bool:
        """Whether a thread of the block of this stamp has exited."""
        own = self.first_block + self.blocks == block_of(stamp)
        return some(own & self.present & ~self.alive)

    def fault(self, kind: Kind, text: str, where: Mask | None = None) -> KernelError:
        """An error at the running instruction, blaming the first active thread of `where`."""
        where = self.mask if where is None else where
        if where.shape[2] not in (1, WARP):  # the addresses of a whole warp
            where = any_lane(where)
        if not some(culprits := where & self.mask):
            culprits = any_lane(where) & self.mask
        return self.fault_of(kind, first_of(culprits, self.thread_stamps)[0], text)

    def fault_of(
        self, kind: Kind, stamp: int, text: str, op: Instruction | None = None
    ) -> KernelError:
        return self.fault_at(kind, (op or self.op).where, stamp, text)

    def fault_at(self, kind: Kind, where: Location, stamp: int, text: str) -> KernelError:
        message = f"{where}: {self.launch.name_thread(stamp)}: {text}"
        if where.caller:
            message += "\n  at " + ", inlined into ".join(where.chain())
        block, thread = self.launch.indices(stamp)
        site = replace(where.site(), block=block, thread=thread)
        return KernelError(Finding(**vars(site), kind=kind, message=message))
