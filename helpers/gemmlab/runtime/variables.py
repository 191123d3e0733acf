"""A module's `__device__` and `__constant__` variables, and PyCUDA's ways to reach memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arrays import copy_order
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
        self._homes: dict[str, tuple[Build, Backend]] = {}
        self.adopt(build, backend)

    def adopt(self, build: Build, backend: Backend) -> None:
        """A variable that is itself a template lives in the first instance that has it."""
        self._homes = dict.fromkeys(build.variables, (build, backend)) | self._homes

    def pointer(self, name: str) -> DevicePointer:
        known = self._homes
        found = [name] if name in known else [key for key in known if key.endswith(f"::{name}")]
        if len(found) != 1:
            raise ValueError(
                f"{self._build.path.name} has {'several' if found else 'no'} __device__ or "
                f"__constant__ {name!r}; it has {', '.join(found or known) or 'none'}"
            )
        self._handed_out.add(found[0])
        owner, home = known[found[0]]
        variable = owner.variables[found[0]]
        pointer = DevicePointer(home.variable(owner, variable.symbol))
        pointer.backend, pointer.nbytes = home, variable.nbytes
        return pointer

    def must_be_lent(self, build: Build, backend: Backend) -> bool:
        is_home = build is self._build and _place(backend) == _place(self._backend)
        return not is_home and any(each.is_used for each in build.variables.values())

    @contextmanager
    def lent(self, build: Build, backend: Backend) -> Iterator[None]:
        changeable = []
        for name, (owner, home) in self._homes.items():
            ours, other = owner.variables[name], build.variables.get(name)
            is_other_gpu = build is owner and backend.name == home.name  # each GPU has its own
            may_differ = name in self._handed_out or not (ours.is_constant or is_other_gpu)
            if other and other.is_used and ours.is_portable and may_differ and not is_dry_run():
                here = home.variable(owner, ours.symbol)
                there = backend.variable(build, other.symbol)
                backend.write(there, home.read(here, ours.nbytes))
                changeable += [] if ours.is_constant else [(home, here, there, ours.nbytes)]
        yield
        for home, here, there, nbytes in changeable:
            home.write(here, backend.read(there, nbytes))


def memcpy_htod(destination: Any, source: Any) -> None:
    """Copy a host array's bytes to the start of a variable from `get_global`, or of an array."""
    data = _bytes_of(source, destination)
    backend, address = _target(destination, data.size)
    if data.size:
        backend.write(address, data)


def memcpy_dtoh(destination: Any, source: Any) -> None:
    """Fill a host array with the first bytes of a variable from `get_global`, or of an array."""
    if not (isinstance(destination, np.ndarray) and destination.flags.forc):
        raise TypeError("memcpy_dtoh fills a numpy array without gaps, which comes first")
    backend, address = _target(source, destination.nbytes)
    if destination.nbytes:
        values = backend.read(address, destination.nbytes).view(destination.dtype.newbyteorder("="))
        destination[...] = values.reshape(destination.shape, order=_order(destination, source))


def _place(backend: Backend) -> object:
    """Simulated GPUs share their memory."""
    return backend if backend.name == "gpu" else "sim"


def _order(host: np.ndarray, device: Any) -> Any:
    """That of a device array of the same shape, so that each element keeps its place."""
    if is_array(device):
        _, shape, strides, _ = kind_of(device).describe(device)
        if tuple(shape) == host.shape:
            return copy_order(shape, strides)
    return copy_order(host.shape, host.strides)


def _bytes_of(host: Any, device: Any) -> np.ndarray:
    if isinstance(host, np.ndarray | np.generic):
        values = np.asarray(host, host.dtype.newbyteorder("="))
        return values.ravel(_order(values, device)).view(np.uint8)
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
