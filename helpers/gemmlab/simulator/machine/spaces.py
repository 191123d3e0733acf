"""Generic pointers and the address spaces behind them."""

import numpy as np

from gemmlab.findings import Kind

from ..masks import Array, Mask, some
from ..memory.allocations import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from .batch import Batch
from .faults import Cause

WINDOWS = {"shared": SHARED_WINDOW, "local": LOCAL_WINDOW}
# What a pointer into another space becomes as a shared address. That is no fault until it is used.
_NOT_SHARED = {"global": 0xA8 << RANK_SHIFT, "local": 0xB8 << RANK_SHIFT}
_REACH = 1 << 27  # of the arithmetic on such an address


def to_shared(pointer: Array) -> Array:
    """`cvta.to.shared`."""
    address = pointer - (SHARED_WINDOW << WINDOW_BITS)
    window = (pointer + _REACH) >> WINDOW_BITS
    if not some(window > SHARED_WINDOW):
        return address
    others = np.where(window == LOCAL_WINDOW, _NOT_SHARED["local"], _NOT_SHARED["global"])
    return np.where(window > SHARED_WINDOW, others.astype(address.dtype), address)


def wrong_space(m: Batch, wanted: str, given: str) -> Cause:
    whose = "the thread's own local" if given == "local" else given
    return Kind.ADDRESS_SPACE, (
        f"wrong address space: {m.op.name} needs an address in {wanted} memory, "
        f"but this one points into {whose} memory"
    )


def require_shared(m: Batch, address: Array, mask: Mask) -> None:
    """These are to be shared addresses: did they come from pointers into shared memory?"""
    for space, mark in _NOT_SHARED.items():
        if some(wrong := mask & (abs(address - mark) < _REACH)):
            raise m.fault(*wrong_space(m, "shared", space), wrong)


def require_space(m: Batch, pointer: Array, *allowed: str) -> None:
    """The running instruction takes generic pointers, but only into these spaces."""
    window = pointer >> WINDOW_BITS
    spaces = {name: window == each for name, each in WINDOWS.items()}
    for space, inside in (spaces | {"global": window > LOCAL_WINDOW}).items():
        if space not in allowed and some(wrong := inside & m.mask):
            raise m.fault(*wrong_space(m, " or ".join(allowed), space), wrong, is_in_source=True)
