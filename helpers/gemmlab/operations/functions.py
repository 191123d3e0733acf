"""`matmul` and its siblings: from any library's arrays to a plan's launches, and back."""

import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gemmlab import runtime
from gemmlab.runtime import Backend, Kind, as_stream, get_backend, kind_of

from .planning import Plan
from .product import VECTOR_BYTES
from .request import Form, Request, find_request, share_memory
from .semirings import SEMIRINGS, Semiring
from .stage import Stage

Array = Any  # of numpy, PyCUDA, PyTorch, CuPy or the simulator
# A checked request, each array's kind and address, and whether its kernels reach them.
Examined = tuple[Request, tuple[Any, ...], tuple[int, ...], bool]
NAMES = ("a", "b", "c", "out")
LARGEST_F32 = float(np.finfo(np.float32).max)


def matmul(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
    stream: Any = None,
) -> Array:
    """alpha·a·b + beta·c, as an array of `a`'s kind.

    `beta` is 1 if `c` is given; with `beta=0`, `c` is never read. `c` may broadcast, and `out` may
    be `c` itself. int8 gives int32, and f16 and bf16 can give f32 through `out_dtype`.
    `precision` lets f32 use tensor cores: "tf32" is quick and rough, "tf32x3" as good as f32.
    Without `stage` and `split_k`, the quickest ones for this GPU and this shape are chosen.
    """
    options = (out_dtype, stage, precision, split_k, None, None)  # an Options, but quicker made
    return _compute((a, b, c, out), alpha, beta, options, stream)[0]


def matmul_reduce_k(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    operand: str = "a",
    alpha: float = 1,
    beta: float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
    stream: Any = None,
) -> tuple[Array, Array]:
    """What `matmul` gives, and with it `a.sum(1)` for operand "a" or `b.sum(0)` for "b".

    The sums are f32 (f64 for f64), and are not scaled by `alpha`.
    """
    options = (out_dtype, stage, precision, split_k, _operand(operand), None)
    return _compute((a, b, c, out), alpha, beta, options, stream)


def semiring_matmul(
    a: Array, b: Array, semiring: str | Semiring, *, out: Array | None = None, stream: Any = None
) -> Array:
    """The product of `a` and `b` with other operators: a name in `SEMIRINGS`, or a `Semiring`."""
    options = (None, None, None, None, None, _semiring(semiring))
    return _compute((a, b, None, out), 1, None, options, stream)[0]


def plan(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    operand: str | None = None,
    semiring: str | Semiring | None = None,
    alpha: float = 1,
    beta: float | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    stage: str | Stage | None = None,
    precision: str | None = None,
    split_k: int | None = None,
) -> Plan:
    """Compile what `matmul` would launch, and run nothing. Print the result to see the launches.

    With `operand` it is the plan of `matmul_reduce_k`, and with `semiring` of `semiring_matmul`.
    """
    sums, operators = operand and _operand(operand), semiring and _semiring(semiring)
    if semiring and (c is not None or alpha != 1 or any((operand, stage, precision, split_k))):
        raise ValueError("a semiring product takes no option but out")
    options = (out_dtype, stage, precision, split_k, sums, operators)
    request, kinds, _, _ = _examine(get_backend(), (a, b, c, out), alpha, _beta(c, beta), options)
    elsewhere = [kind and kind.memory != request.backend.name for kind in kinds]
    return request.on_copies(elsewhere).plan


def _compute(
    arrays: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    options: tuple[Any, ...],
    stream: Any,
    backend: Backend | None = None,
) -> tuple[Array, Array]:
    a, _, c, out = arrays
    beta = _beta(c, beta)
    request, kinds, given, reachable = _examine(
        backend or get_backend(), arrays, alpha, beta, options
    )
    if stream is not None:
        stream = as_stream(stream)
    else:
        for kind in kinds:
            if kind and (stream := kind.current_stream()):
                break
    if not reachable:
        return _compute_on_copies(arrays, alpha, beta, options, stream, request)

    if request.is_scaled:
        alpha, beta = _scale("alpha", alpha, request), _scale("beta", beta, request)
    else:
        alpha, beta = 1, 0
    launches, kind, sums, addresses = request.plan, kinds[0], None, [*given, 0]
    if out is None:
        out = kind.empty(a, request.shape, request.dtype, stream)
        addresses[3] = kind.describe(out)[0]
    if request.sums_shape:
        sums = kind.empty(a, request.sums_shape, request.sums_dtype, stream)
        addresses[4] = kind.describe(sums)[0]
    try:
        launches.run(addresses, alpha, beta, stream)
    except ValueError as error:
        runtime.suggest_size(error, M=request.shape[0], N=request.shape[1], K=request.product.k)
        raise
    return out, sums


def _examine(
    backend: Backend, arrays: tuple[Any, ...], alpha: Any, beta: Any, options: tuple[Any, ...]
) -> Examined:
    found: list[Any] = [None] * 4
    for index, array in enumerate(arrays):
        if array is not None or index < 2:
            try:
                kind = kind_of(array)
            except TypeError as error:
                raise TypeError(f"{NAMES[index]}: {error}") from None
            found[index] = kind, kind.describe(array)
    if not (type(alpha) in (int, float) and type(beta) in (int, float)):
        _check_numbers(alpha=alpha, beta=beta)
    call: Any = (backend.generation(), backend, options, bool(beta != 0), bool(alpha != 1), *found)
    try:
        return _examine_again(find_request, *call)
    except TypeError:  # perhaps only that an option, such as a list, cannot be a cache's key
        return _examine_descriptions(find_request.__wrapped__, *call)


def _examine_descriptions(
    find: Callable[..., Request],
    generation: int,
    backend: Backend,
    options: tuple[Any, ...],
    reads_c: bool,
    scaled: bool,
    *found: Any,
) -> Examined:
    kinds: list[Kind | None] = [None] * 4
    forms: list[Any] = [None] * 4
    addresses, memories = [0] * 4, set()
    for index, each in enumerate(found):
        if each:
            kinds[index], (addresses[index], shape, strides, dtype) = each
            forms[index] = (addresses[index] % VECTOR_BYTES, shape, strides, dtype)
            memories.add(each[0].memory)
    request = find(generation, backend, options, tuple(forms), reads_c, scaled)
    if found[3]:
        _check_overlaps(request, kinds, addresses, forms)
    return request, tuple(kinds), tuple(addresses), memories == {request.backend.name}


_examine_again = lru_cache(maxsize=64)(_examine_descriptions)  # a loop passes the same arrays


def _check_overlaps(request: Request, kinds: Any, addresses: list[int], forms: Any) -> None:
    spans: Any = request.spans
    low, high = addresses[3] + spans[3][0], addresses[3] + spans[3][1]
    for i in range(3 if spans[2] else 2):
        near = addresses[i] + spans[i][0] < high and low < addresses[i] + spans[i][1]
        if near and kinds[i].memory == kinds[3].memory:
            other, out = (_placed(addresses[each], forms[each]) for each in (i, 3))
            if not (i == 2 and other == out) and share_memory(other, out):
                raise ValueError(
                    f"out overlaps {NAMES[i]}, which the kernel would overwrite while reading it"
                    + (" (out may be c itself, but no other view of it)" if i == 2 else "")
                )


def _placed(address: int, form: Form) -> Form:
    return address, *form[1:]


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
    d, sums = _compute(moved, alpha, beta, options, stream, backend)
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


def _beta(c: Array | None, beta: Any) -> Any:
    if beta is None:
        return 0 if c is None else 1
    if c is None and beta != 0:
        raise ValueError(f"beta={beta!r} scales c, but no c was given")
    return beta


def _check_numbers(**scales: Any) -> None:
    for name, value in scales.items():
        if not isinstance(value, numbers.Real | runtime.bfloat16):
            raise TypeError(f"{name} must be a real number, not {value!r}")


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


def _operand(operand: Any) -> str:
    if operand not in ("a", "b"):
        raise ValueError(f'operand must be "a" or "b", not {operand!r}')
    return operand


def _semiring(semiring: Any) -> Semiring:
    if isinstance(semiring, Semiring):
        return semiring
    if not isinstance(semiring, str):
        raise TypeError(f"semiring must be a name or a Semiring, not {type(semiring).__name__}")
    if semiring not in SEMIRINGS:
        raise ValueError(f"semiring must be one of {', '.join(SEMIRINGS)}, not {semiring!r}")
    return SEMIRINGS[semiring]
