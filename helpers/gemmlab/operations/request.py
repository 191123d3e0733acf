"""From a call to a checked request. A loop that repeats a call pays for the checks once."""

import numbers
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import Backend, kind_of

from . import rules
from .call import Array, Call, Options
from .exports import Addresses
from .overflow import OverflowGuard
from .planning import Plan, make_plan
from .product import VECTOR_BYTES, Product, Slot, accumulator
from .rules import Form
from .semirings import SEMIRINGS

_NUMBERS = int, float


class Request:
    """A call that makes sense, without its addresses. `alpha` is 0, 1, or None for any other."""

    def __init__(
        self,
        backend: Backend,
        options: Options,
        alpha: int | None,
        reads_c: bool,
        a_form: Form,
        b_form: Form,
        c_form: Form | None,
        out_form: Form | None,
    ) -> None:
        self.forms = a_form, b_form, c_form, out_form
        self.kind, self.kinds = a_form.kind, [form and form.kind for form in self.forms]
        if (ordinal := runtime.common_gpu(self.kinds)) is not None:
            backend = backend.on(ordinal)
        a, b = rules.matrix("a", Slot.A, a_form), rules.matrix("b", Slot.B, b_form)
        if a.cols != b.rows:
            raise ValueError(
                f"a is {a.rows}×{a.cols} and b is {b.rows}×{b.cols}, "
                "but a needs as many columns as b has rows"
            )
        if a.dtype != b.dtype:
            raise TypeError(f"a is {a.dtype} and b is {b.dtype}: convert one to the other's type")

        type, self.stage = rules.type_and_stage(a.dtype, options, backend)
        self.shape, self.split_k = (a.rows, b.cols), rules.slice_count(options.split_k)
        self.dtype = rules.result_type(type, options.out_dtype, out_form)
        d = rules.result(self.shape, self.dtype, out_form)
        c = c_form and rules.addend(c_form, d)
        self.product = Product(
            type, a, b, c if reads_c else None, d, options.sums, options.semiring, alpha != 1
        )
        self.options, self.alpha, self.is_scaled = options, alpha, alpha != 1 or reads_c
        self.sums_shape = (self.product.sum_count,) if options.sums else None
        self.sums_dtype = accumulator(type)
        adds_products = options.semiring is SEMIRINGS["plus_times"]
        self.may_wrap = type == "int8" or (type == "int32" and adds_products)
        self.near_out = _distances_from_out(self.forms)

        self.backend = backend
        if self.stage and not self.stage.runs_on(backend.device, type):
            self.backend = runtime.fallback_backend()
            runtime.announce(
                f"stage {self.stage.name} needs features for {type} that the "
                f"{backend.device.name} lacks, so it runs on the simulator."
            )
        kinds = dict.fromkeys(kind for kind in self.kinds if kind)
        self.kinds_with_streams = [kind for kind in kinds if kind.has_streams]
        self.is_reachable = all(kind.memory == self.backend.name for kind in kinds)

    def on_copies(self) -> "Request":
        """The request that follows once the arrays are where the kernels can reach them."""
        forms = [
            _form_of_copy(form, slot) if form and form.kind.memory != self.backend.name else form
            for slot, form in enumerate(self.forms)
        ]
        flags = self.alpha, self.product.c is not None
        return _request(self.backend.generation(), self.backend, self.options, *flags, *forms)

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


def examine(call: Call, backend: Backend) -> tuple[Request, Addresses]:
    """The request, and the addresses of a, b, c and out. This runs at every call."""
    a, b, c, out, alpha, beta, options, _ = call
    at_a, a = _describe("a", a)
    at_b, b = _describe("b", b)
    at_c, c = (0, None) if c is None else _describe("c", c)
    at_out, out = (0, None) if out is None else _describe("out", out)
    if not (type(alpha) in _NUMBERS and type(beta) in _NUMBERS):
        for name, value in ("alpha", alpha), ("beta", beta):
            if not isinstance(value, numbers.Real | runtime.bfloat16):
                raise TypeError(f"{name} must be a real number, not {value!r}")
    alpha_is, reads_c = 1 if alpha == 1 else 0 if alpha == 0 else None, beta != 0
    try:
        request = _request(backend.generation(), backend, options, alpha_is, reads_c, a, b, c, out)
    except TypeError:  # perhaps only that an option, such as a list, cannot be a cache's key
        request = _request.__wrapped__(0, backend, options, alpha_is, reads_c, a, b, c, out)
    addresses = at_a, at_b, at_c, at_out
    for index, least, most in request.near_out:
        if least < addresses[index] - at_out < most:
            _check_overlap(index, addresses, request)
    return request, addresses


def _describe(name: str, array: Array) -> tuple[int, tuple[Any, ...]]:
    """The address, and the fields of a Form, which is slower to make."""
    try:
        kind = kind_of(array)
        address, shape, strides, dtype = kind.describe(array)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    return address, (kind, address % VECTOR_BYTES, shape, strides, dtype)


@lru_cache(maxsize=4096)
def _request(generation: int, backend: Backend, options: Options, *rest: Any) -> Request:
    """`generation` is that of the kernels' sources: an edit makes every plan stale."""
    alpha, reads_c, *forms = rest
    return Request(backend, options, alpha, bool(reads_c), *(x and Form(*x) for x in forms))


def _form_of_copy(form: Form, slot: int) -> Form:
    shape = form.shape
    if len(shape) < 2:
        return form._replace(misalignment=0, strides=(1,) * len(shape))
    by_rows = slot == Slot.D or runtime.copy_order(shape, form.strides) == "C"
    return form._replace(misalignment=0, strides=(shape[1], 1) if by_rows else (1, shape[0]))


def _distances_from_out(forms: tuple[Form | None, ...]) -> list[tuple[int, int, int]]:
    """For each input, the distances from `out` between which the two may overlap."""
    if (out := forms[3]) is None:
        return []
    low, high = runtime.span((0, *out[2:]))
    same = [(i, x) for i, x in enumerate(forms[:3]) if x and x.kind.memory == out.kind.memory]
    spans = [(index, runtime.span((0, *form[2:]))) for index, form in same]
    return [(index, low - end, high - start) for index, (start, end) in spans]


def _check_overlap(index: int, addresses: Addresses, request: Request) -> None:
    forms = [(addresses[i], form) for i in (index, 3) if (form := request.forms[i])]
    other, out = [(address, form.shape, form.strides, form.dtype) for address, form in forms]
    is_c_itself = index == 2 and other == out
    if not is_c_itself and np.shares_memory(runtime.numpy_view(other), runtime.numpy_view(out)):
        raise ValueError(
            f"out overlaps {'abc'[index]}, which the kernel would overwrite while reading it"
            + (" (out may be c itself, but no other view of it)" if index == 2 else "")
        )
