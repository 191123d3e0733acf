"""Runs a few blocks of a kernel as compiled without optimisation, to find what that hides.

The optimiser may give an unset value any value that it likes: `int sum; sum += x` becomes 0, and
`float sum; sum += x` becomes NaN. It also merges barriers, and drops accesses past an array.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gemmlab.errors import KernelError

from ..budget import Budget, TooLarge
from ..machine import Machine
from ..machine.grid import Dimensions
from ..machine.kernel import Globals, Kernel
from ..machine.launch import Launch
from ..masks import WARP, Array
from ..ops import Op, Run
from ..ptx.local_arrays import array_taken_by
from ..ptx.syntax import Module
from .batches import run_launch

WORK = 4e9  # for all the rehearsals of one kernel: a few seconds
_MOST_REHEARSALS = 8
_POINTER_BYTES = 8  # launches that differ only in their arrays are rehearsed once


class _Rehearsal(Launch):
    """Only the first cluster and the last, which has the ragged edges. It leaves no trace."""

    is_rehearsal = True

    def confine(self, work: float) -> None:
        threads = self.cluster_size * self.warps * WARP
        self.budget = Budget(len(self.batches()) * threads, threads, work)

    def batches(self) -> deque[tuple[int, int]]:
        starts = sorted({0, self.blocks - self.cluster_size})
        return deque((start, start + self.cluster_size) for start in starts)

    def special(self, name: str, blocks: Array, threads: Array) -> Array | int | None:
        if name.startswith("%reserved_smem"):  # cooperative groups ask, and seldom use the answer
            return 0
        return super().special(name, blocks, threads)


class _TaggingOp(Op):
    """An instruction that takes a local array's address puts the array's tag in it."""

    def decode(self) -> Run:
        plain = super().decode()
        if not (taken := array_taken_by(self)):
            return plain
        start, array = taken
        write, read = self.writer(self.operands[0], "u64"), self.reader(self.operands[1], "u64")

        def run(m: Machine) -> None:
            base = m.frame.base
            tag = m.local.tags.bits_for(range(base + array.start, base + array.stop))
            write(m, read(m) + np.uint64(start + tag))

        self.run = run
        return run


class Rehearsals:
    def __init__(self, compile_ptx: Callable[[], str], patience: float = 1) -> None:
        """`compile_ptx` gives the unoptimised PTX, or "". `patience` scales the work allowed."""
        self._compile_ptx = compile_ptx
        self._work = WORK * patience
        self._kernels: dict[str, Kernel] = {}
        self._passed: set[tuple[object, ...]] = set()
        self._spent: dict[str, float] = {}

    @cached_property
    def _module(self) -> Module:
        return Module(self._compile_ptx())

    @cached_property
    def _globals(self) -> Globals:
        return Globals(self._module)

    def run(
        self,
        name: str,
        params: Sequence[bytes],
        grid: Dimensions,
        block: Dimensions,
        shared: int,
        multiprocessors: int,
        variables: Globals,
    ) -> KernelError | None:
        """Raise a fault of the source. Any other is left for the real launch to find.

        A stray access is returned, to be raised if the real launch finds nothing.
        """
        spent = self._spent.get(name, 0)
        case = name, grid, block, *(each for each in params if len(each) < _POINTER_BYTES)
        if case in self._passed or spent >= self._work or name not in self._module.definitions:
            return None
        if name not in self._kernels:
            definition = self._module.definitions[name]
            self._kernels[name] = Kernel(self._module, self._globals, definition, _TaggingOp)
        self._globals.copy_from(variables)
        self._kernels[name].set_parameters(params)
        launch = _Rehearsal(self._kernels[name], grid, block, shared, False, multiprocessors)
        launch.confine(self._work - spent)
        try:
            run_launch(launch)
        except (KernelError, TooLarge) as error:
            if error is launch.source_fault:
                raise
            if error is launch.stray_access:
                return launch.stray_access
        self._passed.add(case)
        self._spent[name] = spent + max(launch.budget.done, self._work / _MOST_REHEARSALS)
        return None
