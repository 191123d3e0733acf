"""What a stream is like, and keeping memory alive for as long as a stream may use it."""

import threading
from functools import cache
from queue import Queue
from typing import Any

from cuda.bindings import driver

from .context import Gpu, check, handle_of, in_context

_MOST_KEPT = 32  # launches; a host that runs further ahead waits, so that memory stays bounded
_UNTIMED_AND_SLEEPING = 3  # CU_EVENT_DISABLE_TIMING and CU_EVENT_BLOCKING_SYNC


@in_context
def default_waits_for(gpu: Gpu, stream: Any) -> bool:
    """Whether the default stream waits for this one. PyTorch's streams are "non-blocking"."""
    return not check(driver.cuStreamGetFlags(handle_of(stream)))


@in_context
def is_capturing(gpu: Gpu, stream: Any) -> bool:
    """Whether launches on this stream are being recorded in a CUDA graph, and not run."""
    return stream is not None and bool(check(driver.cuStreamIsCapturing(handle_of(stream))))


@in_context
def keep_until_done(gpu: Gpu, arrays: list[Any], stream: Any) -> None:
    """Hold on to arrays until the work that is on `stream` now has finished."""
    if not is_capturing(gpu, stream):  # a graph's arrays are its owner's to keep
        event = check(driver.cuEventCreate(_UNTIMED_AND_SLEEPING))
        check(driver.cuEventRecord(event, handle_of(stream)))
        _kept(gpu).put((event, arrays))


@cache
def _kept(gpu: Gpu) -> Queue[tuple[Any, list[Any]]]:
    queue: Queue[tuple[Any, list[Any]]] = Queue(_MOST_KEPT)
    threading.Thread(target=_let_go, args=(gpu, queue), name="gemmlab", daemon=True).start()
    return queue


@in_context
def _let_go(gpu: Gpu, queue: Queue[tuple[Any, list[Any]]]) -> None:
    # Otherwise, waiting here would end a capture in another thread.
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    driver.cuThreadExchangeStreamCaptureMode(relaxed)
    while True:
        event, arrays = queue.get()
        driver.cuEventSynchronize(event)
        driver.cuEventDestroy(event)
        arrays.clear()
