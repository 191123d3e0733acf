"""What an adaptor does, and those for numpy's and the simulator's arrays."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..backend import Scratch, Stream
from ..backend_selection import memory_of
from ..sim_array import SimArray

Shape = tuple[int, ...]
Description = tuple[int, Shape, Shape, np.dtype]
# An array's address, and a key that two arrays share only if a kernel may treat them alike.
Glance = tuple[int, tuple[Any, ...]]

ALIGNMENT = 16  # bytes. No plan depends on more of an address than its remainder


class Kind:
    """A library's arrays in one place: on the host, in the simulator or on one GPU."""

    name: str
    memory: str  # "host", "sim" or "gpu"
    ordinal: int | None = None  # of the GPU
    has_streams = False  # whether the library keeps a current stream

    @classmethod
    def finder(cls) -> Callable[[Any], "Kind"]:
        """A function from one of the library's arrays to the adaptor for where it is."""
        only = cls()
        return lambda array: only

    @classmethod
    def glancer(cls, find: Callable[[Any], "Kind"]) -> Callable[[Any], Glance]:
        """A function that runs for each array at every call, so most adaptors have their own."""

        def glance(array: Any) -> Glance:
            address, *layout = (kind := find(array)).describe(array)
            return address, (kind, address % ALIGNMENT, *layout)

        return glance

    @cached_property
    def backend(self) -> Any:
        """The back end that reaches this memory. For a GPU that cannot be used, the remedy."""
        return memory_of(self.memory).on(self.ordinal or 0)

    def describe(self, array: Any) -> Description:
        """The first element's address, the shape, the strides in elements, and the type."""
        raise NotImplementedError

    def address(self, array: Any) -> int:
        return self.describe(array)[0]

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        """A row-major array from the library's own allocator, to be written on `stream`."""
        raise NotImplementedError

    def scratch(self, like: Any, nbytes: int, stream: Stream) -> Scratch:
        """Memory for work on `stream`, from the allocator that holds the GPU's spare memory."""
        return self.backend.scratch(nbytes, stream)

    def current_stream(self) -> Stream:
        return None

    def may_recycle_early(self, array: Any, stream: Stream) -> bool:
        """Whether dropping the array could hand its memory on while `stream` still uses it."""
        return False

    def values(self, array: Any) -> np.ndarray:
        """A numpy view of the array itself, if it is not in GPU memory."""
        raise NotImplementedError


class Numpy(Kind):
    name, memory = "numpy", "host"

    @classmethod
    def glancer(cls, find: Callable[[Any], Kind]) -> Callable[[Any], Glance]:
        # Its alignment does not matter, since only a copy reaches a kernel.
        return lambda array: (array.ctypes.data, (cls, array.shape, array.strides, array.dtype))

    def describe(self, array: np.ndarray) -> Description:
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        strides = tuple(stride // (dtype.itemsize or 1) for stride in array.strides)
        return array.ctypes.data, array.shape, strides, dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return np.empty(shape, dtype)

    def values(self, array: np.ndarray) -> np.ndarray:
        if np.ma.is_masked(array):
            raise TypeError("a kernel would ignore this array's mask: call .filled() on it first")
        return np.asarray(array)


class Simulated(Kind):
    name, memory = "simulator", "sim"

    def describe(self, array: SimArray) -> Description:
        return array.ptr, array.shape, in_elements(array.strides, array.itemsize), array.dtype

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return self.backend.empty(shape, np.dtype(dtype), "C")

    def values(self, array: SimArray) -> np.ndarray:
        return array.values


def span(description: Description) -> tuple[int, int]:
    """The lowest address that an array touches, and the one past its highest."""
    address, shape, strides, dtype = description
    low, high = _span_from_zero(shape, strides, dtype.itemsize)
    return address + low, address + high


@lru_cache(maxsize=256)
def _span_from_zero(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    reaches = [(n - 1) * stride * itemsize for n, stride in zip(shape, strides, strict=True)]
    low = sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + itemsize


def numpy_view(description: Description, owner: Any = None, writable: bool = False) -> np.ndarray:
    """A numpy array over that memory. Making one reads nothing, so any address will do."""
    address, shape, strides, dtype = description
    interface = {
        "data": (address or 1, not writable),  # an empty array may have no address
        "shape": shape,
        "strides": tuple(stride * dtype.itemsize for stride in strides),
        "typestr": f"V{dtype.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


@lru_cache(maxsize=256)
def in_elements(strides: Shape, itemsize: int) -> Shape:
    if any(stride % itemsize for stride in strides):
        raise ValueError(f"strides of {strides} bytes are not whole {itemsize}-byte elements")
    return tuple(stride // itemsize for stride in strides)
