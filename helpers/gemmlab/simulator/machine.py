"""The state of one batch of blocks, which run side by side as the rows of numpy arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..errors import KernelError
from .budget import TooLarge
from .function import Function
from .local_arrays import tag_pointers
from .masks import LANES, WARP, Array, Mask, any_lane, expand, first_of, simplify, some, squeeze
from .mbarriers import MBarriers
from .memory import RANK_SHIFT
from .ops import Op
from .ordering import (
    BLOCK_SHIFT,
    NEVER,
    SLOT_SHIFT,
    TIME_SHIFT,
    WHOLE_WARP,
    Clocks,
    block_of,
    time_of,
)
from .regions import LocalRegion, SharedRegion
from .scheduler import Scheduler
from .source import Location
from .unset.marks import Mark

if TYPE_CHECKING:
    from .launch import Launch

State = TypeVar("State")
_CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
_MAX_STACK = 512 * 1024
_TOO_LATE = (
    "this thread reaches into the shared memory of a block that {}. "
    "End the kernel with a cluster barrier."
)


@dataclass
class Frame:
    """One call of a function, shared by all the threads that came to it by the same calls."""

    function: Function
    registers: list[Array]
    base: int  # its part of each thread's local memory
    top: int
    marks: dict[int, Mark] = field(default_factory=dict)  # the unset registers, by slot


class Machine:
    op: Op  # the running instruction
    frame: Frame
    registers: list[Array]

    def __init__(self, launch: "Launch", first_block: int, blocks: int) -> None:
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
        self.watcher: Callable[[Machine, Op], None] | None = None  # sees each instruction first
        self.on_exit: Callable[[Machine], None] | None = None
        self.storing: Mark | None = None  # the unset bits of what `op` is about to store

        warp_ids = (first_block + self.blocks) << BLOCK_SHIFT | warps << SLOT_SHIFT
        self.thread_stamps = warp_ids | LANES
        self.warp_stamps = warp_ids | WHOLE_WARP
        self.shared = SharedRegion(blocks, launch.shared_variables)
        self.local = LocalRegion(self.shape, _MAX_STACK)
        self.clocks = Clocks(self)
        self.mbarriers = MBarriers(self)
        # For each block, the latest access to it by each warp of the other blocks of its cluster.
        self._visits = np.zeros((blocks, launch.cluster_size, launch.warps), np.int64)
        self._states: dict[Any, Any] = {}
        self._specials: dict[str, Array] = {}
        self.scheduler = Scheduler(self)

    def state(self, kind: Callable[["Machine"], State]) -> State:
        """This batch's one instance of `kind`, for instructions that remember something."""
        if kind not in self._states:
            self._states[kind] = kind(self)
        return self._states[kind]

    def dismantle(self) -> None:
        """Break the cycles of references, so that the arrays go now and not at a collection."""
        self.shared.shadow.forget_reads(NEVER + 1)
        vars(self.scheduler).clear()
        vars(self).clear()

    def new_frame(self, function: Function, base: int) -> Frame:
        top = base + function.stack_size
        if top > _MAX_STACK:
            raise KernelError(
                f"{function.first_stack_use.where}: stack overflow: each thread needs {top:,} "
                f"bytes for its local arrays, and a GPU allows {_MAX_STACK:,}. Large arrays belong "
                "in global memory."
            )
        if top > self.local.most:
            detail = f", as each thread has {top:,} bytes of local arrays"
            raise TooLarge(top / self.local.most, detail, "memory")
        if self.launch.is_rehearsal and not function.tags_pointers:
            tag_pointers(function)
        self.local.reserve(top)
        return Frame(function, function.new_registers(), base, top)

    def special(self, name: str) -> Array:
        """A register such as %tid.x."""
        if name in _CLOCKS:  # it moves forward, and means nothing more
            return np.full((1, 1, 1), self.scheduler.steps * 100)
        if name not in self._specials:
            value = self.launch.special(name, self.first_block + self.blocks, self.threads)
            if value is None:
                raise self.op.unsupported(f"register {name}")
            self._specials[name] = squeeze(np.zeros((1, 1, 1), np.int64) + value)
        return self._specials[name]

    def resolve_ranks(self, address: Array, mask: Mask) -> tuple[Array, Array]:
        """Split shared addresses of the cluster into offsets and blocks of this batch."""
        size, rank = self.launch.cluster_size, (address >> RANK_SHIFT) - 1
        if some(outside := mask & (rank >= size)):
            raise self.fault(f"out of bounds: no block of this cluster of {size} is there", outside)
        blocks = np.where(rank < 0, self.blocks, self.blocks // size * size + rank % size)
        if some(gone := mask & ~self.running_blocks()[blocks]):
            raise self.fault(_TOO_LATE.format("has exited"), gone)
        return address & ((1 << RANK_SHIFT) - 1), blocks

    def running_blocks(self) -> Mask:
        return np.broadcast_to(self.alive.any((1, 2)), self.shape[:1])

    def visit(self, address: Array, mask: Mask) -> tuple[Array, Array]:
        """Like `resolve_ranks`, for an access that must be over before its target exits."""
        offsets, blocks = self.resolve_ranks(address, mask)
        remote = expand(mask & (blocks != self.blocks), tuple(map(max, blocks.shape, self.shape)))
        source, warp, _ = remote.nonzero()
        target = expand(blocks, remote.shape)[remote]
        stamps = self.warp_stamps[source, warp, 0] | self.launch.tick(self.op) << TIME_SHIFT
        self._visits[target, source % self.launch.cluster_size, warp] = stamps
        return offsets, blocks

    def retire(self) -> None:
        """The active threads exit."""
        self.launch.judge_writes(self)
        self.launch.progress += 1
        self.alive = simplify(self.alive & ~self.mask)
        if self.on_exit:
            self.on_exit(self)
        if self.launch.cluster_size > 1:
            known = self.clocks.known[..., : self.launch.warps].max(1)
            unfinished = (self._visits != 0) & (time_of(self._visits) >= known)
            if some(unfinished := unfinished & ~self.running_blocks()[:, None, None]):
                (stamp,) = first_of(unfinished, self._visits)
                text = _TOO_LATE.format("may have exited")
                raise self.fault_of(stamp, text, self.launch.op_at(stamp))

    def has_exits(self, stamp: int) -> bool:
        """Whether a thread of the block of this stamp has exited."""
        own = self.first_block + self.blocks == block_of(stamp)
        return some(own & self.present & ~self.alive)

    def fault(self, text: str, where: Mask | None = None) -> KernelError:
        """An error at the running instruction, blaming the first active thread of `where`."""
        where = self.mask if where is None else where
        if where.shape[2] not in (1, WARP):  # the addresses of a whole warp
            where = any_lane(where)
        if not some(culprits := where & self.mask):
            culprits = any_lane(where) & self.mask
        return self.fault_of(first_of(culprits, self.thread_stamps)[0], text)

    def fault_of(self, stamp: int, text: str, op: Op | None = None) -> KernelError:
        return self.fault_at((op or self.op).where, stamp, text)

    def location(self) -> Location:
        return self.scheduler.location((*self.scheduler.calls, self.op.index))

    def fault_at(self, where: Location, stamp: int, text: str) -> KernelError:
        message = f"{where}: {self.launch.name_thread(stamp)}: {text}"
        if where.caller:
            message += "\n  at " + ", inlined into ".join(where.chain())
        return KernelError(message)
