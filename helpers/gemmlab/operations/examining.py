"""From a call's arrays to a checked request. A loop that repeats a call pays for this once."""

import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gemmlab.runtime import Backend, Kind, bfloat16, common_gpu, kind_of, numpy_view

from .product import VECTOR_BYTES
from .request import Form, Request, find_request

NAMES = ("a", "b", "c", "out")


class Examined(NamedTuple):
    request: Request
    kinds: tuple[Any, ...]  # of a, b, c and out
    addresses: tuple[int, ...]
    is_reachable: bool  # whether the request's kernels can use the arrays where they are
    with_streams: tuple[Kind, ...]  # the libraries that have a current stream, each once


def examine(
    backend: Backend, arrays: tuple[Any, ...], alpha: Any, beta: Any, options: tuple[Any, ...]
) -> Examined:
    found: list[Any] = [None] * 4
    for index, array in enumerate(arrays):
        if array is not None or index < 2:
            try:
                kind = kind_of(array)
                found[index] = kind, kind.describe(array)
            except (TypeError, ValueError) as error:
                raise type(error)(f"{NAMES[index]}: {error}") from None
    if not (type(alpha) in (int, float) and type(beta) in (int, float)):
        _check_numbers(alpha=alpha, beta=beta)
    special_alpha = 1 if alpha == 1 else 0 if alpha == 0 else None
    call: Any = (backend.generation(), backend, options, bool(beta != 0), special_alpha, *found)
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
    alpha: int | None,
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
    if (ordinal := common_gpu(kinds)) is not None:
        backend = backend.on(ordinal)
    request = find(generation, backend, options, tuple(forms), reads_c, alpha)
    if found[3]:
        _check_overlaps(request, kinds, addresses, forms)
    with_streams = tuple(dict.fromkeys(kind for kind in kinds if kind and kind.has_streams))
    is_reachable = memories == {request.backend.name}
    return Examined(request, tuple(kinds), tuple(addresses), is_reachable, with_streams)


_examine_again = lru_cache(maxsize=64)(_examine_descriptions)


def _check_overlaps(request: Request, kinds: Any, addresses: list[int], forms: Any) -> None:
    spans: Any = request.spans
    low, high = addresses[3] + spans[3][0], addresses[3] + spans[3][1]
    for i in range(3 if spans[2] else 2):
        near = addresses[i] + spans[i][0] < high and low < addresses[i] + spans[i][1]
        if near and kinds[i].memory == kinds[3].memory:
            other, out = (_placed(addresses[each], forms[each]) for each in (i, 3))
            is_c_itself = i == 2 and other == out
            if not is_c_itself and np.shares_memory(numpy_view(other), numpy_view(out)):
                raise ValueError(
                    f"out overlaps {NAMES[i]}, which the kernel would overwrite while reading it"
                    + (" (out may be c itself, but no other view of it)" if i == 2 else "")
                )


def _placed(address: int, form: Form) -> Form:
    return address, *form[1:]


def _check_numbers(**scales: Any) -> None:
    for name, value in scales.items():
        if not isinstance(value, numbers.Real | bfloat16):
            raise TypeError(f"{name} must be a real number, not {value!r}")
