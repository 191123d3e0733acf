"""`quantize`: fp8 values and their scales, by a kernel or, with the same bits, by numpy."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import ml_dtypes
import numpy as np

from gemmlab import runtime
from gemmlab.runtime import GLANCES, Kind, as_stream, keep_while_in_use, kind_of

from .call import Array
from .exports import Value, batch_fields, exports_of, matrix_fields
from .product import DTYPES, FP8, VECTOR_BYTES, Slot, View, ceil_div, type_name
from .request import place_for
from .rules import named_type
from .scales import BLOCK, block_length, spread
from .shapes import MAX_SIDE, Form
from .steps import Steps

SOURCES = ("f64", "f32", "f16", "bf16")
RUN = 8  # neighbours that a thread loads at once, where alignment allows
WARP = 32
MOST_THREADS, MOST_RUNS = 256, 8  # in a team, and for each of its threads
LEAST_FOR_GPU = 2**20  # elements. numpy takes some milliseconds over this many

Block = Sequence[int | None] | None


def quantized(x: Array, type: Any, block: Block, stream: Any) -> tuple[Array, Array]:
    try:
        kind = kind_of(x)
    except TypeError:
        if not runtime.is_foreign(x):
            raise
        return _quantize_borrowed(x, type, block)
    address, form = GLANCES[x.__class__](x)
    # An edit to the kernel's source starts a new generation.
    generation = kind.memory != "host" and kind.backend.generation()
    if not (kept := place_for(Job, generation, form, type, block)):
        kept.append(Job(type, block, Form.of(x)))
    job = kept[0]
    stream = kind.current_stream() if stream is None else as_stream(stream)
    values = kind.empty(x, job.shape, job.dtype, stream)
    scales = kind.empty(x, job.scales_shape, DTYPES["f32"], stream)
    if kind.memory == "host":
        source = kind.values(x)
        source = source.swapaxes(-1, -2) if job.is_turned else source
        kind.values(values)[...], kind.values(scales)[...] = _quantize_on_host(source, job)
    elif 0 in job.shape:
        runtime.write_back(scales, np.ones(job.scales_shape, np.float32))
    else:
        steps = job.steps
        room = kind.scratch(x, steps.workspace_bytes, stream) if steps.workspace_bytes else None
        at = address, 0, 0, kind.address(values), 0, room.address if room else 0
        steps.run((*at, kind.address(scales)), 1, 0, stream)
        if stream is not None:
            keep_while_in_use((x,), (kind,), stream)
    return (_turned(values), _turned(scales)) if job.is_turned else (values, scales)


def _quantize_on_host(source: np.ndarray, job: "Job") -> Sequence[np.ndarray]:
    """A large array is worth the copies to a GPU and back."""
    if source.size < LEAST_FOR_GPU or (backend := runtime.get_backend()).name != "gpu":
        return job.on_host(source)
    results = quantized(runtime.to_backend(source, backend), job.dtype, job.block, None)
    return [runtime.to_host(x) for x in results]


def _quantize_borrowed(x: Array, type: Any, block: Block) -> tuple[Array, Array]:
    values, scales = quantized(runtime.borrow(x), type, block, None)
    if (kind := kind_of(values)).memory == "gpu":
        kind.backend.synchronize()  # their library knows nothing of our stream
    return runtime.hand_over(values, x), runtime.hand_over(scales, x)


def _turned(array: Array) -> Array:
    if (rank := len(array.shape)) == 2:
        return array.T
    if hasattr(array, "swapaxes"):
        return array.swapaxes(-1, -2)
    return array.transpose((*range(rank - 2), rank - 1, rank - 2))  # PyCUDA's


def format_of(type: Any) -> np.dtype:
    try:
        if type_name(dtype := named_type(type)) in FP8:
            return dtype
    except TypeError:
        pass
    raise ValueError(f'type must be "e4m3" or "e5m2", not {type!r}')


def blocks_of(shape: tuple[int, ...], block: Block) -> list[tuple[int, int]]:
    """For the rows and the columns of a matrix: the length of a block, and the number of them."""
    if not shape or max(shape) > MAX_SIDE:
        raise ValueError(f"x must have sides, of at most {MAX_SIDE:,}, but its shape is {shape}")
    try:
        sides = (None, None) if block is None else block
        rows, cols = (x if x is None else operator.index(x) for x in sides)
    except (TypeError, ValueError):
        raise TypeError(
            f"block must be (rows, columns), each an integer or None, not {block!r}"
        ) from None
    found = []
    for side, asked, what in zip((1, *shape)[-2:], (rows, cols), ("rows", "columns"), strict=True):
        if asked is not None and asked < 1:
            raise ValueError(f"a block's sides are at least 1, or None for all, not {block!r}")
        length = max(1, side if asked is None else min(side, asked))
        count = 1 if asked is None else ceil_div(side, length)
        if side % length and length != BLOCK:
            raise ValueError(
                f"blocks of {asked} do not divide x's {side} {what}. "
                f"Only blocks of {BLOCK} may leave a short one at the end"
            )
        if side and block_length(side, count) != length:
            raise ValueError(
                f"blocks of {asked} give {count} scales for {side} {what}, "
                f"which matmul would read as blocks of {BLOCK}"
            )
        found.append((length, count))
    return found


def is_column_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return runtime.copy_order(shape[-2:], strides[-2:]) == "F"


class Job:
    """A checked call. It works on the transpose of a column-major matrix, along its columns."""

    def __init__(self, type: Any, block: Block, form: Form) -> None:
        self.kind: Kind = form.kind
        self.dtype, blocks = format_of(type), blocks_of(form.shape, block)
        if type_name(form.dtype) not in SOURCES:
            raise TypeError(f"quantize takes {', '.join(SOURCES)}, not {type_name(form.dtype)}")
        self.batch, rank = form.shape[:-2], len(form.shape)
        (rows, cols), (down, across) = (1, *form.shape)[-2:], (0, *form.strides)[-2:]
        x = View(Slot.A, form.dtype, rows, cols, down, across, form.misalignment)
        x = replace(x, batch_strides=form.strides[:-2])
        self.is_turned = is_column_major(form.shape, form.strides)
        self.x, blocks = (x.T, blocks[::-1]) if self.is_turned else (x, blocks)
        self.block, self.counts = zip(*blocks, strict=True)
        self.shape = (*self.batch, self.x.rows, self.x.cols)[-rank:]
        self.scales_shape = (*self.batch, *self.counts)[-rank:]

    def on_host(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not source.size:
            return np.empty(self.shape, self.dtype), np.ones(self.scales_shape, np.float32)
        with np.errstate(all="ignore"):
            x = np.atleast_2d(source).astype(np.float32, order="C")
            largest = np.abs(x)
            for axis in -1, -2:
                starts = np.arange(0, x.shape[axis], self.block[axis])
                largest = np.maximum.reduceat(largest, starts, axis)
            ratio = largest / np.float32(ml_dtypes.finfo(self.dtype).max)
            scales = np.where(largest == 0, 1, np.maximum(ratio, np.finfo(np.float32).tiny))
            scales.view(np.uint32)[~np.isfinite(scales)] = 0x7FFFFFFF  # a GPU's one NaN
            x /= spread(scales, self.block, x.shape[-2:])
            values = x.astype(self.dtype)
        values.view(np.uint8)[np.isnan(x)] = 0x7F
        return values.reshape(self.shape), scales.reshape(self.scales_shape)

    @cached_property
    def steps(self) -> Steps:
        x, steps = self.x, Steps(self.kind.backend)
        scale_count = math.prod(self.scales_shape)
        is_aligned = x.rows_are_vectors(min(VECTOR_BYTES, RUN * x.dtype.itemsize))
        per_column = self.block[1] == 1
        run = (
            RUN
            if is_aligned and math.gcd(x.cols, self.block[1] * RUN**per_column) % RUN == 0
            else 1
        )
        block = self.block[0], run if per_column else self.block[1]
        team, piece = _team_and_piece(block, run, per_column)
        parts = [ceil_div(*pair) for pair in zip(block, piece, strict=True)]
        counts = [ceil_div(*pair) for pair in zip((x.rows, x.cols), block, strict=True)]
        pieces = math.prod((*self.batch, *counts, *parts))
        if pieces >= 2**31:
            raise ValueError(f"x has too many blocks to quantise in one call: {scale_count:,}")

        defines = {"TYPE": type_name(x.dtype).upper(), "OUT_TYPE": type_name(self.dtype).upper()}
        numbers = {"TEAM": team, "PIECE_ROWS": piece[0], "PIECE_COLS": piece[1], "LENGTH": run}
        numbers |= {"PER_COLUMN": int(per_column), "ONE_PASS": int(parts == [1, 1])}
        numbers |= {"BATCH_DIMS": len(self.batch)}
        module = runtime.load("library/quantize.cu", defines | numbers, steps.backend)
        exports = exports_of(module, "quantize")
        down, across = zip((x.rows, x.cols), block, counts, parts, strict=True)
        fields: dict[str, Value] = {
            **matrix_fields("x", x),
            **batch_fields(self.batch, {"a": x}),
            **{"values": replace(x, slot=Slot.D), "scales": replace(x, slot=Slot.A_SCALE)},
            **{"down": down, "across": across},
        }
        if not numbers["ONE_PASS"]:
            fields["largest"] = steps.reserve_counters(scale_count)
        grid, threads = (ceil_div(pieces * team, exports["threads"]),), (exports["threads"],)
        for name in ("measure", "quantize")[numbers["ONE_PASS"] :]:
            kernel = module.get_function(name)
            pack = exports.packer("Job", kernel.signature.parameters[0].size, fields)
            steps.launch(kernel, partial(lambda pack, *call: [pack(*call)], pack), grid, threads)
        return steps


def _team_and_piece(
    block: tuple[int, int], run: int, per_column: bool
) -> tuple[int, tuple[int, int]]:
    """The threads that share a piece, and its rows and columns. All are powers of two."""

    def covering(length: int, most: int) -> int:
        return min(most, 1 << (length - 1).bit_length())

    if per_column:  # a team is one lane of each warp
        down = covering(block[0], 2 * MOST_RUNS * MOST_THREADS // WARP)
        return min(down, MOST_THREADS // WARP), (down, run)
    across = covering(block[1] // run, MOST_THREADS * MOST_RUNS)
    down = covering(block[0], MOST_THREADS * MOST_RUNS // across)
    return min(MOST_THREADS, ceil_div(across * down, MOST_RUNS // 2)), (down, across * run)
