"""Every access gets a stamp: one integer that says when it ran, and who made it."""

from typing import TypeVar

from ..masks import Array

# A stamp, from its lowest bit: lane, slot (a warp or an mbarrier), block, STRONG, time, flags.
WHOLE_WARP = 32  # in place of a lane
SLOT_SHIFT, BLOCK_SHIFT, TIME_SHIFT = 6, 14, 35
MAX_SLOTS, MAX_BLOCKS, NEVER = 1 << 8, 1 << 20, (1 << 26) - 1
STRONG = 1 << 34  # atomic or volatile
BY_BARRIER = 1 << 61  # written by a copy that completes on an mbarrier
PENDING = 1 << 62  # written by a copy that has not been waited for
UNWRITTEN = (1 << 63) - 1

Stamp = TypeVar("Stamp", int, Array)


def time_of(stamp: Stamp) -> Stamp:
    return (stamp >> TIME_SHIFT) & NEVER


def block_of(stamp: Stamp) -> Stamp:
    return (stamp >> BLOCK_SHIFT) & (MAX_BLOCKS - 1)


def slot_of(stamp: Stamp) -> Stamp:
    return (stamp >> SLOT_SHIFT) & (MAX_SLOTS - 1)


def warp_of(stamp: Stamp) -> Stamp:
    """The block and the slot, as one number."""
    return (stamp & (STRONG - 1)) >> SLOT_SHIFT


def with_time(stamp: Stamp, time: int) -> Stamp:
    return stamp & ~(NEVER << TIME_SHIFT) | time << TIME_SHIFT
