"""What a marked register or byte remembers: which bits are unset, and where they came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..masks import Array, Mask
from ..ptx.source import Location

ANY_SPACE = ("shared", "global")

# Reports a fault, given the threads that use a value and words that say how.
Blame = Callable[[Mask, str], None]


@dataclass(frozen=True)
class Origin:
    where: Location | None = None  # the first line to read the value
    blame: Blame | None = None  # None for a thread's own variable
    may_copy_to: tuple[str, ...] = ()  # padding may be stored in these spaces, if unchanged


@dataclass(frozen=True)
class Mark:
    bits: Array  # shaped like the value
    origin: Origin


def bits_type(width: int) -> np.dtype:
    return np.dtype(f"u{min(width, 8)}" if width else bool)


def whole(threads: Mask, width: int) -> Array:
    """Every bit of a register of `width` bytes, in these threads."""
    return threads * ~np.zeros((), bits_type(width))
