"""Registers that hold several narrow values."""

from collections.abc import Callable, Sequence

import numpy as np

from ..masks import Array


def unpack(value: Array, dtype: np.dtype | str) -> Array:
    """The parts of each register along a new last axis, lowest first."""
    return value[..., None].view(dtype)


def pack(parts: Array) -> Array:
    return np.ascontiguousarray(parts).view(f"u{parts.itemsize * parts.shape[-1]}")[..., 0]


def stack(values: Sequence[Array]) -> Array:
    """Registers side by side along a new last axis."""
    if len(values) == 1:
        return values[0][..., None]
    shape = map(max, *(value.shape for value in values))
    result = np.empty((*shape, len(values)), values[0].dtype)
    for position, value in enumerate(values):
        result[..., position] = value
    return result


def on_pairs(function: Callable[..., Array], dtype: np.dtype) -> Callable[..., Array]:
    """Apply a function to both halves of its operands, as types such as f16x2 ask."""
    return lambda *operands: pack(function(*(unpack(each, dtype) for each in operands)))
