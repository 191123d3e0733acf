"""Checking a call's arrays and options, once for each combination of them."""

import operator
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gemmlab.runtime import Backend, announce, copy_order, fallback_backend, span

from .choosing import MAX_SLICES
from .overflow import OverflowGuard
from .planning import Plan, make_plan
from .product import DTYPES, PRECISIONS, Product, Slot, View, accumulator, type_name
from .semirings import SEMIRINGS, Semiring
from .stage import Stage
from .stages import SEMIRING_STAGE, STAGES

MAX_SIDE = 2**30 - 2**16  # kernels count in an int, and tf32x3 lays two copies of B end to end
PLUS_TIMES = SEMIRINGS["plus_times"]

# An array without its place: its address modulo 16, shape, strides in elements, and type.
Form = tuple[int, tuple[int, ...], tuple[int, ...], np.dtype]


class Options(NamedTuple):
    out_dtype: Any = None
    stage: Any = None
    precision: Any = None
    split_k: Any = None
    sums: Any = None
    semiring: Any = None


class Request:
    """A call that makes sense. Making one raises TypeError or ValueError for any that does not.

    `alpha` is 0 or 1, or None for any other number.
    """

    def __init__(
        self,
        backend: Backend,
        given: tuple[Any, ...],
        forms: Sequence[Form | None],
        reads_c: bool,
        alpha: int | None,
    ) -> None:
        self.options = options = Options(*given)
        self.forms, self.alpha, scaled = forms, alpha, alpha != 1
        a_form, b_form, c_form, out_form = forms
        a, b = _matrix("a", Slot.A, a_form), _matrix("b", Slot.B, b_form)
        if a.cols != b.rows:
            raise ValueError(
                f"a is {a.rows}×{a.cols} and b is {b.rows}×{b.cols}, "
                "but a needs as many columns as b has rows"
            )
        if a.dtype != b.dtype:
            raise TypeError(f"a is {a.dtype} and b is {b.dtype}: convert one to the other's type")

        type, self.stage = _type_and_stage(a.dtype, options, backend)
        self.shape, self.split_k = (a.rows, b.cols), _split(options.split_k)
        self.dtype = _result_type(type, options.out_dtype, out_form)
        d = _result(self.shape, self.dtype, out_form)
        c = c_form and _addend(c_form, d)
        self.product = Product(
            type, a, b, c if reads_c else None, d, options.sums, options.semiring, scaled
        )
        self.is_scaled = scaled or reads_c
        self.is_integer = accumulator(type).kind == "i"
        self.may_wrap = type == "int8" or (type == "int32" and options.semiring is PLUS_TIMES)
        self.sums_shape = options.sums and (a.rows if options.sums == "a" else b.cols,)
        self.sums_dtype = accumulator(type)
        self.spans = [form and span((0, *form[1:])) for form in forms]

        self.backend = backend
        if self.stage and not self.stage.runs_on(backend.device, type):
            self.backend = fallback_backend()
            announce(
                f"stage {self.stage.name} needs features for {type} that the "
                f"{backend.device.name} lacks, so it runs on the simulator."
            )

    def on_copies(self, copied: Sequence[bool]) -> "Request":
        """The request that follows once those of a, b, c and out have been moved to the device."""
        forms = [
            _form_of_copy(form, is_out=slot == Slot.D) if form and moves else form
            for slot, (form, moves) in enumerate(zip(self.forms, copied, strict=True))
        ]
        flags = self.product.c is not None, self.alpha
        call = (self.backend, self.options, tuple(forms), *flags)
        return find_request(self.backend.generation(), *call)

    @cached_property
    def plan(self) -> Plan:
        # As in BLAS, alpha = 0 leaves A and B unread. A reader's epilogue may mean more by it.
        skips_product = self.alpha == 0 and not self.has_own_epilogue
        return make_plan(self.product, self.stage, self.split_k, self.backend, skips_product)

    @cached_property
    def has_own_epilogue(self) -> bool:
        return bool(self.stage and self.stage.has_own_epilogue)

    @cached_property
    def overflow_guard(self) -> OverflowGuard:
        return OverflowGuard(self.product, self.backend)


@lru_cache(maxsize=4096)
def find_request(generation: int, *call: Any) -> Request:
    """`generation` is that of the kernels' sources: an edit makes every plan stale."""
    return Request(*call)


def _form_of_copy(form: Form, is_out: bool) -> Form:
    _, shape, strides, dtype = form
    if len(shape) < 2:
        return 0, shape, (1,) * len(shape), dtype
    by_rows = is_out or copy_order(shape, strides) == "C"
    return 0, shape, (shape[1], 1) if by_rows else (1, shape[0]), dtype


def _matrix(name: str, slot: Slot, form: Form | None) -> View:
    assert form is not None
    misalignment, shape, strides, dtype = form
    if len(shape) != 2:
        raise ValueError(f"{name} must be a matrix, but its shape is {shape}")
    if max(shape) > MAX_SIDE:
        raise ValueError(f"{name} has the shape {shape}, but a side can be at most {MAX_SIDE:,}")
    return View(slot, dtype, shape[0], shape[1], strides[0], strides[1], misalignment)


def _type_and_stage(
    dtype: np.dtype, options: Options, backend: Backend
) -> tuple[str, Stage | None]:
    type, stage, precision = type_name(dtype), options.stage, options.precision
    if options.semiring:
        _check_semiring_type(options.semiring, type)
        return type, stage or SEMIRING_STAGE
    if type not in STAGES["registers"].types:
        raise TypeError(f"matmul takes {', '.join(STAGES['registers'].types)}, not {type}")
    if options.sums and type == "int8":
        raise TypeError("matmul_reduce_k takes f16, bf16, f32 or f64, not int8")
    if precision is not None and precision not in PRECISIONS:
        raise ValueError(f'precision must be None, "tf32" or "tf32x3", not {precision!r}')
    if precision and type != "f32":
        raise ValueError(f"precision={precision!r} is for f32 operands, but these are {type}")

    if isinstance(stage, str) and stage in STAGES:
        stage = STAGES[stage]
    elif not (stage is None or isinstance(stage, Stage)):
        raise ValueError(f"stage must be one of {', '.join(STAGES)} or a variant, not {stage!r}")

    # A precision permits less than f32. Where no tensor core can use that, full f32 serves.
    if precision and (
        precision in stage.types if stage else STAGES["mma"].runs_on(backend.device, precision)
    ):
        type = precision
    if stage and type not in stage.types:
        hint = ' (f32 needs precision="tf32" or "tf32x3")' if "tf32" in stage.types else ""
        raise TypeError(f"stage {stage.name} takes {', '.join(stage.types)}, not {type}{hint}")
    return type, stage


def _check_semiring_type(semiring: Semiring, type: str) -> None:
    allowed = SEMIRING_STAGE.types
    if SEMIRINGS.get(semiring.name) is semiring:
        allowed = tuple(each for each in allowed if (each == "bool") == (semiring.name == "or_and"))
    if type not in allowed:
        raise TypeError(f"the {semiring.name} semiring takes {', '.join(allowed)}, not {type}")


def _split(split_k: Any) -> int | None:
    if split_k is None:
        return None
    if not hasattr(split_k, "__index__"):
        raise TypeError(f"split_k must be a whole number of slices, not {split_k!r}")
    if not 1 <= split_k <= MAX_SLICES:
        raise ValueError(f"split_k must be 1 to {MAX_SLICES}, not {split_k}")
    return operator.index(split_k)


def named_type(asked: Any) -> np.dtype:
    """The type that an `out_dtype` means: numpy's, PyTorch's or a name of the course's."""
    name = str(asked).removeprefix("torch.")
    return DTYPES[name] if name in DTYPES else np.dtype(asked if name == str(asked) else name)


def _result_type(type: str, asked: Any, out: Form | None) -> np.dtype:
    allowed = [DTYPES["int32" if type == "int8" else type]]
    if type in ("f16", "bf16"):
        allowed.append(DTYPES["f32"])
    if asked is not None:
        asked = named_type(asked)
        if out and out[3] != asked:
            raise TypeError(f"out is {out[3]}, but out_dtype is {asked}")
    dtype = out[3] if out else allowed[0] if asked is None else asked
    if dtype not in allowed:
        raise TypeError(f"{type} operands give {' or '.join(map(str, allowed))}, not {dtype}")
    return dtype


def _result(shape: tuple[int, int], dtype: np.dtype, out: Form | None) -> View:
    if out is None:
        return View(Slot.D, dtype, *shape, shape[1], 1)
    if out[1] != shape:
        raise ValueError(f"out has the shape {out[1]}, but the result's is {shape}")
    d = _matrix("out", Slot.D, out)
    if _overlaps_itself(d):
        raise ValueError("out has elements that share memory with each other, as a broadcast does")
    return d


def _overlaps_itself(d: View) -> bool:
    down, across = abs(d.row_stride), abs(d.col_stride)
    if not d.nbytes or not (down and across):
        return d.nbytes > 0 and ((d.rows > 1 and not down) or (d.cols > 1 and not across))
    meeting = np.lcm(down, across)  # the shortest distance that both strides can cover
    return bool(meeting < d.rows * down and meeting < d.cols * across)


def _addend(form: Form, d: View) -> View:
    """C, broadcast to the shape of D."""
    misalignment, shape, strides, dtype = form
    if dtype != d.dtype:
        raise TypeError(f"c is {dtype}, but it must have the result's type, {d.dtype}")
    sides, steps = (1, 1, *shape)[-2:], (0, 0, *strides)[-2:]
    if len(shape) > 2 or sides[0] not in (1, d.rows) or sides[1] not in (1, d.cols):
        raise ValueError(f"c has the shape {shape}, which does not broadcast to {d.rows, d.cols}")
    down, across = (0 if side == 1 else step for side, step in zip(sides, steps, strict=True))
    return View(Slot.C, dtype, d.rows, d.cols, down, across, misalignment)
