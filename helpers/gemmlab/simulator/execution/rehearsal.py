"""Runs a few blocks of a kernel as compiled without optimisation, to find what that hides.

The optimiser may give an unset value any value that it likes: `int sum; sum += x` becomes 0, and
`float sum; sum += x` becomes NaN. It also merges barriers, and drops accesses past an array.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gemmlab.findings import Finding

from ..budget import Budget
from ..machine import Machine
from ..machine.kernel import Globals, Kernel
from ..machine.launch import Launch
from ..masks import WARP
from ..ops import Op, Run
from ..ptx.local_arrays import array_taken_by
from ..ptx.module import Module
from .batches import run_launch
from .reporting import Found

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
        self._passed: dict[tuple[object, ...], list[Found]] = {}
        self._spent: dict[str, float] = {}

    @cached_property
    def _module(self) -> Module:
        return Module(self._compile_ptx())

    @cached_property
    def _globals(self) -> Globals:
        return Globals(self._module)

    def run(self, real: Launch, params: Sequence[bytes], variables: Globals) -> list[Found]:
        """What a rehearsal of this launch finds. Only a fault of the source is to be trusted."""
        name, geometry = real.kernel.definition.name, (real.grid, real.block, real.dynamic_shared)
        spent = self._spent.get(name, 0)
        case = name, real.keeps_going, *geometry, *(p for p in params if len(p) < _POINTER_BYTES)
        if case in self._passed or spent >= self._work or name not in self._module.definitions:
            return self._passed.get(case, [])
        if name not in self._kernels:
            definition = self._module.definitions[name]
            self._kernels[name] = Kernel(self._module, self._globals, definition, _TaggingOp)
        kernel = self._kernels[name]
        self._globals.copy_from(variables)
        kernel.set_parameters(params)
        launch = _Rehearsal(kernel, *geometry, False, real.multiprocessors, real.keeps_going)
        launch.confine(self._work - spent)
        found = run_launch(launch)
        if not any(each.is_in_source or each.is_overrun for each in found):
            self._passed[case] = found
            self._spent[name] = spent + max(launch.budget.done, self._work / _MOST_REHEARSALS)
        return found


def merge(rehearsed: list[Found], real: list[Found]) -> list[Found]:
    """The faults of the source, then the real launch's, then overruns that it may have lost.

    Where both met a fault in one thread, the rehearsal knows the trips of the loops as written.
    """

    def key(finding: Finding) -> tuple[object, ...]:
        place = finding.access and (finding.access.array, finding.access.offset)
        return finding.kind, finding.label, finding.block, finding.thread, place

    trips = {key(each.finding): each.finding.trips for each in rehearsed}
    for found in real:
        if written := trips.get(key(found.finding)):
            found.finding = replace(found.finding, trips=written, trips_as_written=True)
    lines = {(each.finding.kind, each.finding.label) for each in real}
    overruns = [
        each
        for each in rehearsed
        if each.is_overrun and (each.finding.kind, each.finding.label) not in lines
    ]
    return [*(each for each in rehearsed if each.is_in_source), *real, *overruns]
