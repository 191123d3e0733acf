"""PyCUDA's `In`, `Out` and `InOut`: host arrays that a launch copies to the device and back."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .arrays import copy_order, to_backend, write_back
from .backend import Backend
from .recording import note_copy


class HostArgument:
    is_read = is_written = False

    def __init__(self, array: np.ndarray) -> None:
        name = f"gl.{type(self).__name__}"
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{name} takes a numpy array, not a {type(array).__name__}. "
                "A device array is passed as it is."
            )
        if self.is_written and not array.flags.writeable:
            raise ValueError(f"{name} needs an array that can be written, and this is read-only")
        self.array = array

    def copy_to(self, backend: Backend) -> Any:
        array = self.array
        if self.is_read:
            return to_backend(array, backend)
        dtype = array.dtype.newbyteorder("=")
        copy = backend.empty(array.shape, dtype, copy_order(array.shape, array.strides))
        if backend.name == "sim":
            note_copy(array, copy.block)
        return copy

    def copy_back(self, copy: Any) -> None:
        if self.is_written:
            write_back(self.array, copy)


class In(HostArgument):
    """A numpy array that is copied to the device before the launch."""

    is_read = True


class Out(HostArgument):
    """A numpy array that receives what the kernel wrote. It starts as `gl.empty` would."""

    is_written = True


class InOut(In, Out):
    """A numpy array that is copied to the device before the launch, and back after it."""


def as_host_argument(value: Any) -> HostArgument | None:
    """One of ours, or ours in the place of PyCUDA's own."""
    if isinstance(value, HostArgument):
        return value
    ours = counterpart(type(value))
    return ours(value.array) if ours else None


def host_arguments(args: Sequence[Any]) -> dict[int, HostArgument]:
    """Those among a launch's arguments, by position. One that is given twice stays one."""
    distinct = {id(arg): host for arg in args if (host := as_host_argument(arg))}
    hosts = {i: distinct[id(arg)] for i, arg in enumerate(args) if id(arg) in distinct}
    written = [(i, host) for i, host in hosts.items() if host.is_written]
    for (i, one), (j, other) in combinations(written, 2):
        if one is not other and np.shares_memory(one.array, other.array):
            raise ValueError(
                f"arguments {i + 1} and {j + 1} are copied back to the same memory, so one would "
                "overwrite the other. Pass one gl.InOut twice, or slices of gl.to_gpu(array)."
            )
    return hosts


def counterpart(kind: type) -> type[HostArgument] | None:
    """Our class for one of PyCUDA's, which is known by name since it may not be installed."""
    classes = {"In": In, "Out": Out, "InOut": InOut}
    return classes.get(kind.__name__) if kind.__module__ == "pycuda.driver" else None
