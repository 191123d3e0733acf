"""Recording which kernels were launched."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .backend import Dim3


@dataclass(frozen=True)
class Launch:
    kernel: Any
    grid: Dim3
    block: Dim3
    shared: int
    counts: Any = None  # a LaunchCounts, under gl.profile


traces: ContextVar[tuple[list[Launch], ...]] = ContextVar("traces", default=())

# Under gl.profile, each array that is copied to the simulator, with the block that it went to.
profiled: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("profiled", default=None)

# Under gl.estimate, the launches that were asked for. None of them runs.
skipped: ContextVar[list[Any] | None] = ContextVar("skipped", default=None)


@dataclass
class Collection:
    findings: list[Any] = field(default_factory=list)
    samples: list[Any] = field(default_factory=list)  # of each launch


# Under gl.sanitize, what has been found so far. Launches go on after it.
collected: ContextVar[Collection | None] = ContextVar("collected", default=None)

# `latest.samples` are the matrix operands of this thread's last simulated launch, for gl.check.
latest = threading.local()


def is_dry_run() -> bool:
    return skipped.get() is not None


@contextmanager
def trace() -> Iterator[list[Launch]]:
    """Collect the launches that this thread makes inside the `with` block."""
    launches: list[Launch] = []
    token = traces.set((*traces.get(), launches))
    try:
        yield launches
    finally:
        traces.reset(token)


def note_copy(array: Any, block: Any) -> None:
    if (copies := profiled.get()) is not None:
        copies.append((array, block))
