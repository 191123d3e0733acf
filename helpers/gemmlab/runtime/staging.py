"""Arguments that need copies around a launch: host arrays, the other back end's, tensor maps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from .arguments import pack_all
from .arrays import mirrored, to_backend
from .backend import Backend
from .host_arguments import HostArgument, counterpart, host_arguments
from .signature import Signature
from .tensor_maps import TensorMap


def needs_staging(signature: Signature, args: Sequence[Any]) -> bool:
    types = set(map(type, args))
    if TensorMap in types and _maps_by_pointer(signature, args):
        return True
    return any(map(_is_host_argument, types))


@contextmanager
def staged(
    signature: Signature, args: Sequence[Any], foreign: list[int], backend: Backend
) -> Iterator[list[bytes]]:
    """Yield the parameters for a launch on `backend`, wait for it, and copy its results back.

    `foreign` lists the arguments whose arrays the other back end holds.
    """
    hosts = host_arguments(args)
    copies = {host: host.copy_to(backend) for host in dict.fromkeys(hosts.values())}
    arrays = [args[i].array if type(args[i]) is TensorMap else args[i] for i in foreign]
    with mirrored(arrays, backend) if arrays else nullcontext(()) as mirrors:
        addresses = dict(zip(foreign, mirrors, strict=True))
        given = [copies[hosts[i]] if i in hosts else arg for i, arg in enumerate(args)]
        for i in foreign:
            if type(args[i]) is TensorMap:
                given[i] = args[i].moved(backend, addresses.pop(i))
        for i in _maps_by_pointer(signature, args):
            given[i] = to_backend(np.frombuffer(bytes(given[i]), np.uint8), backend)
        params = pack_all(signature, given)
        for i, address in addresses.items():
            params[i] = address.to_bytes(8, "little") + params[i][8:]  # an accessor has more
        yield params
        backend.synchronize()
    for host, copy in copies.items():
        host.copy_back(copy)


@cache
def _is_host_argument(kind: type) -> bool:
    return issubclass(kind, HostArgument) or counterpart(kind) is not None


def _maps_by_pointer(signature: Signature, args: Sequence[Any]) -> list[int]:
    """Where a tensor map is given for a pointer, unless that is plainly a pointer to numbers."""
    return [
        i
        for i, (parameter, arg) in enumerate(zip(signature.parameters, args, strict=False))
        if type(arg) is TensorMap
        and parameter.form in ("pointer", "word", "bits")
        and parameter.size == 8
        and (parameter.dtype is None or parameter.dtype.itemsize == 1)
    ]
