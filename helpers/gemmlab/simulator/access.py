"""Loads and stores, checked and counted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from . import hazards
from .masks import ALL, Array, Mask, any_lane, expand, first_of, some
from .ops import Writer
from .ordering import NEVER, STRONG, TIME_SHIFT
from .regions import Place, locate
from .shadow import Read
from .unset import memory as unset
from .unset import registers, rules

if TYPE_CHECKING:
    from .groups import Groups
    from .machine import Machine


@dataclass(slots=True)
class Write:
    """The rows that a store writes, one for each active thread."""

    place: Place
    chosen: Mask | None  # which threads those are; None for all
    shape: tuple[int, ...]
    index: Array
    stamp: Array

    def select(self, array: Array) -> Array:
        """The element of a per-thread array that goes with each row."""
        full = expand(array, self.shape + array.shape[3:])
        rows = full.reshape(-1, *array.shape[3:])
        return rows if self.chosen is None else rows.compress(self.chosen, axis=0)

    def restamp(self, stamp: Array, rows: Mask | slice = slice(None)) -> None:
        self.place.region.shadow.record(self.place.width, self.index[rows], stamp[rows])


def _actors(m: "Machine", by: str, mask: Mask | None) -> tuple[Array, Mask]:
    if by == "thread":
        return m.thread_stamps, m.mask if mask is None else mask
    return m.warp_stamps, any_lane(m.mask) if mask is None else mask


def load(
    m: "Machine",
    space: str,
    address: Array,
    dtype: np.dtype,
    count: int = 1,
    *,
    by: str = "thread",
    mask: Mask | None = None,
    counted: bool = True,
    strong: bool = False,
    until: "Groups | None" = None,
    into: Writer | None = None,
) -> Array:
    """`count` values from each address, along a new last axis.

    An access `by` a "warp" or "warpgroup" may have any number of addresses on the lane axis.
    A `strong` one is volatile or atomic. With `until`, the read lasts until a wait on those groups.
    The values go `into` registers, or else to shared memory.
    """
    dtype = np.dtype(dtype)
    who, mask = _actors(m, by, mask)
    result, marks = None, []
    for place in locate(m, space, address, dtype.itemsize * count, mask):
        if place.region is not m.local:
            read = Read(place, who | STRONG if strong else who, place.mask, m.launch.tick(m.op))
            if until is not None:
                read.by_warpgroup = by == "warpgroup"
                hold_open(m, read, until, any_lane)
            check_read(m, read, counted)
            if strong:
                read_flag(m, place)
        if place.region.known is not None:
            if into is None:
                unset.check_copied(m, place)
            elif mark := unset.loaded(m, place):
                marks.append(mark)
        values = place.region.rows(dtype, count).take(place.index, axis=0)
        result = values if result is None else np.where(place.mask[..., None], values, result)
    assert result is not None
    if into:
        if marks:
            bits = reduce(np.bitwise_or, (mark.bits for mark in marks)).view(dtype)
            dealt = rules.written_by(m, lambda m: into(m, bits))
            registers.assign(m, dealt, marks[0].origin, m.mask)
        into(m, result)
    return result


def check_read(m: "Machine", read: Read, counted: bool = True) -> None:
    read.place.region.shadow.read(m, read)
    if counted and m.launch.counter:
        m.launch.counter.access(m, read.place, read.who, is_store=False)


def hold_open(m: "Machine", read: Read, groups: "Groups", readers: Callable[[Mask], Mask]) -> None:
    """Make a read last until its threads wait. `readers` maps threads onto the read's shape."""

    def finish(due: Mask) -> None:
        assert read.ended is not None
        read.ended = np.where(readers(due) & (read.ended == NEVER), m.clocks.advance(), read.ended)

    read.ended = np.where(readers(m.mask), NEVER, 0)
    groups.add(m.mask, finish)


def read_flag(m: "Machine", place: Place) -> None:
    """A volatile or atomic read may be a wait for another thread, and what orders the two."""
    shadow = place.region.shadow
    if shadow.stamps is not None:
        m.launch.flags.read(m, place, shadow.stamps_at(place)[..., 0])
    m.scheduler.poll(place)


def begin_write(m: "Machine", place: Place, who: Array, shape: tuple[int, ...]) -> Write:
    """List the rows that the active threads are about to write."""
    m.launch.back_up(place.region, place.width)
    if who.flat[0] & STRONG:
        m.launch.flags.set(m, place)
    shape = tuple(map(max, place.index.shape, who.shape, place.mask.shape, shape))
    chosen = None if place.mask is ALL else expand(place.mask, shape).reshape(-1)
    write = Write(place, chosen, shape, place.index, who)
    write.index = write.select(place.index)
    write.stamp = write.select(who) | m.launch.tick(m.op) << TIME_SHIFT
    return write


def store(
    m: "Machine",
    space: str,
    address: Array,
    values: Array,
    *,
    by: str = "thread",
    mask: Mask | None = None,
    counted: bool = True,
    strong: bool = False,
) -> list[Write]:
    """Write the last axis of `values` at each address. The options are those of `load`."""
    who, mask = _actors(m, by, mask)
    places = locate(m, space, address, values.itemsize * values.shape[-1], mask)
    who = who | STRONG if strong else who
    writes = [store_at(m, each, who, values, counted) for each in places]
    m.storing = None
    return writes


def store_at(m: "Machine", place: Place, who: Array, values: Array, counted: bool = True) -> Write:
    region = place.region
    write = begin_write(m, place, who, values.shape[:3])
    if m.storing or region.known is not None:
        unset.stored(m, write, m.storing)
    new = write.select(np.ascontiguousarray(values).view(f"u{min(place.width, 8)}"))
    if region is not m.local:
        region.shadow.write(m, place, write.index, write.stamp, new)
        if counted and m.launch.counter:
            m.launch.counter.access(m, place, who, is_store=True)
    whole = f"V{place.width}"  # numpy scatters single elements far faster than rows
    region.bytes.view(whole)[write.index] = new.view(whole).reshape(-1)
    m.launch.progress += 1
    if region is not m.local and not who.flat[0] & STRONG:
        _check_collisions(m, write, new)
    return write


def _check_collisions(m: "Machine", write: Write, new: Array) -> None:
    """Have two threads of one instruction stored different values in the same place?"""
    place = write.place
    lost = place.region.rows(new.dtype, new.shape[1]).take(write.index, axis=0) != new
    if some(lost):
        winners = place.region.shadow.rows(place.width)[write.index, 0]
        row, loser, winner = first_of(lost.any(1), write.index, write.stamp, winners)
        text = hazards.race(m, place, row, ("writes", "also writes"), loser, winner)
        raise m.fault_of(loser, text)
