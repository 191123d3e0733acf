"""From any library's arrays to a plan's launches, and back."""

from functools import partial
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import Backend, as_stream, get_backend, keep_while_in_use, kind_of

from . import ends
from .call import Array, Call, Extras
from .request import Places, Request, examine

LARGEST_F32 = float(np.finfo(np.float32).max)


def compute(call: Call, backend: Backend | None = None) -> tuple[Array, Array]:
    """D, and the sums along K if there are any."""
    try:
        request, addresses = examine(call, backend or get_backend())
    except TypeError:
        if not any(map(runtime.is_foreign, call.arrays)):
            raise
        request = None
    if request is None:
        return _compute_on_borrowed(call)
    if (stream := call.stream) is None:
        for kind in request.kinds_with_streams:
            if stream := kind.current_stream():
                break
    is_default = stream is None
    if not is_default:
        stream = as_stream(stream)

    try:
        if not request.is_reachable:
            return _compute_on_copies(call, request, stream)
        results = _launch(call, request, addresses, stream)
    except ValueError as error:
        runtime.suggest_size(error, M=request.product.m, N=request.product.n, K=request.product.k)
        raise
    if not is_default:
        keep_while_in_use(call[:4] + call.extras, request.kinds, stream)
    return results


def _launch(call: Call, request: Request, addresses: Places, stream: Any) -> tuple[Array, Array]:
    a, out, (at_a, at_b, at_c, at_out, at_extras) = call.a, call.out, addresses
    if at_extras and request.uploads_ends:
        sent = ends.upload(call.extras[-1], a, request, stream)
        at_extras = *at_extras[:-1], sent.address
    if request.is_scaled:
        alpha, beta = _scale("alpha", call.alpha, request), _scale("beta", call.beta, request)
    else:
        alpha, beta = 1, 0
    plan, kind, sums, at_sums = request.plan, request.kind, None, 0
    if request.may_wrap:
        # What a reader's epilogue makes of the sums is the reader's own arithmetic.
        scales = (1, 0) if request.has_own_epilogue else (int(alpha), int(beta))
        lend = partial(kind.scratch, a, stream=stream)
        request.overflow_guard.check((*addresses[:4], *at_extras), *scales, stream, lend)
    if out is None:
        out = kind.empty(a, request.shape, request.dtype, stream)
        at_out = kind.address(out)
    if request.sums_shape:
        sums = kind.empty(a, request.sums_shape, request.sums_dtype, stream)
        at_sums = kind.address(sums)
    workspace = kind.scratch(a, plan.workspace_bytes, stream) if plan.workspace_bytes else None
    slots = at_a, at_b, at_c, at_out, at_sums, workspace.address if workspace else 0
    for step in plan.steps:
        step.run(slots + at_extras, alpha, beta, stream)
    return out, sums


def _compute_on_borrowed(call: Call) -> tuple[Array, Array]:
    a, b, c = map(runtime.borrow, call[:3])
    out = runtime.borrow(call.out, to_write=True)
    extras = call.extras and Extras(*map(runtime.borrow, call.extras))
    d, sums = compute(call._replace(a=a, b=b, c=c, out=out, extras=extras))
    if (kind := kind_of(d)).memory == "gpu":
        kind.backend.synchronize()  # their library knows nothing of our stream
    d = runtime.hand_over(d, call.a) if call.out is None else call.out
    return d, None if sums is None else runtime.hand_over(sums, call.a)


def _compute_on_copies(call: Call, request: Request, stream: Any) -> tuple[Array, Array]:
    """Move the arrays to where the kernels can reach them. A result made there is row-major."""
    a, out, backend = call.a, call.out, request.backend
    made_in_place = kind_of(a if out is None else out).memory == backend.name
    extras = [x if x is None else runtime.copy_operand(x, backend) for x in call.extras[:2]]
    if extras:
        given = call.extras[-1]
        stays = given is None or request.uploads_ends
        extras.append(given if stays else runtime.copy_operand(given, backend))
    moved = Call(
        runtime.copy_operand(a, backend),
        runtime.copy_operand(call.b, backend),
        request.product.c and runtime.copy_operand(call.c, backend),
        out if made_in_place else backend.temporary(request.shape, request.dtype, "C"),
        *(call.alpha, call.beta, call.options, call.stream, tuple(extras)),
    )
    try:
        d, sums = _launch(moved, *examine(moved, backend), stream)
    finally:
        backend.synchronize()  # the copies are about to be freed

    def deliver(result: Array, target: Array | None) -> Array:
        if target is None and moved.a is a:
            return result
        if target is None and isinstance(a, np.ndarray):
            return runtime.to_host(result)
        if target is None:
            target = kind_of(a).empty(a, result.shape, kind_of(result).describe(result)[3], stream)
        if target is not result:
            runtime.write_back(target, result)
        return target

    return deliver(d, out), None if sums is None else deliver(sums, None)


def _scale(name: str, value: Any, request: Request) -> float:
    """alpha or beta, in the type that the kernel sums in."""
    number = float(value)
    if request.sums_dtype.kind == "i":
        if not (number.is_integer() and -(2**31) <= number < 2**31):
            raise ValueError(
                f"int8 is summed in integers, so {name} must be an int32, not {value!r}"
            )
        return int(number)
    if LARGEST_F32 < abs(number) < np.inf and request.sums_dtype.itemsize == 4:
        raise ValueError(f"{name}={value!r} is too large for the f32 that the kernel sums in")
    return number
