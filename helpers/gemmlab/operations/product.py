"""A product as the planner sees it: shapes, strides and types, but no addresses."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import ml_dtypes
import numpy as np

from gemmlab.runtime.kinds import ALIGNMENT

from .semirings import Semiring

VECTOR_BYTES = ALIGNMENT  # the widest load or store, and the alignment that fast kernels want

# Upper-cased, these names are the values of TYPE in kernels/include/types.cuh.
DTYPES: dict[str, np.dtype] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "int8": np.dtype(np.int8),
    "tf32": np.dtype(np.float32),
    "tf32x3": np.dtype(np.float32),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "int32": np.dtype(np.int32),
    "bool": np.dtype(np.bool_),
}
PRECISIONS = ("tf32", "tf32x3")
FP8 = ("e4m3", "e5m2")
FAST = "fast"  # the precision that lets tensor cores keep the whole of an fp8 sum


def type_name(dtype: np.dtype) -> str:
    """The course's name for a numpy type."""
    return next((name for name, known in DTYPES.items() if known == dtype), dtype.name)


def accumulator(type: str) -> np.dtype:
    """The type in which a kernel keeps its running sums."""
    return DTYPES["int32" if DTYPES[type].kind in "ib" else "f64" if type == "f64" else "f32"]


def usual_result(type: str) -> np.dtype:
    """The type of D, unless another is asked for."""
    return DTYPES["int32" if type == "int8" else "bf16" if type in FP8 else type]


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


class Slot(IntEnum):
    """Which of a call's addresses a view starts from."""

    A, B, C, D, SUMS, WORKSPACE = range(6)
    A_SCALE, B_SCALE, ENDS = range(6, 9)  # only in a call that has Extras


@dataclass(frozen=True)
class View:
    """A matrix in memory, or one for each product of a batch.

    Strides count elements; `offset` counts bytes from the slot's address.
    """

    slot: Slot
    dtype: np.dtype
    rows: int
    cols: int
    row_stride: int
    col_stride: int
    misalignment: int = 0  # of the slot's address, from a multiple of VECTOR_BYTES
    offset: int = 0
    batch_strides: tuple[int, ...] = ()  # one for each side of the product's batch

    @property
    def T(self) -> "View":
        return replace(
            self,
            rows=self.cols,
            cols=self.rows,
            row_stride=self.col_stride,
            col_stride=self.row_stride,
        )

    @property
    def nbytes(self) -> int:
        """Of one matrix."""
        return self.rows * self.cols * self.dtype.itemsize

    @property
    def ld(self) -> int:
        """The leading dimension. A single row has none, so it gets a convenient one."""
        vector = VECTOR_BYTES // self.dtype.itemsize
        return self.row_stride if self.rows > 1 else round_up(self.cols, vector)

    def address(self, slots: tuple[int, ...]) -> int:
        return slots[self.slot] + self.offset

    def columns(self, start: int, stop: int) -> "View":
        skipped = start * self.col_stride * self.dtype.itemsize
        return replace(self, cols=min(stop, self.cols) - start, offset=self.offset + skipped)

    def rows_aligned(self, nbytes: int) -> bool:
        """Whether each row is a run of neighbours that starts on a multiple of `nbytes`."""
        step = math.gcd(self.ld, *self.batch_strides) * self.dtype.itemsize
        starts = (self.misalignment + self.offset) | step
        return (self.col_stride == 1 or self.cols == 1) and starts % nbytes == 0

    def rows_are_vectors(self, nbytes: int = VECTOR_BYTES) -> bool:
        """Whether each row is also a whole number of such vectors."""
        return self.rows_aligned(nbytes) and self.cols * self.dtype.itemsize % nbytes == 0

    @property
    def is_dense(self) -> bool:
        return self.rows_aligned(1) and (self.rows == 1 or self.row_stride == self.cols)

    def own_batch(self, batch: tuple[int, ...]) -> tuple[int, ...]:
        """The batch's shape, with 1 wherever this view is broadcast."""
        return tuple(
            n if stride else 1 for n, stride in zip(batch, self.batch_strides, strict=True)
        )

    def stacked(self, batch: tuple[int, ...], apart: int) -> "View":
        """With a matrix every `apart` elements, and broadcast along any side of 1."""
        strides = zip(dense_strides(batch, apart), batch, strict=True)
        return replace(self, batch_strides=tuple(stride * (n != 1) for stride, n in strides))


def dense_strides(shape: tuple[int, ...], last: int = 1) -> tuple[int, ...]:
    """Those of a row-major array."""
    return tuple(last * math.prod(shape[i + 1 :]) for i in range(len(shape)))


@dataclass(frozen=True)
class Product:
    """D = alpha·A·B + beta·C, perhaps with the sums along K of operand "a" or "b".

    With `ends`, the batch is one of groups, which share out the side that `grouped` names. Along
    "m" each has its own B, and along "k" its own D.
    """

    type: str
    a: View
    b: View
    c: View | None
    d: View
    sums: str | None = None
    semiring: Semiring | None = None
    scaled: bool = False  # whether alpha is other than 1
    batch: tuple[int, ...] = ()  # its shape, the slowest side first
    a_scale: View | None = None
    b_scale: View | None = None
    ends: View | None = None  # a row of int32 or int64
    grouped: str | None = None
    fast_sums: bool = False  # whether fp8 may do without promotion

    @property
    def batches(self) -> int:
        return math.prod(self.batch)

    @property
    def views(self) -> dict[str, View]:
        """Those that have batch strides, by their fields' names."""
        names = "a", "b", "c", "d", "a_scale", "b_scale"
        return {name: view for name in names if (view := getattr(self, name))}

    def with_views(self, change: Callable[[View], View], **others: Any) -> "Product":
        changed: dict[str, Any] = {name: change(view) for name, view in self.views.items()}
        return replace(self, **changed, **others)

    def bytes_of(self, view: View) -> int:
        """Of all its matrices."""
        return view.nbytes * math.prod(view.own_batch(self.batch))

    @property
    def m(self) -> int:
        return self.a.rows

    @property
    def n(self) -> int:
        return self.b.cols

    @property
    def k(self) -> int:
        return self.a.cols

    @property
    def sum_count(self) -> int:
        return {"a": self.m, "b": self.n, None: 0}[self.sums]

    @property
    def T(self) -> "Product":
        """The same work, as Dᵀ = Bᵀ·Aᵀ."""
        sums = {"a": "b", "b": "a", None: None}[self.sums]
        swapped = replace(self, a=self.b, b=self.a, a_scale=self.b_scale, b_scale=self.a_scale)
        return swapped.with_views(lambda view: view.T, sums=sums)

    def along_k(self, start: int, stop: int) -> "Product":
        """The same product over part of K."""
        return replace(self, a=self.a.columns(start, stop), b=self.b.T.columns(start, stop).T)

    @property
    def stores_vectors(self) -> bool:
        return self.d.rows_are_vectors() and (self.c is None or self.c.rows_are_vectors())
