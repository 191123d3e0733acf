"""Carries marks into and out of local memory, and out of global memory that nothing has written.

A region's `known` holds a 1 for each bit that is set, or is None if all are.
"""

from dataclasses import replace

import numpy as np

from gemmlab.findings import Kind

from ...machine import Machine
from ...machine.faults import Fault
from ...machine.stamps import with_time
from ...masks import Array, Mask, any_lane, first_of, some
from ...memory.marks import ANY_SPACE, Mark, Origin
from ...memory.regions import GlobalRegion, Place, Write
from ...ptx.idioms import may_copy_padding
from .blame import report_use

_CHUNK = 16  # padding follows a field within this many bytes
_BY_LANE = ("ld", "atom", "red", "cp.async.ca", "cp.async.cg")
_UNWRITTEN = (
    "uninitialised global memory: this thread reads {} before anything writes it{}. "
    "An array from gl.empty holds garbage until it is filled."
)


def _unset_bytes(place: Place) -> Array | None:
    if (known := place.region.known) is None:
        return None
    bits = ~known.reshape(-1, place.width).take(place.index, axis=0)
    return bits if some(bits) and some(bits := bits * place.mask[..., None]) else None


def _report_unwritten(m: Machine, place: Place, where: Mask, time: int, fate: str = "") -> None:
    """`where` marks unwritten bytes of the access at this time."""
    row, byte = first_of(where, place.index[..., None], np.arange(place.width))
    threads = np.logical_or.reduce(where, -1)
    threads = threads if m.launch.history[time].name in _BY_LANE else any_lane(threads) & m.mask
    (thread,) = first_of(threads, m.thread_stamps)
    text = _UNWRITTEN.format(place.region.describe(row * place.width + byte), fate)
    actor = m.launch.actor(with_time(thread, time))
    m.report(Fault(Kind.UNINITIALISED, text, actor, spot=place.spot(row)))


def loaded(m: Machine, place: Place) -> Mark | None:
    """The unset bits of the bytes that a load reads."""
    if (bits := _unset_bytes(place)) is None:
        return None
    region, op, spoilt = place.region, m.op, bits != 0
    if isinstance(region, GlobalRegion):
        time = m.note_event()

        def blame(users: Mask, fate: str) -> None:
            used = spoilt & (users if op.name == "ld" else any_lane(users))[..., None]
            _report_unwritten(m, place, used if some(used) else spoilt, time, fate)

        origin = Origin(op.where, blame, () if region.allocation.is_blank else ("shared",))
    else:
        (offset,) = first_of(spoilt, place.address[..., None] + np.arange(place.width))
        origin = m.local.origins[offset]
        if origin and origin.where:
            return Mark(bits, origin)
        origin = Origin(m.location())
    if may_copy_padding(op):
        assert region.known is not None
        chunks = region.known.reshape(-1, _CHUNK)[place.index * place.width // _CHUNK]
        if not some(spoilt.any(-1) & ~chunks.any(-1)):
            origin = replace(origin, may_copy_to=ANY_SPACE)
        elif region is m.local:  # a list that is not full, say
            origin = replace(origin, may_copy_to=("shared",))
    return Mark(bits, origin)


def check_copied(m: Machine, place: Place) -> None:
    """A copy to shared memory may take in the padding of an array, but not a blank array."""
    if isinstance(place.region, GlobalRegion) and place.region.allocation.is_blank:
        _report_unwritten(m, place, place.mask[..., None], m.note_event())


def check_updated(m: Machine, place: Place) -> None:
    """An atomic builds on what is there."""
    bits = _unset_bytes(place)
    if bits is not None and some(bits[..., 0]):
        _report_unwritten(m, place, bits != 0, m.note_event())


def stored(m: Machine, write: Write, mark: Mark | None) -> None:
    """Record a store, of a value that may be marked."""
    place, region = write.place, write.place.region
    matters = mark and region.space not in ("local", *mark.origin.may_copy_to)
    if mark and matters and some(users := mark.bits.any(-1) & place.mask):
        report_use(m, mark.origin, users, f"reaches {region.space} memory")
    if region.known is None:
        return
    row = f"V{place.width}"
    if mark and region is m.local:
        m.local.origins[place.low : place.high] = mark.origin
        known = write.select(np.ascontiguousarray(~mark.bits)).view(row).reshape(-1)
    else:
        known = np.full(place.width, 0xFF, np.uint8).view(row)
    region.known.view(row)[write.index] = known
    if isinstance(region, GlobalRegion):
        region.allocation.is_blank = False
