"""The address space. Every allocation has a window of its own, so no overrun lands in another."""

import itertools
import weakref

import numpy as np

from . import budget

WINDOW_BITS = 36
SHARED_WINDOW, LOCAL_WINDOW, CODE_WINDOW = 1, 2, 3
RANK_SHIFT = 24  # a shared address holds 1 + the rank of a block of the cluster here; 0 is "own"
SHARED_START = 1024  # the hardware keeps the first kilobyte for itself
POISON = 0xFF  # NaN in every floating type

_MIDDLE = 1 << (WINDOW_BITS - 1)  # leaves room to tell an underrun from a wild pointer
_windows = itertools.count(16)
_allocations: "weakref.WeakValueDictionary[int, Allocation]" = weakref.WeakValueDictionary()


class Allocation:
    """Global memory. It is freed with this object."""

    def __init__(self, nbytes: int, name: str = "") -> None:
        if nbytes < 0:
            raise ValueError(f"the simulator cannot allocate {nbytes} bytes")
        if nbytes > (most := budget.MAX_ARRAY_BYTES):
            what = f"{name or 'an array'}, of {nbytes:,} bytes,"
            raise budget.TooLarge(nbytes / most, f", which allows {most >> 20} MiB", "memory", what)
        window = next(_windows)
        self.address = (window << WINDOW_BITS) + _MIDDLE
        self.name = name
        self.padded = np.full(-(-nbytes // 256) * 256, POISON, np.uint8)
        self.bytes = self.padded[:nbytes]
        _allocations[window] = self


def allocate(nbytes: int) -> Allocation:
    """Global memory for kernels, filled with 0xFF so that unwritten floats are NaN."""
    return Allocation(nbytes)


def allocation_in(window: int) -> Allocation | None:
    return _allocations.get(window)
