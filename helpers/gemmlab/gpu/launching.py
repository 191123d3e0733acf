"""Loading a compiled kernel and launching it."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from .context import Gpu, check, handle_of, in_context, synchronize

Dim3 = tuple[int, int, int]


class Function:
    """A kernel, loaded twice. PyCUDA launches it, unless it is to run on another library's stream
    or to start while the kernel before it finishes. PyCUDA can do neither, and hides its handle.
    """

    def __init__(
        self,
        gpu: Gpu,
        image: bytes,
        symbol: str,
        parameter_count: int,
        label: str,
        starts_early: bool,
    ) -> None:
        self.gpu, self.label, self.starts_early = gpu, label, starts_early
        with gpu.pushed():
            module = check(driver.cuModuleLoadData(image))
            self.handle = check(driver.cuModuleGetFunction(module, symbol.encode()))
            self.layout = _parameter_layout(self.handle, parameter_count)
            self.module = cuda.module_from_buffer(image)
            self.function = self.module.get_function(symbol)
        self.pointers = ctypes.c_char_p * parameter_count
        self.shared_allowed = 0
        self.lock = threading.Lock()

    def launcher(
        self, grid: Dim3, block: Dim3, shared: int
    ) -> Callable[[Sequence[bytes], Any], None]:
        self._allow_shared(shared)
        through_pycuda, pack = self.function._launch_kernel, self.layout.pack
        configuration = lru_cache(maxsize=16)(partial(self._configure, grid, block, shared))
        latest: tuple[Any, Any, int] = None, None, 0  # a loop passes the same list again

        @in_context
        def launch(gpu: Gpu, params: Sequence[bytes], stream: Any) -> None:
            nonlocal latest
            if self.starts_early or type(stream) is int:
                known, pointers, address = latest
                if known is not params:
                    pointers = self.pointers(*params)
                    address = ctypes.addressof(pointers)
                    latest = params, pointers, address
                how = configuration(handle_of(stream))
                check(driver.cuLaunchKernelEx(how, self.handle, address, 0))
            else:
                try:
                    through_pycuda(grid, block, pack(*params), shared, stream)
                except cuda.Error as error:
                    synchronize(gpu)  # raises KernelError if an earlier kernel is to blame
                    raise RuntimeError(
                        f"{self.label} could not be launched: {error}. If you imported "
                        "pycuda.autoinit, import pycuda.autoprimaryctx instead."
                    ) from None
            gpu.last_kernel = self.label

        return partial(launch, self.gpu)

    def _configure(self, grid: Dim3, block: Dim3, shared: int, stream: int) -> Any:
        how = driver.CUlaunchConfig()
        how.gridDimX, how.gridDimY, how.gridDimZ = grid
        how.blockDimX, how.blockDimY, how.blockDimZ = block
        how.sharedMemBytes, how.hStream = shared, stream
        if self.starts_early:
            early, names = driver.CUlaunchAttribute(), driver.CUlaunchAttributeID
            early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            how.attrs, how.numAttrs = [early], 1
        return how

    def _allow_shared(self, nbytes: int) -> None:
        """A kernel has to ask for more than 48 kB of shared memory, its static part included."""
        with self.lock, self.gpu.current():
            if nbytes > self.shared_allowed:
                key = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                check(driver.cuFuncSetAttribute(self.handle, key, nbytes))
                self.function.set_attribute(
                    cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, nbytes
                )
                self.shared_allowed = nbytes


def _parameter_layout(function: Any, count: int) -> struct.Struct:
    """Where each parameter goes. Only the driver knows: an aligned struct may not start at 0."""
    fields, end = [], 0
    for index in range(count):
        result = driver.cuFuncGetParamInfo(function, index)
        check(result)
        _, offset, size = result
        fields.append(f"{offset - end}x{size}s")
        end = offset + size
    return struct.Struct("".join(fields))
