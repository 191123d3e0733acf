"""The copies around a workaround's product. A slow one would flatter us, so they match our own."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.measuring.workload import THREADS, kernel
from gemmlab.operations.packing import PackJob, add_jobs
from gemmlab.operations.product import VECTOR_BYTES, Slot, View, ceil_div
from gemmlab.operations.steps import Steps

Call = Callable[[Any], Any]  # takes a stream


def filled(shape: tuple[int, int], dtype: np.dtype, value: int) -> Any:
    array, bits = runtime.empty(shape, dtype), np.array(value, dtype).tobytes()
    arguments = array.ptr, int(array.size), dtype.itemsize, int.from_bytes(bits, "little")
    kernel("fill")(*arguments, grid=min(ceil_div(int(array.size), THREADS), 2048), block=THREADS)
    return array


def packer(pairs: list[tuple[Any, Any]]) -> Call:
    """Copy one or two matrices, each into a corner of its row-major target, with `matmul`'s kernel.

    That kernel also writes zeros from the end of each row to the next multiple of 16 bytes.
    """
    jobs = []
    for (source, target), slots in zip(pairs, ((Slot.A, Slot.B), (Slot.C, Slot.D)), strict=False):
        (rows, columns), size = source.shape, source.dtype.itemsize
        view = View(slots[0], source.dtype, rows, columns, *(s // size for s in source.strides))
        corner = replace(view, slot=slots[1], row_stride=target.shape[1], col_stride=1)
        jobs.append(PackJob(view, corner))
    steps = Steps(runtime.get_backend())
    add_jobs(steps, jobs, {})

    def call(stream: Any) -> None:
        addresses = tuple(int(x.ptr) for pair in pairs for x in pair)
        steps.run(addresses, 1, 0, runtime.as_stream(stream))

    return call


def cropper(target: Any, source: Any, corner: tuple[int, int], shape: tuple[int, int]) -> Call:
    """Copy `shape` elements, from `corner` on, of a row-major matrix into a dense `target`."""
    module = runtime.load(Path(__file__).with_name("crop.cu"), backend=runtime.get_backend())
    crop, size = module.get_function("crop"), source.dtype.itemsize
    rows, width, leading = shape[0], shape[1] * size, source.shape[1] * size
    skipped = corner[0] * leading + corner[1] * size
    grid = ceil_div(rows * width, VECTOR_BYTES * THREADS)

    def call(stream: Any) -> None:
        arguments = int(target.ptr), int(source.ptr) + skipped, rows, width, leading
        crop(*arguments, grid=grid, block=THREADS, stream=stream)

    return call
