"""The adaptors for PyCUDA and CuPy, and what CuPy has in common with PyTorch."""

import math
import sys
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..backend import Scratch, Stream
from ..backend_selection import memory_of
from .base import ALIGNMENT, Description, Glance, Kind, Shape, in_elements

_BYTE = np.dtype(np.uint8)
# CuPy has no fp8 types. From version 14 it can hold their bytes in a field with the type's name.
_FP8 = {
    np.dtype([("e4m3", _BYTE)]): np.dtype(ml_dtypes.float8_e4m3fn),
    np.dtype([("e5m2", _BYTE)]): np.dtype(ml_dtypes.float8_e5m2),
}
_FP8_CARRIERS = {dtype: carrier for carrier, dtype in _FP8.items()}


class PyCuda(Kind):
    name, memory = "PyCUDA", "gpu"

    def __init__(self, ordinal: int) -> None:
        from gemmlab.gpu import memory

        self.ordinal, self._memory = ordinal, memory

    @classmethod
    def finder(cls) -> Callable[[Any], Kind]:
        memory_of("gpu")  # raises, with the remedy, if the GPU cannot be used
        from gemmlab.gpu import context, memory

        on = cache(cls)
        default = on(context.default_gpu().ordinal)
        if context.gpu_count() == 1:
            return lambda array: default

        def find(array: Any) -> Kind:
            owner = memory.allocation_of(array)
            if isinstance(owner, memory.Allocation):
                return on(owner.gpu.ordinal)
            ordinal = memory.ordinal_at(int(array.gpudata or 0))
            return default if ordinal is None else on(ordinal)

        return find

    @classmethod
    def glancer(cls, find: Callable[[Any], Kind]) -> Callable[[Any], Glance]:
        from gemmlab.gpu import context, memory

        def glance(array: Any) -> Glance:
            data = array.gpudata
            owner = data if array.base is None else memory.allocation_of(array)
            address, is_freed = int(data or 0), getattr(owner, "is_freed", False)
            misalignment = address % ALIGNMENT
            return address, (cls, misalignment, array.shape, array.strides, array.dtype, is_freed)

        return glance if context.gpu_count() == 1 else super().glancer(find)

    def describe(self, array: Any) -> Description:
        data = array.gpudata
        owner = data if array.base is None else self._memory.allocation_of(array)
        if getattr(owner, "is_freed", False):
            raise ValueError("this array's memory has been freed, by gpudata.free()")
        return int(data or 0), array.shape, in_elements(array.strides, array.itemsize), array.dtype

    def address(self, array: Any) -> int:
        return int(array.gpudata or 0)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        return self.backend.result(shape, np.dtype(dtype), stream)

    def may_recycle_early(self, array: Any, stream: Stream) -> bool:
        # Only a pooled result is freed without waiting, and then behind the default stream.
        is_pooled = type(self._memory.allocation_of(array)) is self._memory.PooledAllocation
        return is_pooled and stream is not None and not self.backend.default_waits_for(stream)


class _Bytes(NamedTuple):
    address: int
    owner: Any


class Caching(Kind):
    """A library that keeps freed memory, and reuses it in the order of one stream."""

    memory, has_streams = "gpu", True

    def allocate(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream) -> Any:
        """An array for `stream`, or None if the library finds no room."""
        raise NotImplementedError

    def empty(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream = None) -> Any:
        if (array := self.allocate(like, shape, dtype, stream)) is None:
            self.backend.reclaim()
            if (array := self.allocate(like, shape, dtype, stream)) is None:
                nbytes = math.prod(shape) * np.dtype(dtype).itemsize
                raise MemoryError(f"the GPU has no room for {nbytes:,} more bytes")
        return array

    def scratch(self, like: Any, nbytes: int, stream: Stream) -> Scratch:
        array = self.empty(like, (nbytes,), _BYTE, stream)
        return _Bytes(self.address(array), array)

    def may_recycle_early(self, array: Any, stream: Stream) -> bool:
        return stream != self.current_stream()


class CuPy(Caching):
    name = "CuPy"

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.cupy = ordinal, sys.modules["cupy"]

    @classmethod
    def finder(cls) -> Callable[[Any], Kind]:
        on = cache(cls)
        return lambda array: on(array.device.id)

    @classmethod
    def glancer(cls, find: Callable[[Any], Kind]) -> Callable[[Any], Glance]:
        def glance(array: Any) -> Glance:
            address, ordinal = (data := array.data).ptr, data.device_id
            misalignment = address % ALIGNMENT
            return address, (cls, misalignment, array.shape, array.strides, array.dtype, ordinal)

        return glance

    def address(self, array: Any) -> int:
        return array.data.ptr

    def describe(self, array: Any) -> Description:
        strides = in_elements(array.strides, array.itemsize)
        dtype = array.dtype
        return (
            array.data.ptr,
            array.shape,
            strides,
            _FP8.get(dtype, dtype) if dtype.names else dtype,
        )

    def allocate(self, like: Any, shape: Shape, dtype: np.dtype, stream: Stream) -> Any:
        dtype = _FP8_CARRIERS.get(dtype, dtype)
        try:
            cuda = self.cupy.cuda
            if cuda.runtime.getDevice() == self.ordinal and stream == self.current_stream():
                return self.cupy.ndarray(shape, dtype)
            with cuda.Device(self.ordinal), self._wrap(getattr(stream, "handle", stream)):
                return self.cupy.ndarray(shape, dtype)
        except MemoryError:
            return None

    def current_stream(self) -> Stream:
        return self.cupy.cuda.get_current_stream(self.ordinal).ptr or None

    def _wrap(self, handle: int | None) -> Any:
        cuda = self.cupy.cuda
        if not handle:
            return cuda.Stream.null
        if not hasattr(cuda.Stream, "from_external"):  # before CuPy 14
            return cuda.ExternalStream(handle)
        return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
