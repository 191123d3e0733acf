"""A list of launches. It holds no addresses, so later calls reuse it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gemmlab.runtime import Backend, Kernel

from .exports import Addresses
from .product import DTYPES, Slot, View, round_up

Arguments = Callable[[Addresses, Any, Any], Sequence[bytes]]  # given those, alpha and beta


class Step(NamedTuple):
    run: Callable[[Addresses, Any, Any, Any], None]  # given addresses, alpha, beta and a stream
    kernel: Kernel | None = None
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared: int = 0

    def __str__(self) -> str:
        if self.kernel is None:
            return "clear the semaphores"
        grid, block = (" × ".join(str(n) for n in x if n > 1) or 1 for x in (self.grid, self.block))
        file = self.kernel.module.path.name
        return f"{self.kernel.name} of {file}: {grid} blocks of {block} threads"


class Steps:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.steps: list[Step] = []
        self.workspace_bytes = 0

    def run(self, addresses: Addresses, alpha: Any, beta: Any, stream: Any) -> None:
        """Launch every step, given the address for each Slot."""
        for step in self.steps:
            step.run(addresses, alpha, beta, stream)

    def reserve(self, dtype: np.dtype, rows: int, cols: int, ld: int | None = None) -> View:
        """Make room in the workspace for a row-major matrix."""
        start, ld = round_up(self.workspace_bytes, 256), ld or cols
        self.workspace_bytes = start + rows * ld * dtype.itemsize
        return View(Slot.WORKSPACE, dtype, rows, cols, ld, 1, offset=start)

    def reserve_counters(self, count: int) -> View:
        """The same for integers that start at zero."""
        counters, zero = self.reserve(DTYPES["int32"], 1, count), self.backend.zero
        address, nbytes = counters.address, counters.nbytes
        self.steps.append(Step(lambda at, alpha, beta, stream: zero(address(at), nbytes, stream)))
        return counters

    def launch(
        self,
        kernel: Kernel,
        arguments: Arguments,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        shared: int = 0,
    ) -> None:
        start = kernel.prepare(grid, block, shared)
        arguments = lru_cache(maxsize=4)(arguments)  # a loop tends to pass the same arrays again

        def run(addresses: Addresses, alpha: Any, beta: Any, stream: Any) -> None:
            start(arguments(addresses, alpha, beta), stream)

        self.steps.append(Step(run, kernel, grid, block, shared))
