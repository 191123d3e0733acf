"""Loading a compiled kernel and launching it."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from .context import Gpu, check, handle_of, synchronize

Dim3 = tuple[int, int, int]

_ALIGNMENT = 16  # of the start of a kernel's parameters


class Module:
    """A cubin or PTX. It is loaded when it is first needed, by whoever is to launch its kernels.

    That is PyCUDA, unless the launch is a programmatic dependent launch or on another library's
    stream. PyCUDA can do neither, and hides its handles, so those go straight to the driver. So do
    kernels that use variables, of which there must be one copy whatever the stream.
    """

    def __init__(self, gpu: Gpu, image: bytes, uses_variables: bool = False) -> None:
        self.gpu, self.image, self.uses_variables = gpu, image, uses_variables
        self.lock = threading.RLock()
        self._in_driver: Any = None
        self._in_pycuda: Any = None

    def in_driver(self) -> Any:
        with self.lock, self.gpu.current():
            if self._in_driver is None:
                self._in_driver = check(driver.cuModuleLoadData(self.image))
            return self._in_driver

    def in_pycuda(self) -> Any:
        """The caller holds the lock, and has pushed the context."""
        if self._in_pycuda is None:
            self._in_pycuda = cuda.module_from_buffer(self.image)
        return self._in_pycuda

    def variable(self, symbol: str) -> int:
        with self.gpu.current():
            result = driver.cuModuleGetGlobal(self.in_driver(), symbol.encode())
        check(result)
        return int(result[1])


class Function:
    """A kernel of a module. `parameters` has each one's size and alignment."""

    def __init__(
        self,
        module: Module,
        symbol: str,
        parameters: Sequence[tuple[int, int]],
        label: str,
        is_dependent: bool = False,
    ) -> None:
        self.module, self.symbol, self.parameters, self.label = module, symbol, parameters, label
        self.is_dependent = is_dependent  # it may start while the kernel before it finishes
        self.pointers = ctypes.c_char_p * len(parameters)
        self._shared_allowed = {"driver": 0, "pycuda": 0}

    def launcher(
        self, grid: Dim3, block: Dim3, shared: int
    ) -> Callable[[Sequence[bytes], Any], None]:
        needs_driver = self.is_dependent or self.module.uses_variables
        configuration = lru_cache(maxsize=16)(partial(self._configure, grid, block, shared))
        latest: tuple[Any, Any, int] = None, None, 0  # a loop passes the same list again
        handle: Any = None
        pycuda: Any = None
        gpu = self.module.gpu

        def launch(params: Sequence[bytes], stream: Any, is_current: bool = False) -> None:
            nonlocal latest, handle, pycuda
            if not (is_current or int(driver.cuCtxGetCurrent()[1] or 0) == gpu.handle):
                with gpu.current():  # as `in_context` does, without its cost at every launch
                    return launch(params, stream, True)
            if needs_driver or type(stream) is int:
                if handle is None:
                    handle = self._for_driver(shared)
                known, pointers, address = latest
                if known is not params:
                    pointers = self.pointers(*params)
                    address = ctypes.addressof(pointers)
                    latest = params, pointers, address
                how = configuration(0 if stream is None else handle_of(stream))
                if (result := driver.cuLaunchKernelEx(how, handle, address, 0))[0]:
                    check(result)
            else:
                try:
                    if pycuda is None:
                        pycuda = self._for_pycuda(shared)
                    through_pycuda, pack = pycuda
                    through_pycuda(grid, block, pack(*params), shared, stream)
                except cuda.Error as error:
                    synchronize(gpu)  # raises KernelError if an earlier kernel is to blame
                    raise RuntimeError(
                        f"{self.label} could not be launched: {error}. If you imported "
                        "pycuda.autoinit, import pycuda.autoprimaryctx instead."
                    ) from None
            gpu.last_kernel = self.label

        return launch

    def _for_driver(self, shared: int) -> Any:
        with self.module.lock, _allowed_in_capture():
            handle = self._handle()
            if self._must_ask("driver", shared):
                key = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                check(driver.cuFuncSetAttribute(handle, key, shared))
        return handle

    def _for_pycuda(self, shared: int) -> tuple[Callable[..., None], Callable[..., bytes]]:
        """How to launch, and how to pack the parameters for that."""
        with self.module.lock, self.module.gpu.pushed(), _allowed_in_capture():
            function = self.module.in_pycuda().get_function(self.symbol)
            if self._must_ask("pycuda", shared):
                function.set_attribute(
                    cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared
                )
            return function._launch_kernel, self._layout().pack

    def _must_ask(self, copy: str, shared: int) -> bool:
        """A kernel has to ask for more than 48 kB of shared memory, its static part included."""
        allowed = self._shared_allowed[copy]
        self._shared_allowed[copy] = max(allowed, shared)
        return shared > allowed

    def _handle(self) -> Any:
        return check(driver.cuModuleGetFunction(self.module.in_driver(), self.symbol.encode()))

    def _layout(self) -> struct.Struct:
        """Where each parameter goes. For a tensor map only the driver knows: it may not be at 0."""
        is_plain = all(alignment <= _ALIGNMENT for _, alignment in self.parameters)
        fields, end = [], 0
        for index, (size, alignment) in enumerate(self.parameters):
            offset = end + -end % alignment
            if not is_plain:
                result = driver.cuFuncGetParamInfo(self._handle(), index)
                check(result)
                offset = result[1]
            fields.append(f"{offset - end}x{size}s")
            end = offset + size
        return struct.Struct("".join(fields))

    def _configure(self, grid: Dim3, block: Dim3, shared: int, stream: int) -> Any:
        how = driver.CUlaunchConfig()
        how.gridDimX, how.gridDimY, how.gridDimZ = grid
        how.blockDimX, how.blockDimY, how.blockDimZ = block
        how.sharedMemBytes, how.hStream = shared, stream
        if self.is_dependent:
            overlap, names = driver.CUlaunchAttribute(), driver.CUlaunchAttributeID
            overlap.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            overlap.value.programmaticStreamSerializationAllowed = 1
            how.attrs, how.numAttrs = [overlap], 1
        return how


@contextmanager
def _allowed_in_capture() -> Iterator[None]:
    """A kernel's first launch may be recorded in a CUDA graph, which forbids allocating memory."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = check(driver.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(before)
