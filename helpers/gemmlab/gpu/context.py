"""The CUDA context, shared with PyTorch and CuPy, and the meaning of the driver's errors."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from gemmlab.errors import KernelError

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


class Gpu:
    """The GPU in use, with its context."""

    def __init__(self) -> None:
        cuda.init()
        # Follow a choice of GPU that PyTorch or the reader has made already.
        status, current = driver.cuCtxGetDevice()
        self.ordinal = 0 if status else int(current)
        self.device = cuda.Device(self.ordinal)
        self.total_bytes = self.device.total_memory()
        self.last_kernel = ""
        self.context: Any = cuda.Context.get_current() if _in_main_thread() else None
        if self.context is None:
            self.context = self.device.retain_primary_context()
            # Detaching takes the context off PyCUDA's stack, which must be empty at exit. The
            # second reference keeps it alive for libraries that clean up later.
            check(driver.cuDevicePrimaryCtxRetain(self.ordinal))
            atexit.register(self.context.detach)


class _PerThread(threading.local):
    gpu: Gpu | None = None


_thread = _PerThread()
_lock = threading.Lock()
_gpu: Gpu | None = None


def activate() -> Gpu:
    """Make the context current in this thread, if it is not yet."""
    global _gpu
    if gpu := _thread.gpu:
        return gpu
    with _lock:
        gpu = _gpu = _gpu or Gpu()
    if _in_main_thread() and cuda.Context.get_current() is None:
        gpu.context.push()
    else:
        # PyCUDA aborts the process if a thread ends with a context pushed, so go round it.
        check(driver.cuCtxSetCurrent(driver.CUcontext(gpu.context.handle)))
    _thread.gpu = gpu
    return gpu


@contextmanager
def pushed() -> Iterator[None]:
    """Put the context on PyCUDA's own stack, as creating its modules and streams requires."""
    activate().context.push()
    try:
        yield
    finally:
        cuda.Context.pop()


def attribute(name: str) -> int:
    key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return check(driver.cuDeviceGetAttribute(key, activate().ordinal))


def handle_of(stream: Any) -> int:
    """The driver's handle for None, a PyCUDA stream or a handle."""
    return stream if type(stream) is int else 0 if stream is None else stream.handle


def synchronize() -> None:
    activate()
    check(driver.cuCtxSynchronize())


def check(result: tuple[Any, ...]) -> Any:
    """The value that a cuda.bindings call returned after its status, or the status as an error."""
    status = result[0]
    if not status:
        return result[-1]
    if int(status) in _FAULTS:
        kernel = _gpu and _gpu.last_kernel
        suspect = f" The last kernel launched was {kernel}." if kernel else ""
        raise KernelError(
            f"The GPU stopped on {_FAULTS[int(status)]}.{suspect} CUDA cannot recover from this: "
            "restart Python (in Jupyter: Kernel > Restart). Then run the kernel on the simulator, "
            'with gl.load(..., backend="sim"), which names the line and the thread.'
        )
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    raise RuntimeError(f"the CUDA driver reports {status.name}")


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
