"""From a call to a checked request. A loop that repeats a call pays for the checks once."""

import numbers
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import GLANCES, Backend

from . import rules
from .call import ARRAY_NAMES, Call, Options
from .exports import Addresses
from .folding import simplified
from .overflow import OverflowGuard
from .planning import Plan, make_plan
from .product import FAST, Product, Slot, accumulator
from .scales import check_scales
from .semirings import SEMIRINGS
from .shapes import Form, Shapes, form_of_copy

Places = tuple[int, int, int, int, Addresses]  # of a, b, c and out, and then of any extras

_NUMBERS = int, float
_ABSENT: Any = 0, None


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
        *extras: Form | None,
    ) -> None:
        self.forms = a_form, b_form, c_form, out_form, *extras
        a_scale, b_scale, ends = extras or (None, None, None)
        self.kind, self.kinds = a_form.kind, [form and form.kind for form in self.forms]
        if (ordinal := runtime.common_gpu(self.kinds)) is not None:
            backend = backend.on(ordinal)
        shapes = Shapes(a_form, b_form, ends, options)
        a, b = shapes.a, shapes.b
        rules.check_same_type(a.dtype, b.dtype)

        type, self.stage = rules.type_and_stage(a.dtype, options, backend)
        self.shape, self.split_k = shapes.result, rules.slice_count(options.split_k)
        self.dtype = rules.result_type(type, options.out_dtype, out_form)
        d, c = shapes.d(self.dtype, out_form), c_form and shapes.c(c_form, self.dtype)
        product = Product(
            *(type, a, b, c if reads_c else None, d, options.sums, options.semiring, alpha != 1),
            batch=shapes.batch,
            a_scale=a_scale and shapes.scale(Slot.A_SCALE, a_scale),
            b_scale=b_scale and shapes.scale(Slot.B_SCALE, b_scale),
            ends=ends and shapes.ends(ends),
            grouped=options.grouped,
            fast_sums=options.precision == FAST,
        )
        check_scales(product)
        self.product = simplified(product, may_fold=not (product.batch and self.has_own_epilogue))
        rules.check_batch(self.stage, self.product)
        self.uploads_ends = bool(ends and ends.kind.memory == "host")
        self.grouped_side = product.k if options.grouped == "k" else product.m
        self.options, self.alpha, self.is_scaled = options, alpha, alpha != 1 or reads_c
        self.sums_shape = (self.product.sum_count,) if options.sums else None
        self.sums_dtype = accumulator(type)
        adds_products = options.semiring is SEMIRINGS["plus_times"]
        self.may_wrap = type == "int8" or (type == "int32" and adds_products)
        self.near_out = _distances_from_out(self.forms)
        self.last_apart: Places | None = None  # at which `out` was seen to overlap nothing

        self.backend = backend
        if self.stage and not self.stage.runs_on(backend.device, type):
            self.backend = runtime.fallback_backend()
            runtime.announce(
                f"stage {self.stage.name} needs features for {type} that the "
                f"{backend.device.name} lacks, so it runs on the simulator."
            )
        kinds = dict.fromkeys(
            kind for kind in self.kinds[: -1 if self.uploads_ends else None] if kind
        )
        self.kinds_with_streams = [kind for kind in kinds if kind.has_streams]
        self.is_reachable = all(kind.memory == self.backend.name for kind in kinds)

    def on_copies(self) -> "Request":
        """The request that follows once the arrays are where the kernels can reach them."""
        forms: list[Any] = [
            form_of_copy(form, name == "out")
            if form and form.kind.memory != self.backend.name
            else form
            for name, form in zip(ARRAY_NAMES, self.forms, strict=False)
        ]
        return Request(self.backend, self.options, self.alpha, self.product.c is not None, *forms)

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


def examine(call: Call, backend: Backend) -> tuple[Request, Places]:
    """The request, and where its arrays are. This runs at every call."""
    a, b, c, out, alpha, beta, options, _, extras = call
    if not (type(alpha) in _NUMBERS and type(beta) in _NUMBERS):
        for name, value in ("alpha", alpha), ("beta", beta):
            if not isinstance(value, numbers.Real | runtime.bfloat16):
                raise TypeError(f"{name} must be a real number, not {value!r}")
    alpha_is, reads_c = 1 if alpha == 1 else 0 if alpha == 0 else None, beta != 0
    at_extras: Addresses = ()
    try:
        at_a, a = GLANCES[type(a)](a)
        at_b, b = GLANCES[type(b)](b)
        at_c, c = _ABSENT if c is None else GLANCES[type(c)](c)
        at_out, out = _ABSENT if out is None else GLANCES[type(out)](out)
        if extras:
            a_scale, b_scale, ends = extras
            at_a_scale, a_scale = _ABSENT if a_scale is None else GLANCES[type(a_scale)](a_scale)
            at_b_scale, b_scale = _ABSENT if b_scale is None else GLANCES[type(b_scale)](b_scale)
            at_ends, ends = _ABSENT if ends is None else GLANCES[type(ends)](ends)
            at_extras, extras = (at_a_scale, at_b_scale, at_ends), (a_scale, b_scale, ends)
    except (TypeError, ValueError):
        _forms(call)  # raises the same error, with the array's name
        raise
    generation = backend.generation()  # an edit to a kernel's source starts a new one
    kept = place_for(generation, backend, options, alpha_is, reads_c, a, b, c, out, extras)
    if not kept:
        kept.append(Request(backend, options, alpha_is, bool(reads_c), *_forms(call)))
    request = kept[0]
    places: Any = at_a, at_b, at_c, at_out, at_extras
    if at_out and places != request.last_apart:
        addresses = *places[:4], *at_extras
        for index, least, most in request.near_out:
            if least < addresses[index] - at_out < most:
                _check_overlap(index, addresses, request)
        request.last_apart = places
    return request, places


def place_for(*key: Any) -> list[Any]:
    """The one cache of checked calls. The list is empty until the caller has put one in it."""
    try:
        return _place(key)
    except TypeError:  # an option, such as a list, cannot be part of a key
        return []


@lru_cache(maxsize=4096)
def _place(key: tuple[Any, ...]) -> list[Any]:
    return []


def _forms(call: Call) -> list[Any]:
    forms: list[Any] = []
    for name, array in zip(ARRAY_NAMES, call.arrays, strict=False):
        try:
            forms.append(None if array is None and name not in ("a", "b") else Form.of(array))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
    return forms


def _distances_from_out(forms: tuple[Form | None, ...]) -> list[tuple[int, int, int]]:
    """For each input, the distances from `out` between which the two may overlap."""
    if (out := forms[3]) is None:
        return []
    low, high = runtime.span((0, *out[2:]))
    inputs = [(i, x) for i, x in enumerate(forms) if x and ARRAY_NAMES[i] != "out"]
    same = [(i, x) for i, x in inputs if x.kind.memory == out.kind.memory]
    spans = [(index, runtime.span((0, *form[2:]))) for index, form in same]
    return [(index, low - end, high - start) for index, (start, end) in spans]


def _check_overlap(index: int, addresses: Addresses, request: Request) -> None:
    forms = [(addresses[i], form) for i in (index, 3) if (form := request.forms[i])]
    other, out = [(address, form.shape, form.strides, form.dtype) for address, form in forms]
    is_c_itself = index == 2 and other == out
    if not is_c_itself and np.shares_memory(runtime.numpy_view(other), runtime.numpy_view(out)):
        raise ValueError(
            f"out overlaps {ARRAY_NAMES[index]}, which the kernel would overwrite while reading it"
            + (" (out may be c itself, but no other view of it)" if index == 2 else "")
        )
