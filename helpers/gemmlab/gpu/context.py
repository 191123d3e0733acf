"""Each GPU's context, shared with PyTorch and CuPy, and the meaning of the driver's errors."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import pycuda.driver as cuda
from cuda.bindings import driver

from gemmlab.errors import KernelError

from .fork import FORKED

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# After one of these, every call in the process fails.
_FAULTS = {
    700: "an illegal memory access",
    702: "a time-out",
    710: "a failed assertion",
    714: "a stack overflow",
    715: "an illegal instruction",
    716: "a misaligned address",
    717: "an address in the wrong memory space",
    718: "a jump to an invalid address",
    719: "a trap or another exception",
}
_NO_CONTEXT = -1  # equal to no handle, and to no lack of one


class Gpu:
    """One GPU, and the context in which gemmlab uses it."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.device = cuda.Device(ordinal)
        self.total_bytes = self.device.total_memory()
        self.last_kernel = ""
        # The reader's own PyCUDA code may have made a context already.
        own = _in_main_thread() and _current_ordinal() == ordinal
        self.context: Any = cuda.Context.get_current() if own else None
        if self.context is None or self.context.handle != _current_handle():
            self.context = self.device.retain_primary_context()
            # Detaching takes the context off PyCUDA's stack, which must be empty at exit. The
            # second reference keeps it alive for libraries that clean up later.
            check(driver.cuDevicePrimaryCtxRetain(ordinal))
            atexit.register(self._detach)
        self.handle = self.context.handle
        os.register_at_fork(after_in_child=lambda: setattr(self, "handle", _NO_CONTEXT))

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that opened the GPU."""
        return self.handle == _NO_CONTEXT

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current for a while, and then give the caller theirs back."""
        if self.is_inherited:
            raise RuntimeError(FORKED)
        theirs = _current_handle()
        if not theirs and self.ordinal == 0:
            # To CUDA's libraries no context means GPU 0, so ours may stay. PyCUDA's arrays need it.
            driver.cuCtxSetCurrent(driver.CUcontext(self.handle))
        if _current_handle() == self.handle:
            yield
            return
        # Two contexts on one GPU can share arrays, but neither's streams wait for the other's.
        shares_arrays = _current_ordinal() == self.ordinal
        if shares_arrays:
            driver.cuCtxSynchronize()
        driver.cuCtxPushCurrent(driver.CUcontext(self.handle))
        try:
            yield
        finally:
            if shares_arrays:
                driver.cuCtxSynchronize()
            driver.cuCtxPopCurrent()

    @contextmanager
    def pushed(self) -> Iterator[None]:
        """Put the context on PyCUDA's own stack, as creating its modules and streams requires."""
        with self.current():
            theirs = _current_handle()
            self.context.push()
            try:
                yield
            finally:
                cuda.Context.pop()
                driver.cuCtxSetCurrent(driver.CUcontext(theirs))  # PyCUDA restores only its own

    def attribute(self, name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return check(driver.cuDeviceGetAttribute(key, self.ordinal))

    def _detach(self) -> None:
        if not self.is_inherited:
            self.context.detach()


def in_context(
    function: Callable[Concatenate[Gpu, Arguments], Result],
) -> Callable[Concatenate[Gpu, Arguments], Result]:
    """Run a function with the context of its first argument current. It nearly always is."""
    get_current = driver.cuCtxGetCurrent

    @wraps(function)
    def call(gpu: Gpu, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if int(get_current()[1] or 0) == gpu.handle:
            return function(gpu, *args, **kwargs)
        with gpu.current():
            return function(gpu, *args, **kwargs)

    return call


_lock = threading.RLock()
_gpus: dict[int, Gpu] = {}


def open_gpu(ordinal: int) -> Gpu:
    with _lock:
        if ordinal not in _gpus:
            _gpus[ordinal] = Gpu(ordinal)
        return _gpus[ordinal]


@cache
def default_gpu() -> Gpu:
    """The GPU that PyTorch or the reader had chosen when gemmlab first needed one, or the first."""
    cuda.init()
    gpu = open_gpu(_current_ordinal() or 0)
    # PyCUDA aborts the process if any other thread ends with a context pushed.
    may_push = _in_main_thread() and _current_handle() in (0, gpu.handle)
    if may_push and cuda.Context.get_current() is None:
        gpu.context.push()
    return gpu


@cache
def gpu_count() -> int:
    default_gpu()
    return check(driver.cuDeviceGetCount())


def handle_of(stream: Any) -> int:
    """The driver's handle for None, a PyCUDA stream or a handle."""
    return stream if type(stream) is int else 0 if stream is None else stream.handle


@in_context
def synchronize(gpu: Gpu) -> None:
    check(driver.cuCtxSynchronize())


def check(result: tuple[Any, ...]) -> Any:
    """The value that a cuda.bindings call returned after its status, or the status as an error."""
    status = result[0]
    if not status:
        return result[-1]
    if int(status) in _FAULTS:
        kernel = " or ".join(filter(None, (gpu.last_kernel for gpu in _gpus.values())))
        suspect = f" The last kernel launched was {kernel}." if kernel else ""
        raise KernelError(
            f"The GPU stopped on {_FAULTS[int(status)]}.{suspect} CUDA cannot recover from this: "
            "restart Python (in Jupyter: Kernel > Restart). Then run the kernel on the simulator, "
            'with gl.load(..., backend="sim"), which names the line and the thread.'
        )
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    raise RuntimeError(f"the CUDA driver reports {status.name}")


def _current_handle() -> int:
    return int(driver.cuCtxGetCurrent()[1] or 0)


def _current_ordinal() -> int | None:
    status, device = driver.cuCtxGetDevice()
    return None if status else int(device)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
