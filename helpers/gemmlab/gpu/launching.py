"""Loading a compiled kernel and launching it."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from .context import activate, check, pushed, synchronize

Dim3 = tuple[int, int, int]


class Function:
    """A kernel, loaded twice: PyCUDA neither shows its handle nor takes a foreign stream."""

    def __init__(self, image: bytes, symbol: str, parameter_count: int, label: str) -> None:
        activate()
        self.label = label
        module = check(driver.cuModuleLoadData(image))
        self.handle = check(driver.cuModuleGetFunction(module, symbol.encode()))
        with pushed():
            self.module = cuda.module_from_buffer(image)
            self.function = self.module.get_function(symbol)
        self.layout = _parameter_layout(self.handle, parameter_count)
        self.pointers = ctypes.c_char_p * parameter_count
        self.shared_allowed = 0
        self.lock = threading.Lock()

    def launcher(
        self, grid: Dim3, block: Dim3, shared: int
    ) -> Callable[[Sequence[bytes], Any], None]:
        self._allow_shared(shared)
        through_pycuda, pack = self.function._launch_kernel, self.layout.pack
        geometry = (self.handle, *grid, *block, shared)

        def launch(params: Sequence[bytes], stream: Any) -> None:
            gpu = activate()
            if type(stream) is int:
                pointers = self.pointers(*params)
                check(driver.cuLaunchKernel(*geometry, stream, ctypes.addressof(pointers), 0))
            else:
                try:
                    through_pycuda(grid, block, pack(*params), shared, stream)
                except cuda.Error as error:
                    synchronize()  # raises KernelError if an earlier kernel is to blame
                    raise RuntimeError(
                        f"{self.label} could not be launched: {error}. If you imported "
                        "pycuda.autoinit, import pycuda.autoprimaryctx instead."
                    ) from None
            gpu.last_kernel = self.label

        return launch

    def _allow_shared(self, nbytes: int) -> None:
        """A kernel has to ask for more than 48 kB of shared memory, its static part included."""
        activate()
        with self.lock:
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
