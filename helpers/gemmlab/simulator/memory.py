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
        self.known: np.ndarray | None = None  # the bits that have been written; None for all
        self.is_blank = False  # none has
        _allocations[window] = self

    def known_bits(self) -> np.ndarray | None:
        if self.known is not None and not self.is_blank and self.known[: self.bytes.size].all():
            self.known = None
        return self.known

    def note_written(self, view: np.ndarray) -> None:
        """The host writes this view of `bytes`."""
        if self.known is None or not view.size:
            return
        self.is_blank = False
        if view.nbytes == self.bytes.size:
            self.known = None
        else:
            start = view.ctypes.data - self.bytes.ctypes.data
            shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
            np.ndarray(shape, np.uint8, self.known, start, strides)[...] = 0xFF


def allocate(nbytes: int, blank: bool = False) -> Allocation:
    """Global memory for kernels, filled with 0xFF so that unwritten floats are NaN.

    Kernels may not read `blank` memory until they, or `note_written`, have written it.
    """
    allocation = Allocation(nbytes)
    if blank:
        allocation.known, allocation.is_blank = np.zeros(allocation.padded.size, np.uint8), True
    return allocation


def allocation_in(window: int) -> Allocation | None:
    return _allocations.get(window)
