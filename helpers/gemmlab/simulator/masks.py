"""Sets of threads. Like registers, they are arrays that broadcast to (blocks, warps, 32)."""

import numpy as np

Array = np.ndarray
Mask = np.ndarray

WARP = 32
ALL: Mask = np.ones((1, 1, 1), bool)
NONE: Mask = np.zeros((1, 1, 1), bool)
LANES = np.arange(WARP).reshape(1, 1, WARP)


def some(array: Array) -> bool:
    """`array.any()`, at a third of the cost for small arrays."""
    return bool(np.count_nonzero(array))


def squeeze(array: Array) -> Array:
    """Shrink every axis along which nothing varies, so that later arithmetic is cheap."""
    for first in (np.s_[:1], np.s_[:, :1], np.s_[:, :, :1]):
        part = array[first]
        if part.size < array.size and not some(array != part):
            array = part
    return array


def simplify(mask: Mask) -> Mask:
    """The smallest form of a mask: `ALL` and `NONE` come back as those very objects."""
    count = np.count_nonzero(mask)
    if count == mask.size:
        return ALL
    return squeeze(mask) if count else NONE


def both(first: Mask, second: Mask) -> Mask:
    if first is ALL or first is second:
        return second
    return first if second is ALL else simplify(first & second)


def split(mask: Mask, condition: Mask) -> tuple[Mask, Mask]:
    """The threads of `mask` for which `condition` holds, and the others."""
    count = np.count_nonzero(condition)
    if count == condition.size:
        return mask, NONE
    if count == 0:
        return NONE, mask
    chosen = simplify(mask & condition)
    return (NONE, mask) if chosen is NONE else (chosen, simplify(mask & ~condition))


def project(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Which elements of an array of this shape are seen by at least one thread of `mask`."""
    axes = tuple(axis for axis in range(3) if shape[axis] == 1 and mask.shape[axis] > 1)
    return np.logical_or.reduce(mask, axes, keepdims=True) if axes else mask


def any_lane(mask: Mask) -> Mask:
    """The warps that have a thread in `mask`."""
    return np.logical_or.reduce(mask, 2, keepdims=True) if mask.shape[2] > 1 else mask


def expand(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` broadcast to `shape`. For small arrays a copy is faster than `np.broadcast_to`."""
    if array.shape == shape:
        return array
    full = np.empty(shape, array.dtype)
    full[...] = array
    return full


def first_of(where: Mask, *arrays: Array) -> list[int]:
    """The value of each array at the first place where `where` holds."""
    where, *spread = np.broadcast_arrays(where, *arrays)
    place = np.unravel_index(where.argmax(), where.shape)
    return [int(array[place]) for array in spread]


def widened(array: Array, size: int, fill: int = 0) -> Array:
    """A copy whose last axis has grown to `size`, at a tenth of the cost of `np.pad`."""
    wide = np.full((*array.shape[:-1], size), fill, array.dtype)
    wide[..., : array.shape[-1]] = array
    return wide
