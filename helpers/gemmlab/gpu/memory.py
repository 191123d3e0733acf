"""GPU memory: arrays, scratch space and copies."""

import gc
import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver
from pycuda.gpuarray import GPUArray

from .context import activate, attribute, check, handle_of, synchronize

_OUT_OF_MEMORY = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY

# For each stream that is being captured by `timing.Graph`, the memory that the graph will own.
captures: dict[int, list["Allocation"]] = {}


class Allocation(int):
    """An address that owns its memory. Unlike PyCUDA's own, any thread may drop it."""

    nbytes: int

    @property
    def address(self) -> int:
        return int(self)

    gpudata = address  # what a bare PyCUDA kernel looks for in an argument

    def __reduce__(self) -> Any:
        raise TypeError("GPU memory cannot be pickled or deep-copied: use .get() or .copy()")

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():
            activate()
            self.free()  # its status is ignored: after a fault, every free fails

    def free(self) -> None:
        driver.cuMemFree(self.address)


class PooledAllocation(Allocation):
    """Goes back to the pool once the work queued on its stream so far is done."""

    stream: Any

    def free(self) -> None:
        driver.cuMemFreeAsync(self.address, handle_of(self.stream))


class CapturedAllocation(Allocation):
    """A loan from a graph's memory, which later launches in the same graph may reuse."""

    owner: Allocation
    spare: list[Allocation]

    def free(self) -> None:
        self.spare.append(self.owner)


def allocate(nbytes: int) -> Allocation:
    activate()
    allocation = Allocation(_allocate(driver.cuMemAlloc, nbytes))
    allocation.nbytes = nbytes
    return allocation


def scratch(nbytes: int, stream: Any) -> Allocation:
    """Memory for work on `stream`, without waiting for the GPU."""
    activate()
    handle = handle_of(stream)
    if handle in captures:
        return _borrow(captures[handle], nbytes)
    if (pool := _pool()) is None:
        return allocate(nbytes)
    allocation = PooledAllocation(_allocate(driver.cuMemAllocFromPoolAsync, nbytes, pool, handle))
    allocation.stream = stream
    return allocation


def pooled_array(shape: tuple[int, ...], dtype: np.dtype, stream: Any) -> GPUArray:
    nbytes = math.prod(shape) * dtype.itemsize
    # The array may outlive a bare handle's stream, which then could not take the memory back.
    outlives = type(stream) is int and stream not in captures
    return GPUArray(shape, dtype, gpudata=allocate(nbytes) if outlives else scratch(nbytes, stream))


def poisoned_array(shape: tuple[int, ...], dtype: np.dtype, order: str) -> GPUArray:
    nbytes = math.prod(shape) * dtype.itemsize
    allocation = allocate(nbytes)
    check(driver.cuMemsetD8(allocation.address, 0xFF, nbytes))
    check(driver.cuStreamSynchronize(0))  # PyTorch's streams do not wait for the default one
    return GPUArray(shape, dtype, gpudata=allocation, order=order)


def temporary_array(shape: tuple[int, ...], dtype: np.dtype, order: str) -> GPUArray:
    allocation = scratch(math.prod(shape) * dtype.itemsize, None)
    check(driver.cuStreamSynchronize(0))  # so that any stream may use it
    return GPUArray(shape, dtype, gpudata=allocation, order=order)


def zero(address: int, nbytes: int, stream: Any) -> None:
    activate()
    check(driver.cuMemsetD8Async(address, 0, nbytes, handle_of(stream)))


def read(address: int, nbytes: int) -> np.ndarray:
    synchronize()
    data = np.empty(nbytes, np.uint8)
    check(driver.cuMemcpyDtoH(data.ctypes.data, address, nbytes))
    return data


def write(address: int, data: np.ndarray) -> None:
    activate()
    check(driver.cuMemcpyHtoD(address, data.ctypes.data, data.nbytes))
    check(driver.cuStreamSynchronize(0))  # the copy returns once the data is staged


def free_bytes() -> int:
    """Free memory on the GPU, after the pool has returned what it does not use."""
    _empty_pool()
    return driver.cuMemGetInfo()[1]


def _allocate(call: Callable[..., Any], nbytes: int, *where: Any) -> int:
    # A pool that is asked for too much takes all that there is before it gives up.
    if nbytes <= activate().total_bytes:
        for _attempt in range(2):
            result = call(nbytes or 1, *where)
            if result[0] != _OUT_OF_MEMORY:
                return int(check(result))
            gc.collect()
            _empty_pool()
    raise MemoryError(f"the GPU has no room for {nbytes:,} more bytes; {free_bytes():,} are free")


def _borrow(spare: list[Allocation], nbytes: int) -> Allocation:
    # Allocating inside the graph would work too, but every replay would pay for it.
    fitting = [each for each in spare if each.nbytes == nbytes]
    owner = spare.pop(spare.index(fitting[0])) if fitting else allocate(nbytes)
    loan = CapturedAllocation(owner)
    loan.owner, loan.spare = owner, spare
    return loan


@cache
def _pool() -> Any:
    """A pool of our own, which keeps up to a sixteenth of the GPU's memory between calls."""
    if not attribute("MEMORY_POOLS_SUPPORTED"):
        return None
    gpu = activate()
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = gpu.ordinal
    pool = check(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    kept = driver.cuuint64_t(gpu.total_bytes // 16)
    check(driver.cuMemPoolSetAttribute(pool, threshold, kept))
    return pool


def _empty_pool() -> None:
    synchronize()
    if (pool := _pool()) is not None:
        check(driver.cuMemPoolTrimTo(pool, 0))
