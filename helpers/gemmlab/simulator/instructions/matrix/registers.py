"""Matrices that are spread over the registers of a warp."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gemmlab.findings import Kind

from ...machine import Machine
from ...masks import ALL, WARP, expand, some
from ...ops import Op
from .fragments import Fragment


def matrix_reader(
    op: Op, text: str, layout: Fragment, dtype: np.dtype
) -> Callable[[Machine], np.ndarray]:
    """Reads a list of registers as an array of shape (blocks, warps, rows, columns)."""
    word, places = _register_contents(layout, dtype)
    holders = np.unique(places, return_index=True)[1].reshape(layout.shape)
    readers = [op.reader(name, f"b{8 * word.itemsize}") for name in op.vector(text)]

    def read(m: Machine) -> np.ndarray:
        words = np.empty((*m.shape[:2], len(readers), WARP), word)
        for index, read_register in enumerate(readers):
            words[:, :, index] = read_register(m)
        return words.view(dtype).reshape(*m.shape[:2], -1).take(holders, axis=2)

    return read


def matrix_writer(
    op: Op, text: str, layout: Fragment, dtype: np.dtype
) -> Callable[[Machine, np.ndarray], None]:
    """Deals an array of shape (blocks, warps, rows, columns) out to a list of registers."""
    word, places = _register_contents(layout, dtype)
    writers = [op.writer(name, f"b{8 * word.itemsize}") for name in op.vector(text)]

    def write(m: Machine, matrices: np.ndarray) -> None:
        outer = matrices.shape[:2]
        elements = matrices.reshape(*outer, -1).take(places, axis=2)
        words = elements.view(word).reshape(*outer, -1, WARP)
        for index, write_register in enumerate(writers):
            write_register(m, words[:, :, index])

    return write


@cache
def _register_contents(layout: Fragment, dtype: np.dtype) -> tuple[np.dtype, np.ndarray]:
    """A register's type, and the flat matrix index of every element by register, then by lane."""
    word = np.dtype(f"u{max(4, dtype.itemsize)}")
    places = layout.rows * layout.shape[1] + layout.columns
    by_lane = places.reshape(WARP, -1, word.itemsize // dtype.itemsize)
    return word, by_lane.transpose(1, 0, 2).ravel()


def of_running_warps(m: Machine, values: np.ndarray) -> np.ndarray:
    """Turn the block and warp axes into one, which has only the warps that run."""
    values = expand(values, m.shape[:2] + values.shape[2:])
    if m.mask is ALL:
        return values.reshape(-1, *values.shape[2:])
    return values[_running(m)]


def for_all_warps(m: Machine, values: np.ndarray) -> np.ndarray:
    """The inverse of `of_running_warps`."""
    shape = m.shape[:2] + values.shape[1:]
    if m.mask is ALL:
        return values.reshape(shape)
    spread = np.zeros(shape, values.dtype)
    spread[_running(m)] = values
    return spread


def same_in_all_lanes(m: Machine, values: np.ndarray, what: str) -> np.ndarray:
    """Each warp's one value of an operand in which its lanes must agree."""
    first = values[:, :, :1]
    differs = (values != first) & m.mask
    if some(differs):
        raise m.fault(
            Kind.INVALID_OPERAND, f"the lanes of a warp must all give the same {what}", differs
        )
    return first


def _running(m: Machine) -> np.ndarray:
    return expand(m.mask[:, :, 0], m.shape[:2])
