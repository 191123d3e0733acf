"""Streams, events and graphs: the tools for timing work on the default GPU.

Its context must be current, as it is within `in_default_context()`.
"""

import ctypes
import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import pycuda.driver as cuda
from cuda.bindings import driver

from . import memory
from .context import check, default_gpu, handle_of

# cuda.bindings 13 asks for a version of this that drivers older than CUDA 12.8 lack.
_elapsed_time = ctypes.CDLL("libcuda.so.1").cuEventElapsedTime


def in_default_context() -> AbstractContextManager[None]:
    return default_gpu().current()


def new_stream() -> Any:
    """A PyCUDA stream. It waits for the default stream, and the default stream for it."""
    with default_gpu().pushed():
        return cuda.Stream()


class Event:
    """A point in a stream's work, with the GPU's time of reaching it."""

    handle: Any = None

    def __init__(self) -> None:
        self.handle = check(driver.cuEventCreate(0))

    def record(self, stream: Any = None) -> "Event":
        check(driver.cuEventRecord(self.handle, handle_of(stream)))
        return self

    def seconds_since(self, start: "Event") -> float:
        """Waits until the GPU has reached this event."""
        check(driver.cuEventSynchronize(self.handle))
        milliseconds = ctypes.c_float()
        first, last = (ctypes.c_void_p(int(event.handle)) for event in (start, self))
        check((driver.CUresult(_elapsed_time(ctypes.byref(milliseconds), first, last)),))
        return milliseconds.value / 1000

    def __del__(self, destroy: Callable[..., Any] = driver.cuEventDestroy) -> None:
        if self.handle is not None:
            destroy(self.handle)


class Graph:
    """The launches that `work()` makes on `stream`, recorded for replay without Python between.

    Nothing runs while recording, and `work` must neither wait for the GPU nor use the default
    stream. The arrays that it uses must outlive the graph.
    """

    handle = None

    def __init__(self, work: Callable[[], object], stream: Any) -> None:
        self.stream = stream
        self.memory: list[memory.Allocation] = []
        handle = handle_of(stream)
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED  # may allocate
        check(driver.cuStreamBeginCapture(handle, relaxed))
        gc.disable()  # freeing some forgotten array on the default stream would end the capture
        memory.captures[handle] = self.memory
        try:
            self.result = work()
        finally:
            del memory.captures[handle]
            captured = driver.cuStreamEndCapture(handle)
            gc.enable()
        graph = check(captured)
        instance = driver.cuGraphInstantiate(graph, 0)
        driver.cuGraphDestroy(graph)
        self.handle = check(instance)

    def replay(self) -> None:
        check(driver.cuGraphLaunch(self.handle, handle_of(self.stream)))

    def __del__(self, destroy: Callable[..., Any] = driver.cuGraphExecDestroy) -> None:
        if self.handle is not None:
            destroy(self.handle)
