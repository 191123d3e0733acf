"""Making arrays, and moving them between the host, the GPU and the simulator."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .backend import Backend
from .backend_selection import get_backend
from .dlpack import borrow
from .kinds import is_array, kind_of, span
from .machine_launch import may_steer
from .recording import is_dry_run, note_copy

_ALIGNMENT = 256  # of every allocation, on both back ends


def empty(shape: int | Sequence[int], dtype: DTypeLike, order: str = "C") -> Any:
    """A device array with every byte 0xFF (NaN, or -1), so that unwritten elements show."""
    sides = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))  # type: ignore[arg-type]
    if any(side < 0 for side in sides):
        raise ValueError(f"the shape {sides} has a negative side")
    if order not in ("C", "F"):
        raise ValueError(f'order must be "C" or "F", not {order!r}')
    return get_backend().empty(sides, _device_type(np.dtype(dtype)), order)


def to_gpu(array: Any) -> Any:
    """A device copy without gaps: column-major if `array` is, and row-major otherwise."""
    backend = get_backend()
    return _upload(array, backend.empty, backend)


def to_host(array: Any) -> np.ndarray:
    """Any array as a numpy array. One that is on the host already is not copied."""
    if type(array) is np.ndarray:
        return array
    array = borrow(array)
    if not is_array(array):
        return np.asarray(array)
    kind = kind_of(array)
    if kind.memory == "gpu":
        values = _download(array)[1]
        return values if values.flags.forc else values.copy(order="K")
    return kind.values(array) if kind.memory == "host" else array.get()


def to_backend(array: Any, backend: Backend) -> Any:
    """The array itself if `backend` can reach it, and otherwise a copy there."""
    return (
        array
        if kind_of(array).memory == backend.name
        else _upload(array, backend.temporary, backend)
    )


def copy_operand(array: Any, backend: Backend) -> Any:
    """As `to_backend`, for kernels that take any strides: a batch's axes keep their order too.

    The host takes far longer to transpose a batch than to copy it.
    """
    if len(array.shape) <= 2 or (kind := kind_of(array)).memory != "host":
        return to_backend(array, backend)
    axes = memory_order(*kind.describe(array)[1:3])
    copy = to_backend(kind.values(array).transpose(axes), backend)
    return copy.transpose(tuple(map(axes.index, range(len(axes)))))


def write_back(target: Any, result: Any) -> None:
    """Copy `result` into `target`. Each may be of any kind, with any strides."""
    if is_dry_run():
        return
    kind, values = kind_of(target), to_host(result)
    if kind.memory != "gpu":
        np.copyto(kind.values(target), values, casting="equiv")
    elif values.size:
        data, view = _download(target)  # the gaps between its elements must survive
        np.copyto(view, values, casting="equiv")
        kind.backend.write(span(kind.describe(target))[0], data)


@contextmanager
def mirrored(arrays: Sequence[Any], backend: Backend) -> Iterator[list[int]]:
    """Lend the other back end's arrays to `backend`: yield their addresses there, then copy back.

    A kernel sees only pointers, so the copies keep the strides, alignment and overlaps.
    """
    home = kind_of(arrays[0]).backend
    descriptions = [kind_of(array).describe(array) for array in arrays]
    addresses, copies = [0] * len(arrays), []
    for low, high, members in _overlapping([span(each) for each in descriptions]):
        block = backend.scratch(high - low + low % _ALIGNMENT, None)
        start, dtype = block.address + low % _ALIGNMENT, descriptions[members[0]][3]
        if backend.name == "sim":
            cast(Any, block).dtype = dtype
        is_needed = not is_dry_run() or may_steer(dtype, high - low)
        before = home.read(low, high - low) if is_needed else np.empty(0, np.uint8)
        if is_needed:
            backend.write(start, before)
        copies.append((low, start, before, block))
        for index in members:
            addresses[index] = start + descriptions[index][0] - low
            note_copy(arrays[index], block)
    yield addresses
    for low, start, before, _ in copies:
        after = backend.read(start, before.size)
        if not np.array_equal(before, after):
            home.write(low, after)


def _overlapping(spans: list[tuple[int, int]]) -> list[tuple[int, int, list[int]]]:
    """Merge overlapping spans, and list which went into each. Empty ones are left out."""
    groups: list[tuple[int, int, list[int]]] = []
    for index, (low, high) in sorted(enumerate(spans), key=lambda item: item[1]):
        if groups and low < groups[-1][1]:
            start, end, members = groups.pop()
            groups.append((start, max(end, high), [*members, index]))
        elif low < high:
            groups.append((low, high, [index]))
    return groups


def copy_order(shape: Sequence[int], strides: Sequence[int]) -> str:
    """The order, "C" or "F", that a device copy of such an array gets."""
    steps = [abs(step) for step, n in zip(strides, shape, strict=True) if n > 1]
    return "F" if len(steps) > 1 and 0 < steps[0] < steps[-1] else "C"


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The axes from the slowest to the quickest. Those that never move in memory come first."""
    if len(shape) <= 2:
        return list(range(len(shape)))[:: 1 if copy_order(shape, strides) == "C" else -1]
    steps = [abs(step) * (n > 1) or math.inf for step, n in zip(strides, shape, strict=True)]
    return sorted(range(len(shape)), key=lambda axis: -steps[axis])


def _upload(array: Any, allocate: Callable[..., Any], backend: Backend) -> Any:
    if is_dry_run() and is_array(array):
        _, shape, strides, dtype = kind_of(array).describe(array)
        if not may_steer(dtype, math.prod(shape) * dtype.itemsize):
            return allocate(shape, _device_type(dtype), copy_order(shape, strides))
    values = to_host(array)
    order: Any = copy_order(values.shape, values.strides)
    packed = np.asarray(values, _device_type(values.dtype), order)
    copy = allocate(packed.shape, packed.dtype, order)
    if packed.size:
        backend.write(copy.ptr, packed.ravel(order).view(np.uint8))
    if backend.name == "sim":
        note_copy(array, copy.block)
    return copy


def _download(array: Any) -> tuple[np.ndarray, np.ndarray]:
    """The bytes that a GPU array spans, and its elements as a view of them."""
    kind = kind_of(array)
    address, shape, strides, dtype = description = kind.describe(array)
    low, high = span(description)
    if low == high:
        return np.empty(0, np.uint8), np.empty(shape, dtype)
    data = kind.backend.read(low, high - low)
    steps = [stride * dtype.itemsize for stride in strides]
    return data, np.ndarray(shape, dtype, data, address - low, steps)


def _device_type(dtype: np.dtype) -> np.dtype:
    if dtype.hasobject or dtype.kind in "SUT":
        raise TypeError(f"a device array holds numbers, not {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder("=")
