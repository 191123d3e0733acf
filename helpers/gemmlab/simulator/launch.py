"""One launch: cuts the grid into batches, runs them, and holds what they share."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import KernelError
from .budget import Budget, TooLarge
from .counters import Counter
from .flags import Flags
from .kernel import Kernel
from .lanes import LaneTimes
from .machine import Machine
from .masks import LANES, WARP, Array
from .memory import WINDOW_BITS, allocation_in
from .ops import Op
from .ordering import MAX_BLOCKS, NEVER, WHOLE_WARP, block_of, slot_of, time_of
from .regions import GlobalRegion, Region
from .shadow import Shadow

Dimensions = tuple[int, int, int]

_BATCH_THREADS = 1 << 15  # so that the registers in use fit the processor's cache
_BATCH_BYTES = 1 << 24  # of shared and local memory
_THREADS_PER_SM = {75: 1024, 86: 1536, 87: 1536, 89: 1536, 120: 1536}  # 2048 on the others


def _unravel(number: Array | int, sizes: Sequence[int]) -> list[Array | int]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])]


class Launch:
    """Blocks are numbered cluster by cluster, so that a batch holds whole clusters."""

    is_rehearsal = False

    def __init__(
        self,
        kernel: Kernel,
        grid: Dimensions,
        block: Dimensions,
        shared: int,
        count: bool,
        multiprocessors: int,
    ) -> None:
        self.multiprocessors = multiprocessors
        self.kernel = kernel
        self.grid, self.block, self.dynamic_shared = grid, block, shared
        self.cluster = kernel.definition.directive("reqnctapercluster") or (1, 1, 1)
        self.clusters = [size // part for size, part in zip(grid, self.cluster, strict=True)]
        self.cluster_size, self.block_size = math.prod(self.cluster), math.prod(block)
        self.blocks = math.prod(grid)
        self.warps = -(-self.block_size // WARP)
        dynamic = (kernel.dynamic_start, kernel.dynamic_start + shared, "dynamic shared memory")
        self.shared_variables = [*kernel.shared_variables, dynamic]
        self.counter = Counter() if count else None

        threads = self.warps * WARP
        memory = dynamic[1] + threads * kernel.entry.stack_size
        fitting = min(_BATCH_THREADS // threads, _BATCH_BYTES // memory)
        self.batch_blocks = max(fitting // self.cluster_size, 1) * self.cluster_size
        self.budget = Budget(self.blocks * threads, self.batch_blocks * threads)
        if self.blocks > MAX_BLOCKS:
            detail = f", which runs at most {MAX_BLOCKS:,} blocks"
            raise TooLarge(self.blocks / MAX_BLOCKS, detail, "blocks")

        self.history: list[Op] = [kernel.entry.ops[0]]  # the instruction at each time
        self.time = 0
        self.progress = 0  # counts the events that could end a wait
        self.printed = 0  # characters
        self.flags = Flags(self.blocks, self.warps, self.cluster_size)
        self.lane_times = LaneTimes()
        self.unjudged: dict[Shadow, None] = {}
        self._machines: set[Machine] = set()  # those that have not ended
        self._regions: dict[int, GlobalRegion] = {}
        self._backups: dict[GlobalRegion, tuple[Array, Array | None]] = {}
        self.source_fault: KernelError | None = None
        self.stray_access: KernelError | None = None

    def run(self) -> None:
        try:
            with np.errstate(all="ignore"):
                self._run_batches()
        except TooLarge:
            self.undo()
            raise
        finally:
            while self._machines:
                self._machines.pop().dismantle()
            for region in self._regions.values():
                region.shadow.forget_reads(NEVER + 1)  # they refer back to the allocation
            self._regions.clear()
            self._backups.clear()

    def undo(self) -> None:
        """Leave global memory as the launch found it."""
        for region, (data, known) in self._backups.items():
            region.bytes[:] = data
            if region.known is not None:
                region.known[:] = 0 if known is None else known
                region.allocation.is_blank = known is None

    def in_source(self, fault: KernelError) -> KernelError:
        """Note a fault that is the source's however it is compiled, for a rehearsal to report."""
        self.source_fault = fault
        return fault

    def stray(self, fault: KernelError) -> KernelError:
        """Note an access past a global or shared array, which the optimiser may or may not keep."""
        self.stray_access = fault
        return fault

    def _batches(self) -> deque[tuple[int, int]]:
        # A large grid sends one cluster ahead, to learn cheaply what the rest will cost.
        scouts = self.cluster_size if self.blocks > self.batch_blocks else 0
        starts = sorted({0, *range(scouts, self.blocks, self.batch_blocks)})
        return deque(zip(starts, [*starts[1:], self.blocks], strict=True))

    def _run_batches(self) -> None:
        """One at a time, unless a batch pauses to wait for blocks that have not started."""
        waiting = self._batches()
        running: deque[tuple[Machine, Iterator[None]]] = deque()
        paused = False
        resident = self.multiprocessors * _THREADS_PER_SM.get(self.kernel.module.target, 2048)
        while waiting or running:
            has_room = sum(m.size for m, _ in running) < resident  # more cannot wait for each other
            if waiting and (not running or (paused and has_room)):
                start, end = waiting.popleft()
                m = Machine(self, start, end - start)
                self._machines.add(m)
                running.appendleft((m, m.scheduler.run()))
            elif all(m.scheduler.loops.stuck_at == self.progress for m, _ in running):
                raise running[0][0].scheduler.loops.deadlock()
            m, steps = running.popleft()
            paused = next(steps, "ended") is None
            if paused:
                running.append((m, steps))
            else:
                self.budget.end_batch(m)
                self._machines.remove(m)
                m.dismantle()

    def tick(self, op: Op) -> int:
        """The time of a new event."""
        self.history.append(op)
        self.time += 1
        if self.time == NEVER:
            raise TooLarge(2, f", which follows at most {NEVER} accesses")
        return self.time

    def op_at(self, stamp: int) -> Op:
        return self.history[time_of(stamp)]

    def judge_writes(self, m: Machine) -> None:
        while self.unjudged:
            self.unjudged.popitem()[0].judge_writes(m)

    def region(self, window: int) -> GlobalRegion | None:
        if window not in self._regions:
            if (allocation := allocation_in(window)) is None:
                return None
            name = allocation.name or self._name_of(window)
            self._regions[window] = GlobalRegion(allocation, name)
        return self._regions[window]

    def _name_of(self, window: int) -> str:
        """Name an array after the argument that points into it."""
        words = self.kernel.parameters.padded.view(np.int64)
        for offset in 8 * np.flatnonzero(words >> WINDOW_BITS == window):
            number = int(np.searchsorted(self.kernel.parameter_offsets, offset, "right"))
            inside = offset - self.kernel.parameter_offsets[number - 1]
            if self.kernel.definition.parameters[number - 1].size == 8:
                return f"the array in argument {number}"
            return f"the array at offset {inside} of argument {number}"
        return "an array"

    def back_up(self, region: Region, width: int) -> None:
        """Keep what a region held before its first write, in case the launch is refused."""
        if not isinstance(region, GlobalRegion):
            return
        self.budget.reserve(region.shadow.growth(width))
        if region not in self._backups:
            self.budget.reserve(region.bytes.size)
            known = None if region.allocation.is_blank else region.known
            self._backups[region] = region.bytes.copy(), known if known is None else known.copy()

    def _block_index(self, number: Array | int) -> list[Array | int]:
        outer = _unravel(number // self.cluster_size, self.clusters)
        inner = _unravel(number % self.cluster_size, self.cluster)
        return [a * size + b for a, size, b in zip(outer, self.cluster, inner, strict=True)]

    def name_thread(self, stamp: int) -> str:
        block, warp = block_of(stamp), slot_of(stamp)
        place = f"block {tuple(self._block_index(block))}"
        thread = tuple(_unravel(warp * WARP + stamp % WARP, self.block))
        if stamp & WHOLE_WARP:
            return f"{place}, the warp of thread {thread}"
        return f"{place}, thread {thread}"

    def special(self, name: str, blocks: Array, threads: Array) -> Array | int | None:
        """The value of a special register for these blocks and threads."""
        stem, _, axis = name.partition(".")
        rank, cluster = blocks % self.cluster_size, blocks // self.cluster_size
        if axis in ("x", "y", "z"):
            vectors: dict[str, Sequence[Array | int]] = {
                "%tid": _unravel(threads, self.block),
                "%ntid": self.block,
                "%ctaid": self._block_index(blocks),
                "%nctaid": self.grid,
                "%clusterid": _unravel(cluster, self.clusters),
                "%nclusterid": self.clusters,
                "%cluster_ctaid": _unravel(rank, self.cluster),
                "%cluster_nctaid": self.cluster,
            }
            return vectors[stem]["xyz".index(axis)] if stem in vectors else None
        lane = 1 << LANES
        scalars: dict[str, Array | int] = {
            "WARP_SZ": WARP,
            "%laneid": LANES,
            "%warpid": threads // WARP,
            "%nwarpid": 64,
            "%smid": blocks % self.multiprocessors,
            "%nsmid": self.multiprocessors,
            "%lanemask_eq": lane,
            "%lanemask_lt": lane - 1,
            "%lanemask_le": 2 * lane - 1,
            "%lanemask_ge": -lane,
            "%lanemask_gt": -2 * lane,
            "%cluster_ctarank": rank,
            "%cluster_nctarank": self.cluster_size,
            "%is_explicit_cluster": ".explicitcluster" in self.kernel.definition.directives,
            "%dynamic_smem_size": self.dynamic_shared,
            "%total_smem_size": sum(end - start for start, end, _ in self.shared_variables),
        }
        return scalars.get(name)
