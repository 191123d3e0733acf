"""Which accesses happen before which.

Every access gets a stamp: when it ran and who made it. Every warp keeps a vector clock: for each
other warp of its cluster, the time up to which that warp's accesses are known to be over. An
mbarrier has an entry too, which stands for the copies that complete on it.

Flags order threads more coarsely. A fence publishes what its warp knows to be over, and a warp
that reads a flag learns of all that was published and is older than the flag's value.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .masks import Array, Mask, any_lane, expand

if TYPE_CHECKING:
    from .machine import Machine

# A stamp, from its lowest bit: lane, slot (a warp or an mbarrier), block, STRONG, time, flags.
WHOLE_WARP = 32  # in place of a lane
SLOT_SHIFT, BLOCK_SHIFT, TIME_SHIFT = 6, 14, 35
MAX_SLOTS, MAX_BLOCKS, NEVER = 1 << 8, 1 << 20, (1 << 26) - 1
STRONG = 1 << 34  # atomic or volatile
BY_BARRIER = 1 << 61  # written by a copy that completes on an mbarrier
PENDING = 1 << 62  # written by a copy that has not been waited for
UNWRITTEN = (1 << 63) - 1
BLOCK_SCOPE, DEVICE_SCOPE = 0, 1

Stamp = TypeVar("Stamp", int, Array)


def time_of(stamp: Stamp) -> Stamp:
    return (stamp >> TIME_SHIFT) & NEVER


def block_of(stamp: Stamp) -> Stamp:
    return (stamp >> BLOCK_SHIFT) & (MAX_BLOCKS - 1)


def slot_of(stamp: Stamp) -> Stamp:
    return (stamp >> SLOT_SHIFT) & (MAX_SLOTS - 1)


def with_time(stamp: Stamp, time: int) -> Stamp:
    return stamp & ~(NEVER << TIME_SHIFT) | time << TIME_SHIFT


class Clocks:
    """The vector clocks of one batch of blocks."""

    def __init__(self, m: "Machine") -> None:
        self.m = m
        blocks, self.warps, _ = m.shape
        self.cluster = m.launch.cluster_size
        # known[block, warp, rank, slot]; the slot after the warps holds the newest flag read.
        self.known = np.zeros((blocks, self.warps, self.cluster, self.warps + 1), np.int32)
        self.settled = 0  # shared accesses before this time are over, for every thread
        self.proxy_fenced = np.zeros(blocks, np.int32)

    def new_slot(self) -> int:
        slot = self.known.shape[-1]
        if slot == MAX_SLOTS:
            raise self.m.op.unsupported(f"more than {MAX_SLOTS - self.warps - 1} mbarriers")
        self.known = np.pad(self.known, [(0, 0)] * 3 + [(0, 1)])
        return slot

    def warps_of(self, mask: Mask) -> tuple[Array, Array]:
        """The block and warp numbers of the warps that have a thread in `mask`."""
        blocks, warps = expand(any_lane(mask)[..., 0], self.m.shape[:2]).nonzero()
        return blocks, warps

    def advance(self) -> int:
        """The time of a change to the clocks. Writes so far are judged by the old ones."""
        self.m.launch.judge_writes(self.m)
        return self.m.launch.tick(self.m.op)

    def release(self, blocks: Array, warps: Array) -> Array:
        """What these warps know to be over, their own accesses included."""
        self.known[blocks, warps, blocks % self.cluster, warps] = self.advance()
        return self.known[blocks, warps]

    def acquire(self, blocks: Array | int, warps: Array | int, knowledge: Array) -> None:
        self.advance()
        known = self.known[..., : knowledge.shape[-1]]  # there may be new mbarriers since
        known[blocks, warps] = np.maximum(known[blocks, warps], knowledge)

    def join_blocks(self, blocks: Array | slice) -> None:
        """All warps of each of these blocks have met."""
        now = self.advance()
        joined = self.known[blocks].max(1)
        numbers = np.arange(len(self.known))[blocks]
        joined[np.arange(len(numbers)), numbers % self.cluster, : self.warps] = now
        self.known[blocks] = joined[:, None]

    def settle(self, time: int) -> None:
        """Since `time`, every thread has met all those that can reach its shared memory."""
        self.settled = time
        self.m.shared.shadow.forget_reads(time)

    def publish(self, mask: Mask, scope: int) -> None:
        blocks, warps = self.warps_of(mask)
        known = self.release(blocks, warps)[:, :, : self.warps]
        first = self.m.first_block + blocks - blocks % self.cluster
        owners = first[:, None] + np.arange(self.cluster)
        for published in self.m.launch.published[: scope + 1]:
            np.maximum.at(published, owners, known)

    def read_flag(self, mask: Mask, stamps: Array) -> None:
        """The threads of `mask` have read values that were written with these stamps."""
        self.advance()
        times = np.where(mask & (stamps & STRONG != 0), time_of(stamps) + 1, 0).max(2)
        newest = self.known[:, :, 0, self.warps]
        np.maximum(newest, times, out=newest, casting="unsafe")
        self.m.launch.has_flags = True

    def ordered(self, earlier: Array, later: Array) -> Mask:
        """Whether accesses stamped `earlier` are over for the threads stamped `later`."""
        time, block, slot = time_of(earlier), block_of(earlier), slot_of(earlier)
        own_block = block_of(later)
        _, warps, cluster, slots = self.known.shape
        row = ((own_block - self.m.first_block) * warps + slot_of(later)) * (cluster * slots)
        if cluster == 1:
            near, column = block == own_block, slot
        else:
            near, column = block // cluster == own_block // cluster, block % cluster * slots + slot
        known = self.known.reshape(-1)
        over = near & (time < known.take(row + column, mode="clip"))
        if over.all():
            return over
        difference = (earlier ^ later) & (STRONG - 1)
        same_warp = (difference < 1 << SLOT_SHIFT) & ((earlier | later) & WHOLE_WARP != 0)
        over |= (difference == 0) | same_warp
        if self.m.launch.has_flags:
            published = self.m.launch.published
            place = block * warps + np.minimum(slot, warps - 1)
            horizon = np.where(near, *(each.take(place, mode="clip") for each in published))
            visible = (time < horizon) | (earlier & STRONG != 0)
            over |= visible & (time < known.take(row + warps, mode="clip"))
        return over | (earlier & later & STRONG != 0)
