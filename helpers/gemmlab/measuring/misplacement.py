"""Slips in which the arithmetic is right, and elements are read from or put in the wrong places."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmlab.runtime.kinds import is_array, kind_of, span

_CHUNK = 16  # bytes that a swizzle moves together
_TILES = (1, 8), (1, 16), (1, 32), (1, 64), (1, 128), (8, 8), (16, 8), (16, 16), (16, 64), (64, 64)
_CORNER = 128  # rows and columns that are enough to show a shuffle
_CLOSE = 0.01  # of the error, once the elements are back in their places

Sample = tuple[np.ndarray, ...]  # the rows and the columns of some wrong elements


@dataclass
class Reading:
    """An array as a kernel would take it, if it were wrong about the layout in this way."""

    values: np.ndarray
    slip: str = ""


def _readings(name: str, given: Any, values: np.ndarray) -> Iterator[Reading]:
    yield Reading(values)
    rows, columns = values.shape
    if not is_array(given):
        return
    down, across = kind_of(given).describe(given)[2]
    is_column_major = abs(down) < abs(across) and min(rows, columns) > 1
    is_plain = (down, across) in ((columns, 1), (1, rows)) and not is_column_major
    if is_plain or (flat := _memory(given)) is None:
        return
    if is_column_major:
        layout = "column-major (a transposed view, or Fortran order)"
    else:
        layout = f"a slice, with strides of ({down}, {across}) elements"
    verb = "writes" if name == "D" else "reads"
    slip = f"{name} is {layout}, but the kernel {verb} it as "
    yield Reading(flat.reshape(rows, columns), f"{slip}row-major with strides of ({columns}, 1)")
    if is_column_major and (down, across) != (1, rows):
        slip = f"{name} is a slice, with strides of ({down}, {across}) elements, but the kernel"
        yield Reading(flat.reshape(columns, rows).T, f"{slip} {verb} it as if it had no gaps")


def _memory(array: Any) -> np.ndarray | None:
    """As many elements as the array has, side by side from its first."""
    kind = kind_of(array)
    address, shape, _, dtype = description = kind.describe(array)
    count = int(np.prod(shape))
    if not count or address + count * dtype.itemsize > span(description)[1]:
        return None
    if kind.memory == "host":
        return np.lib.stride_tricks.as_strided(kind.values(array), (count,), (dtype.itemsize,))
    return kind.backend.read(address, count * dtype.itemsize).view(dtype)


def wrong_strides(
    given: tuple[Any, Any, Any],
    values: tuple[np.ndarray, np.ndarray, np.ndarray],
    expected: np.ndarray,
    alpha: float,
    where: Sample,
) -> Iterator[str]:
    """Views that a kernel took for plain row-major arrays. The arrays are D, A and B."""
    options = [list(_readings(*each)) for each in zip("DAB", given, values, strict=True)]
    # A row-major copy may have been given to the check, and the view to the kernel.
    for name, readings, matrix in zip("AB", options[1:], values[1:], strict=True):
        slip = f"{name} is column-major in memory (a transposed view?), but is read as row-major"
        if len(readings) == 1 and matrix.shape[0] != matrix.shape[1]:
            readings.append(Reading(matrix.T.reshape(matrix.shape), slip))

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left, right = a[where[0]].astype(np.float64), b.T[where[1]].astype(np.float64)
        return alpha * (left * right).sum(axis=1)

    rest = expected[where] - product(*values[1:])
    allowed = _CLOSE * np.linalg.norm(np.nan_to_num(values[0][where] - expected[where], nan=0))
    allowed = allowed or _CLOSE * np.linalg.norm(expected[where])
    for d, a, b in list(itertools.product(*options))[1:]:
        if np.linalg.norm(d.values[where] - rest - product(a.values, b.values)) < allowed:
            slips = "; and ".join(each.slip for each in (a, b, d) if each.slip)
            yield f"{slips}. Pass the leading dimension, or a copy from np.ascontiguousarray"


def shuffled(result: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    """Right values that have changed places within small tiles."""
    run = _CHUNK // result.itemsize
    for height, width in _TILES:
        rows, columns = (
            min(n, _CORNER) // side * side
            for n, side in zip(result.shape, (height, width), strict=True)
        )
        got, wanted = (each[:rows, :columns].astype(np.float64) for each in (result, expected))
        allowed = _CLOSE * np.linalg.norm(got - wanted)
        if np.count_nonzero(abs(got - wanted) > allowed) < 8:  # too few to be sure
            continue
        tiles = [
            each.reshape(rows // height, height, -1, width)
            .swapaxes(1, 2)
            .reshape(-1, height * width)
            for each in (got, wanted)
        ]
        if not np.linalg.norm(np.sort(tiles[0]) - np.sort(tiles[1])) < allowed:
            continue
        text = f"the values are right, but have changed places within each {height}×{width} tile"
        if height == 1 and width > run and _moves_whole_chunks(tiles[0], tiles[1], run, allowed):
            yield (
                f"{text}, 16 bytes at a time. "
                "The writer and the reader of the output tile disagree on its swizzle"
            )
        else:
            yield (
                f"{text}. Check which lane and register of a fragment holds which element, "
                "in the accumulators and in what ldmatrix loads"
            )


def _moves_whole_chunks(got: np.ndarray, wanted: np.ndarray, run: int, allowed: Any) -> bool:
    got, wanted = (each.reshape(len(each), -1, run) for each in (got, wanted))
    misfits = ((got[:, :, None] - wanted[:, None]) ** 2).sum(axis=3).min(axis=2)
    return bool(np.sqrt(misfits.sum()) < allowed)
