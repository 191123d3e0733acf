"""A read, as it is remembered until no write can race with it."""

from dataclasses import dataclass

from ..masks import Array, Mask
from ..memory.regions import Place


@dataclass(slots=True, eq=False)
class Read:
    place: Place
    who: Array
    mask: Mask  # the threads whose bytes have not been overwritten since
    time: int
    ended: Array | None = None  # of an asynchronous read: when each thread waited, or NEVER
    by_warpgroup: bool = False
    issuer: int | None = None  # of a tcgen05 read, which no barrier ends. `who` is then its queue
