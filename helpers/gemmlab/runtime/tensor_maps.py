"""Tensor maps: how a kernel tells TMA about an array, and about the box that one copy moves."""

import copy
import operator
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .backend import Backend
from .dlpack import borrow
from .kinds import kind_of

SIZE = 128  # bytes of a CUtensorMap
_CHUNK = 16  # TMA moves, and swizzles, 16 bytes at a time
_MAX_RANK, _MAX_BOX = 5, 256
_SWIZZLES = (0, 32, 64, 128)
_ELEMENTS = {
    np.dtype(np.float16): "f16",
    np.dtype(ml_dtypes.bfloat16): "bf16",
    np.dtype(np.float32): "f32",
    np.dtype(np.float64): "f64",
    np.dtype(np.int32): "s32",
    np.dtype(np.int64): "s64",
}
_RAW_ELEMENTS = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}  # any other type moves as its bits


class TensorMap:
    """An argument for a `CUtensorMap`. It is encoded at a launch, for wherever the kernel runs."""

    def __init__(self, array: Any, box: tuple[int, ...], swizzle: int) -> None:
        self.array, self.box, self.swizzle = array, box, swizzle
        kind = kind_of(array)
        address, shape, strides, dtype = kind.describe(array)
        _check_box(shape, box, swizzle)
        element = _ELEMENTS.get(dtype) or _RAW_ELEMENTS.get(dtype.itemsize)
        if not element:
            raise TypeError(f"a tensor map's elements have 1, 2, 4 or 8 bytes, unlike {dtype}")
        inner, *outer = axes = _innermost_first(shape, strides)
        _check_row(box[inner], dtype, swizzle, inner)
        # No copy steps along an axis of length 1, so numpy may have given it any stride.
        steps = [strides[i] * dtype.itemsize if shape[i] > 1 else _CHUNK for i in outer]
        _check_alignment(address if kind.memory != "host" else 0, outer, steps)
        sides, box_sides = (tuple(each[i] for i in axes) for each in (shape, box))
        self._layout = element, sides, tuple(steps), box_sides, swizzle
        self._place: tuple[Backend, int] | None = None

    def __repr__(self) -> str:
        _, shape, _, dtype = kind_of(self.array).describe(self.array)
        return f"<tensor map of a {shape} {dtype} array: box {self.box}, swizzle {self.swizzle}>"

    def __bytes__(self) -> bytes:
        """The map for the back end that holds the array, to put in a struct or in memory."""
        kind = kind_of(self.array)
        if kind.memory == "host":
            raise TypeError("this tensor map is of a host array: map gl.to_gpu(array) instead")
        backend, address = self._place or (kind.backend, kind.address(self.array))
        return backend.tensor_map(address, *self._layout)

    def moved(self, backend: Backend, address: int) -> "TensorMap":
        """The map of a copy of the array, with the same strides, on another back end."""
        other = copy.copy(self)
        other._place = backend, address
        return other


def tensor_map(array: Any, box: int | Sequence[int], swizzle: int = 0) -> TensorMap:
    """Describe a device array to TMA. The result is the argument for a `CUtensorMap` parameter.

    `box` is the shape of what one copy moves, in the order of `array.shape`. `swizzle` is 0, or
    the 32, 64 or 128 bytes within which rows are permuted in shared memory. A kernel gives its
    coordinates with the contiguous axis first. What lies outside the array is read as zero.
    """
    try:
        sides = tuple(map(operator.index, box if np.iterable(box) else (box,)))  # type: ignore[arg-type]
        swizzle = operator.index(swizzle)
    except TypeError:
        raise TypeError(f"box and swizzle must be integers, not {box!r} and {swizzle!r}") from None
    return TensorMap(borrow(array), sides, swizzle)


def _check_box(shape: tuple[int, ...], box: tuple[int, ...], swizzle: int) -> None:
    if not 1 <= len(shape) <= _MAX_RANK or 0 in shape:
        raise ValueError(
            f"a tensor map needs an array of 1 to {_MAX_RANK} axes, none of them empty, "
            f"but its shape is {shape}"
        )
    if len(box) != len(shape):
        raise ValueError(f"the box {box} needs a side for each axis of the array, which is {shape}")
    if not all(1 <= side <= _MAX_BOX for side in box):
        raise ValueError(f"each side of the box must be 1 to {_MAX_BOX}, unlike those of {box}")
    if swizzle not in _SWIZZLES:
        raise ValueError(f"the swizzle must be 0, 32, 64 or 128 bytes, not {swizzle}")


def _innermost_first(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[int]:
    axes = list(range(len(shape)))
    is_column_major = strides[0] == 1 and shape[0] > 1 and (strides[-1] != 1 or shape[-1] == 1)
    if is_column_major:
        return axes
    if strides[-1] == 1 or shape[-1] == 1:
        return axes[::-1]
    raise ValueError(
        "TMA needs the array's first or last axis to be contiguous, "
        f"but its strides are {strides} elements: copy it with gl.to_gpu(array)"
    )


def _check_row(length: int, dtype: np.dtype, swizzle: int, axis: int) -> None:
    nbytes = length * dtype.itemsize
    row = f"along the contiguous axis {axis} the box has {length} {dtype} elements, {nbytes} bytes"
    if nbytes % _CHUNK:
        raise ValueError(f"{row}, but TMA needs a multiple of {_CHUNK} bytes")
    if 0 < swizzle < nbytes:
        raise ValueError(
            f"{row}, but a swizzle of {swizzle} bytes allows {swizzle // dtype.itemsize} at most. "
            "The box's sides are in the order of the array's shape."
        )


def _check_alignment(address: int, axes: list[int], strides: list[int]) -> None:
    for axis, stride in zip(axes, strides, strict=True):
        if stride % _CHUNK or stride < 0:
            raise ValueError(
                f"the array's stride along axis {axis} is {stride} bytes, but TMA needs a positive "
                f"multiple of {_CHUNK}: pad the leading dimension, and map a slice of that array"
            )
    if address % _CHUNK:
        raise ValueError(
            f"the array starts {address % _CHUNK} bytes past a multiple of {_CHUNK}, where TMA "
            "needs it to start: slice it elsewhere, or copy it with gl.to_gpu(array)"
        )
