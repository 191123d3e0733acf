"""From arrays of any shape to a product's views: numpy's rules, and those of groups."""

import math
from typing import NamedTuple

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import Kind

from .call import Array, Options
from .product import DTYPES, VECTOR_BYTES, Slot, View, dense_strides
from .scales import scale_as_matrix

MAX_SIDE = 2**30 - 2**16  # kernels count in an int, and 3xTF32 lays two copies of B end to end
_ANY_ADDRESS = 2**62

Shape = tuple[int, ...]


class Form(NamedTuple):
    """An array without its place."""

    kind: Kind
    misalignment: int  # of its address, from a multiple of 16
    shape: Shape
    strides: Shape  # in elements
    dtype: np.dtype

    @classmethod
    def of(cls, array: Array) -> "Form":
        address, shape, strides, dtype = (kind := runtime.kind_of(array)).describe(array)
        return cls(kind, address % VECTOR_BYTES, shape, strides, dtype)


class Shapes:
    """Makes the views of one call. As in numpy, a vector is a row of A or a column of B, and the
    result lacks that side. Every dimension before a matrix's two belongs to the batch.
    """

    def __init__(self, a: Form, b: Form, ends: Form | None, options: Options) -> None:
        for name, form in ("a", a), ("b", b):
            _check_operand(name, form.shape, options)
        self._has_rows, self._has_cols = len(a.shape) > 1, len(b.shape) > 1
        first, second = _with_sides(a, rows=self._has_rows), _with_sides(b, cols=self._has_cols)
        (self.m, k), (depth, self.n) = first.shape[-2:], second.shape[-2:]
        if k != depth:
            raise ValueError(
                f"a is {_spelt(a.shape)} and b is {_spelt(b.shape)}, "
                "but a needs as many columns as b has rows"
            )
        if ends:
            self.batch = _groups(ends, b.shape if options.grouped == "m" else None)
        elif (batch := _broadcast(first.shape[:-2], second.shape[:-2])) is not None:
            self.batch = batch
        else:
            raise ValueError(
                f"a is {_spelt(a.shape)} and b is {_spelt(b.shape)}, but the batch shapes "
                f"{a.shape[:-2]} and {b.shape[:-2]} do not broadcast"
            )
        if math.prod(self.batch) > MAX_SIDE:
            raise ValueError(f"a batch holds at most {MAX_SIDE:,} products, not {self.batch}")
        self.a, self.b = self._view(Slot.A, first), self._view(Slot.B, second)
        sides = (self.m,) * self._has_rows + (self.n,) * self._has_cols
        self.result = sides if options.grouped == "m" else self.batch + sides
        self._kind, self._given = a.kind, {"a": a.shape, "b": b.shape}

    def d(self, dtype: np.dtype, out: Form | None) -> View:
        if out is None:
            out = Form(self._kind, 0, self.result, dense_strides(self.result), dtype)
        elif out.shape != self.result:
            raise ValueError(f"out has the shape {out.shape}, but the result's is {self.result}")
        elif _overlaps_itself(out):
            raise ValueError(
                "out has elements that share memory with each other, as a broadcast does"
            )
        return self._view(Slot.D, _with_sides(out, self._has_rows, self._has_cols))

    def c(self, form: Form, dtype: np.dtype) -> View:
        """C, broadcast to the shape of D."""
        if form.dtype != dtype:
            raise TypeError(f"c is {form.dtype}, but it must have the result's type, {dtype}")
        if _broadcast(form.shape, self.result) != self.result:
            raise ValueError(
                f"c has the shape {form.shape}, which does not broadcast to {self.result}"
            )
        strides = _spread(form.shape, form.strides, len(self.result))
        form = form._replace(shape=self.result, strides=strides)
        return self._view(Slot.C, _with_sides(form, self._has_rows, self._has_cols))

    def scale(self, slot: Slot, form: Form) -> View:
        """A scale keeps its own rows and columns. Only its batch is broadcast."""
        name = "a" if slot == Slot.A_SCALE else "b"
        shape, strides = scale_as_matrix(name, self._given[name], form.shape), form.strides
        strides = strides if len(strides) > 1 else (strides or (0,)) * 2  # one side is 1
        if _broadcast(shape[:-2], self.batch) != self.batch:
            raise ValueError(
                f"{slot.name.lower()} has the shape {form.shape}, "
                f"which does not broadcast to the batch's {self.batch}"
            )
        return self._view(slot, form._replace(shape=shape, strides=strides))

    def ends(self, form: Form) -> View:
        """Those on the host reach the kernel as a copy, in int32."""
        if form.kind.memory == "host":
            return View(Slot.ENDS, DTYPES["int32"], 1, form.shape[0], 0, 1)
        return View(Slot.ENDS, form.dtype, 1, form.shape[0], 0, form.strides[0])

    def _view(self, slot: Slot, form: Form) -> View:
        _, misalignment, shape, strides, dtype = form
        apart = _spread(shape[:-2], strides[:-2], len(self.batch))
        return View(
            slot, dtype, shape[-2], shape[-1], strides[-2], strides[-1], misalignment, 0, apart
        )


def form_of_copy(form: Form, is_result: bool) -> Form:
    """What `runtime.copy_operand` makes of an array. A result is always row-major."""
    axes = range(len(form.shape)) if is_result else runtime.memory_order(form.shape, form.strides)
    strides = dict(zip(axes, dense_strides(tuple(form.shape[i] for i in axes)), strict=True))
    return form._replace(misalignment=0, strides=tuple(strides[i] for i in sorted(axes)))


def _check_operand(name: str, shape: Shape, options: Options) -> None:
    if not shape:
        raise ValueError(f"{name} is a single number, but a product needs a vector at least")
    if max(shape) > MAX_SIDE:
        raise ValueError(f"{name} has the shape {shape}, but a side can be at most {MAX_SIDE:,}")
    if (name, options.grouped) == ("b", "m"):
        if len(shape) != 3:
            raise ValueError(f"b must have the shape (groups, K, N), but its shape is {shape}")
    elif (options.sums or options.grouped) and len(shape) != 2:
        raise ValueError(f"{name} must be a matrix, but its shape is {shape}")


def _groups(ends: Form, b_shape: Shape | None) -> Shape:
    if ends.dtype.kind not in "iu" or (ends.kind.memory != "host" and ends.dtype.itemsize < 4):
        raise TypeError(f"ends must be int32 or int64, not {ends.dtype}")
    if len(ends.shape) != 1 or (b_shape and ends.shape != b_shape[:1]):
        count = f"b's {b_shape[0]} matrices" if b_shape else "the groups"
        raise ValueError(
            f"ends must have one entry for each of {count}, not the shape {ends.shape}"
        )
    return ends.shape


def _with_sides(form: Form, rows: bool = True, cols: bool = True) -> Form:
    """Gives an array a single row or column where it has none."""
    shape, strides = form.shape, form.strides
    if not cols:
        shape, strides = (*shape, 1), (*strides, 1)
    if not rows:
        shape = (*shape[:-1], 1, shape[-1])
        strides = (*strides[:-1], shape[-1] * strides[-1], strides[-1])
    return form._replace(shape=shape, strides=strides)


def _broadcast(first: Shape, second: Shape) -> Shape | None:
    count = max(len(first), len(second))
    padded = [(1,) * (count - len(shape)) + shape for shape in (first, second)]
    pairs = list(zip(*padded, strict=True))
    agree = all(x == y or 1 in (x, y) for x, y in pairs)
    return tuple(y if x == 1 else x for x, y in pairs) if agree else None


def _spread(shape: Shape, strides: Shape, count: int) -> Shape:
    """The strides of an array that is broadcast to `count` dimensions."""
    own = (0 if side == 1 else stride for side, stride in zip(shape, strides, strict=True))
    return (0,) * (count - len(shape)) + tuple(own)


def _overlaps_itself(form: Form) -> bool:
    """Two elements in one place first differ along some axis. Moved back along it and the earlier
    ones, they still are in one place, and one of them has the index 0 there.
    """
    rest = runtime.numpy_view((_ANY_ADDRESS, form.shape, form.strides, form.dtype))
    while rest.ndim and rest.size:
        if np.shares_memory(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def _spelt(shape: Shape) -> str:
    return "×".join(map(str, shape)) if len(shape) > 1 else f"a vector of {shape[0]}"
