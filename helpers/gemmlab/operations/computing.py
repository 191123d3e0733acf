"""From any library's arrays to a plan's launches, and back."""

from functools import partial
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import Backend, as_stream, get_backend, keep_while_in_use, kind_of

from .examining import Examined, examine
from .request import Request

Array = Any  # of numpy, PyCUDA, PyTorch, CuPy or the simulator, or one that offers DLPack
LARGEST_F32 = float(np.finfo(np.float32).max)


def compute(
    arrays: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    options: tuple[Any, ...],
    stream: Any,
    backend: Backend | None = None,
) -> tuple[Array, Array]:
    """D and the sums along K, if there are any, given a, b, c and out."""
    try:
        examined = examine(backend or get_backend(), arrays, alpha, beta, options)
    except TypeError:
        if not any(map(runtime.is_foreign, arrays)):
            raise
        examined = None
    if examined is None:
        return _compute_on_borrowed(arrays, alpha, beta, options, stream)
    request, kinds, _, reachable, with_streams = examined
    if stream is None:
        for kind in with_streams:
            if stream := kind.current_stream():
                break
    is_default = stream is None
    if not is_default:
        stream = as_stream(stream)

    try:
        if not reachable:
            return _compute_on_copies(arrays, alpha, beta, options, stream, request)
        results = _launch(examined, arrays[0], arrays[3], alpha, beta, stream)
    except ValueError as error:
        runtime.suggest_size(error, M=request.shape[0], N=request.shape[1], K=request.product.k)
        raise
    if not is_default:
        keep_while_in_use(arrays, kinds, stream)
    return results


def _launch(
    examined: Examined, a: Array, out: Array | None, alpha: Any, beta: Any, stream: Any
) -> tuple[Array, Array]:
    request, kinds, (at_a, at_b, at_c, at_out), _, _ = examined
    if request.is_scaled:
        alpha, beta = _scale("alpha", alpha, request), _scale("beta", beta, request)
    else:
        alpha, beta = 1, 0
    plan, kind, sums, at_sums = request.plan, kinds[0], None, 0
    if request.may_wrap:
        # What a reader's epilogue makes of the sums is the reader's own arithmetic.
        scales: tuple[int, int] = (1, 0) if request.has_own_epilogue else (alpha, beta)
        lend = partial(kind.scratch, a, stream=stream)
        request.overflow_guard.check((at_a, at_b, at_c, at_out), *scales, stream, lend)
    if out is None:
        out = kind.empty(a, request.shape, request.dtype, stream)
        at_out = kind.address(out)
    if request.sums_shape:
        sums = kind.empty(a, request.sums_shape, request.sums_dtype, stream)
        at_sums = kind.address(sums)
    workspace = plan.workspace_bytes and kind.scratch(a, plan.workspace_bytes, stream)
    addresses = at_a, at_b, at_c, at_out, at_sums, workspace and workspace.address
    plan.run(addresses, alpha, beta, stream)
    return out, sums


def _compute_on_borrowed(
    arrays: tuple[Any, ...], alpha: Any, beta: Any, options: tuple[Any, ...], stream: Any
) -> tuple[Array, Array]:
    a, out = arrays[0], arrays[3]
    borrowed = (*map(runtime.borrow, arrays[:3]), runtime.borrow(out, to_write=True))
    d, sums = compute(borrowed, alpha, beta, options, stream)
    if (kind := kind_of(d)).memory == "gpu":
        kind.backend.synchronize()  # their library knows nothing of our stream
    d = runtime.hand_over(d, a) if out is None else out
    return d, None if sums is None else runtime.hand_over(sums, a)


def _moved(arrays: tuple[Any, ...], request: Request) -> tuple[Any, ...]:
    """The arrays where the request's kernels can reach them. A result made there is row-major."""
    a, b, c, out = arrays
    backend = request.backend
    made_in_place = kind_of(a if out is None else out).memory == backend.name
    return (
        runtime.to_backend(a, backend),
        runtime.to_backend(b, backend),
        request.product.c and runtime.to_backend(c, backend),
        out if made_in_place else backend.temporary(request.shape, request.dtype, "C"),
    )


def _compute_on_copies(
    arrays: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    options: tuple[Any, ...],
    stream: Any,
    request: Request,
) -> tuple[Array, Array]:
    a, out, backend = arrays[0], arrays[3], request.backend
    moved = _moved(arrays, request)
    examined = examine(backend, moved, alpha, beta, options)
    try:
        d, sums = _launch(examined, moved[0], moved[3], alpha, beta, stream)
    finally:
        backend.synchronize()  # the copies are about to be freed

    def deliver(result: Array, target: Array | None) -> Array:
        if target is None and moved[0] is a:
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
    if request.is_integer:
        if not (number.is_integer() and -(2**31) <= number < 2**31):
            raise ValueError(
                f"int8 is summed in integers, so {name} must be an int32, not {value!r}"
            )
        return int(number)
    if LARGEST_F32 < abs(number) < np.inf and request.sums_dtype.itemsize == 4:
        raise ValueError(f"{name}={value!r} is too large for the f32 that the kernel sums in")
    return number
