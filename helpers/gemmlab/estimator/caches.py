"""Which of a block's accesses get past L1, and how much of that gets past L2."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from .calibration import Calibration
from .launch import Buffer, Launch
from .tracing.accesses import LINE, SECTOR, Access, distinct_in_rows
from .tracing.trace import Repeat, Trace, Visit, weighted

_SECTORS_IN_LINE = LINE // SECTOR
_L1_BEYOND_SHARED = 28 * 1024  # the two are one memory, and so much of it is never shared memory


class L1:
    """One block's share of L1. A sector is still there unless that much has been filled since."""

    def __init__(self, launch: Launch, gpu: Calibration, resident: int) -> None:
        taken = resident * (launch.shared + gpu.limits["reserved_shared"])
        self.lines = (gpu.limits["shared"] + _L1_BEYOND_SHARED - taken) // LINE / resident
        self.fills = 0  # lines, so far
        self.last_used: dict[int, int] = {}  # the fills at that time, by sector

    def follow(self, trace: Trace) -> None:
        """Fill in what each access asks of L2."""
        for item in trace:
            before = self.fills
            if isinstance(item, Repeat):
                self.follow(item.body)
                self.fills += item.count * (self.fills - before)
            else:
                self._visit(item)

    def _visit(self, visit: Visit) -> None:
        # A warp issues a basic block's loads together, so no other warp evicts between them.
        now, filled = self.fills, set()
        for index, access in visit.effects.items():
            if not isinstance(access, Access) or access.touched is None:
                continue
            modifiers = visit.block.ops[index - visit.block.start].modifiers
            is_cached = access.space == "local" or (
                access.action in ("load", "copy") and not {"BYPASS", "GPU", "SYS"} & set(modifiers)
            )
            touched = distinct_in_rows(access.touched)
            if is_cached:
                sectors, first = np.unique(touched, return_index=True)
                sectors, oldest, used = sectors.tolist(), now - self.lines, self.last_used
                missing = [s >= 0 and used.get(s, -np.inf) < oldest for s in sectors]
                used.update(dict.fromkeys(sectors, now))
                misses = np.full(touched.shape, -1)
                misses.flat[first[missing]] = touched.flat[first[missing]]
                filled.update((misses[misses >= 0] // _SECTORS_IN_LINE).tolist())
                touched = touched if access.action == "store" else misses  # L1 writes through
            access.l2_sectors = (touched >= 0).sum(1)
            access.l2_requests = (distinct_in_rows(touched // _SECTORS_IN_LINE) >= 0).sum(1)
            pairs = (distinct_in_rows(touched // 2) >= 0).sum(1)
            access.l2_lone_sectors = 2 * pairs - access.l2_sectors
            access.touched = None
        self.fills += len(filled)


class Traffic(NamedTuple):
    """What happens at L2 to the accesses to one array."""

    from_dram: float  # the share that misses
    waits_for_dram: float  # the share that takes as long as a miss
    is_shared: bool  # whether several blocks ask for the same bytes


def beyond_l1(
    trace: Trace, blocks: float, wave: int, gpu: Calibration
) -> dict[Buffer | None, Traffic]:
    """L2 is taken to be warm, as it is when a launch is timed over and over."""
    by_block: Counter[Buffer] = Counter()
    for visit, weight in weighted(trace):
        for access in visit.effects.values():
            if isinstance(access, Access) and access.buffer:
                by_block[access.buffer] += weight * SECTOR * int(access.l2_sectors.sum())
    sizes = {x: min(x.size, blocks * nbytes) for x, nbytes in by_block.items() if nbytes}
    asked = {x: blocks * by_block[x] for x in sizes}
    shared = {x for x in sizes if asked[x] > 3 * sizes[x]}
    # L2 has two halves, and each keeps its own copy of what SMs on both sides read.
    room, footprint = gpu["l2_capacity"], sum(sizes.values()) + sum(sizes[x] for x in shared)
    overflow = min(max(2 * footprint / room - 1.5, 0), 1)  # a half when it just fits
    traffic: dict[Buffer | None, Traffic] = {}
    for buffer, size in sizes.items():
        again = 0.0
        if size > room / 4:  # every wave reads it again: between all of it and hardly any
            again = blocks / wave * min(size, wave * by_block[buffer]) / 2
        if size > room / 2 and blocks <= wave:  # persistent blocks, on a square of tiles at a time
            again = asked[buffer] / math.sqrt(blocks)
        from_dram = min(overflow * max(size, again) / asked[buffer], 1)
        # Blocks that share lines catch up with the one that misses first, and wait with it.
        traffic[buffer] = Traffic(from_dram, max(from_dram, overflow / 2), buffer in shared)
    return traffic
