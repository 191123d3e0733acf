"""A module's `__device__` and `__constant__` variables, and PyCUDA's ways to reach memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .backend import Backend
from .compiler import Build
from .kinds import is_array, kind_of, span
from .recording import is_dry_run


class DevicePointer(int):
    """The address of a variable. PyCUDA takes it as any address; we also know where it leads."""

    backend: Backend
    nbytes: int


class Variables:
    """The one set of variables that all kernels of a file see.

    Each instance of a template is compiled apart, with a copy of them. So is a GPU's kernel that
    `gl.profile` simulates. Around such a launch, the values are copied there and back.
    """

    def __init__(self, build: Build, backend: Backend) -> None:
        self._build, self._backend = build, backend
        self._handed_out: set[str] = set()

    def pointer(self, name: str) -> DevicePointer:
        known = self._build.variables
        found = [name] if name in known else [key for key in known if key.endswith(f"::{name}")]
        if len(found) != 1:
            raise ValueError(
                f"{self._build.path.name} has {'several' if found else 'no'} __device__ or "
                f"__constant__ {name!r}; it has {', '.join(found or known) or 'none'}"
            )
        self._handed_out.add(found[0])
        pointer = DevicePointer(self._backend.variable(self._build, known[found[0]].symbol))
        pointer.backend, pointer.nbytes = self._backend, known[found[0]].nbytes
        return pointer

    def must_be_lent(self, build: Build, backend: Backend) -> bool:
        is_home = build is self._build and _place(backend) == _place(self._backend)
        return not is_home and any(each.is_used for each in build.variables.values())

    @contextmanager
    def lent(self, build: Build, backend: Backend) -> Iterator[None]:
        home, theirs, changeable = self._backend, build.variables, []
        is_other_gpu = build is self._build and backend.name == home.name  # each GPU has its own
        for name, ours in self._build.variables.items():
            other = theirs.get(name)
            may_differ = name in self._handed_out or not (ours.is_constant or is_other_gpu)
            if other and other.is_used and ours.is_portable and may_differ and not is_dry_run():
                here = home.variable(self._build, ours.symbol)
                there = backend.variable(build, other.symbol)
                backend.write(there, home.read(here, ours.nbytes))
                changeable += [] if ours.is_constant else [(here, there, ours.nbytes)]
        yield
        for here, there, nbytes in changeable:
            home.write(here, backend.read(there, nbytes))


def memcpy_htod(destination: Any, source: Any) -> None:
    """Copy a host array's bytes to the start of a variable from `get_global`, or of an array."""
    data = _bytes_of(source)
    backend, address = _target(destination, data.size)
    if data.size:
        backend.write(address, data)


def memcpy_dtoh(destination: Any, source: Any) -> None:
    """Fill a host array with the first bytes of a variable from `get_global`, or of an array."""
    if not (isinstance(destination, np.ndarray) and destination.flags.forc):
        raise TypeError("memcpy_dtoh fills a numpy array without gaps, which comes first")
    data = _bytes_of(destination)
    backend, address = _target(source, data.size)
    if data.size:
        data[:] = backend.read(address, data.size)


def _place(backend: Backend) -> object:
    """Simulated GPUs share their memory."""
    return backend if backend.name == "gpu" else "sim"


def _bytes_of(host: Any) -> np.ndarray:
    if isinstance(host, np.ndarray | np.generic):
        return np.asarray(host).ravel("A").view(np.uint8)
    if isinstance(host, bytes | bytearray):
        return np.frombuffer(host, np.uint8)
    raise TypeError(f"expected a numpy array or scalar on the host, not a {type(host).__name__}")


def _target(device: Any, nbytes: int) -> tuple[Backend, int]:
    if isinstance(device, DevicePointer):
        backend, address, room = device.backend, int(device), device.nbytes
    elif is_array(device) and (kind := kind_of(device)).memory != "host":
        _, shape, _, dtype = description = kind.describe(device)
        backend, (address, end) = kind.backend, span(description)
        if (room := end - address) != math.prod(shape) * dtype.itemsize:
            raise ValueError("this device array has gaps, so it cannot be copied as bytes")
    else:
        raise TypeError(
            "expected a device array, or the pointer that comes first in what get_global returns, "
            f"not a {type(device).__name__}"
        )
    if nbytes > room:
        raise ValueError(f"the host array has {nbytes} bytes, but there are {room} on the device")
    return backend, address
