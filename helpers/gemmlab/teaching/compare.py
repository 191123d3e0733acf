"""`compare`: check, time and plot the reader's kernels, on any machine."""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from gemmlab import runtime
from gemmlab.errors import KernelError
from gemmlab.measuring import benchmark, results
from gemmlab.measuring.contenders import Contender, as_contenders, compile_ahead, explain
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.progress import progress
from gemmlab.measuring.recall import recall, record
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.workload import SmallWorkload
from gemmlab.teaching import plots
from gemmlab.teaching.charts import Chart, Shape
from gemmlab.teaching.style import Picture

SIZES = (1024, 2048, 4096)
UNSUPPORTED = "the simulator does not support"  # its own gap, and no fault of the kernel
SMALL = (64, 64, 128)
ALIGNMENT = 16  # a small side keeps the large one's remainder, and so its awkwardness


def compare(
    contenders: Mapping[str, Any] | Sequence[str],
    *,
    type: str = "f32",
    layout: str = "nn",
    sizes: Iterable[int] | None = None,
    shapes: Iterable[Shape] | None = None,
    semiring: Any = None,
    sums: str | None = None,
    beside: Sequence[str] | None = None,
    small: Shape = SMALL,
) -> Chart:
    """Check each contender, and plot its throughput beside that of cuBLAS.

    A contender is a function `f(a, b, d)` of device arrays, a stage or its name, "auto", or a
    `Contender`. `sizes` are cubes and `shapes` are (M, N, K). `beside` names stages to add; by
    default, functions get the library's own choice for company. What the GPU cannot run is
    checked on the simulator at about the shape `small`, and is shown with recorded figures if
    exactly that code was recorded.
    """
    if isinstance(contenders, str) or not contenders:
        raise ValueError(
            'give the contenders as {"label": function or stage} or as a list of names'
        )
    given = as_contenders(contenders if isinstance(contenders, Mapping) else _named(contenders))
    if beside is None and all(contender.function for contender in given.values()):
        given.setdefault("gl.matmul", Contender())
    given |= as_contenders(_named(name for name in beside or () if name not in given))
    problems = [Problem(*shape, type, layout, semiring, sums) for shape in _shapes(sizes, shapes)]

    trial = functools.cache(_Trial)
    compile_ahead(
        (p if c.runs_on_gpu(c.problem(p)) else _shrunk(p, small), {label: c})
        for p in problems
        for label, c in given.items()
    )
    found: list[Measurement] = []
    for shared in progress(problems, "comparing"):
        row: dict[str, Measurement] = {}
        live: dict[str, str] = {}  # label: identity
        for label, contender in given.items():
            problem = contender.problem(shared)
            if contender.runs_on_gpu(problem) and not contender.function:
                live[label] = ""
                continue
            tried = trial(label, contender, _shrunk(problem, small))
            if tried.on_gpu:
                live[label] = tried.identity
            else:
                row[label] = tried.stand_in(problem)
        for m in benchmark.measure(shared, {label: given[label] for label in live}) if live else ():
            row[m.label] = dataclasses.replace(m, identity=live[m.label] or m.identity)
        found += (row[label] for label in given)
    record(m for m in found if not m.recorded)
    return Chart(found, _picture(found), _notes(found))


class _Trial:
    """One fully checked run at a small size."""

    def __init__(self, label: str, contender: Contender, problem: Problem) -> None:
        self.label, self.contender, self.problem = label, contender, problem
        self.identity, self.on_gpu = "", False
        self.failure: str | None = None
        try:
            if contender.runs_on_gpu(problem):
                self._look_for_faults()
            launches = self._run()
            self.identity = contender.identity(label, launches)
            self.on_gpu = contender.runs_on_gpu(problem) and all(
                launch.kernel.backend is runtime.get_backend() for launch in launches
            )
        except Exception as error:
            self.failure = explain(error)

    def _look_for_faults(self) -> None:
        """A stray access would end all work on the GPU, so let the simulator meet it first."""
        try:
            self._run(simulated=True)
        except Exception as error:
            if isinstance(error, KernelError) and UNSUPPORTED not in str(error):
                raise

    def _run(self, simulated: bool = False) -> list[runtime.Launch]:
        arrays = SmallWorkload(self.problem)
        with runtime.simulating() if simulated else nullcontext(), runtime.trace() as launches:
            sums = self.contender.bind(arrays)(None)
        arrays.check(sums, self.contender.epilogue)
        return launches

    def stand_in(self, problem: Problem) -> Measurement:
        """What can be said of the full-size problem without running it."""
        known = not self.failure and recall(results.recorded(), self.label, self.identity, problem)
        return known or Measurement(self.label, problem, benchmark.gpu_name(), failure=self.failure)


def _named(names: Iterable[Any]) -> dict[str, Any]:
    return {getattr(name, "name", None) or getattr(name, "__name__", name): name for name in names}


def _shapes(sizes: Iterable[int] | None, shapes: Iterable[Shape] | None) -> list[Shape]:
    if sizes is not None and shapes is not None:
        raise ValueError("give sizes or shapes, not both")
    try:
        if shapes is None:
            shapes = [(size, size, size) for size in (SIZES if sizes is None else sizes)]
        found = [(operator.index(m), operator.index(n), operator.index(k)) for m, n, k in shapes]
    except (TypeError, ValueError):
        raise TypeError("sizes is a list of integers, and shapes is a list of (M, N, K)") from None
    if not found or min(map(min, found)) < 1:
        raise ValueError("there must be at least one shape, and every side must be at least 1")
    return list(dict.fromkeys(found))


def _shrunk(problem: Problem, small: Shape) -> Problem:
    m, n, k = (
        min(side, least + (side - least) % ALIGNMENT)
        for side, least in zip(problem.shape, small, strict=True)
    )
    return dataclasses.replace(problem, m=m, n=n, k=k)


def _picture(measurements: list[Measurement]) -> Picture | None:
    timed = [m for m in measurements if m.seconds]
    if not timed:
        return None
    alt = f"throughput of {', '.join(dict.fromkeys(m.label for m in measurements))}"
    types = ", ".join(dict.fromkeys(m.problem.type for m in timed))
    if len({m.problem.shape for m in timed}) > 1:
        return plots.lines(timed, types, alt)
    title = f"{types} {'×'.join(map(str, timed[0].problem.shape))}"
    return plots.bars([(title, g) for g in plots.grouped(timed, lambda m: m.gpu).values()], alt)


def _notes(measurements: list[Measurement]) -> list[str]:
    def labels(chosen: Iterable[Measurement]) -> str:
        return ", ".join(dict.fromkeys(m.label for m in chosen))

    notes = []
    if recorded := labels(m for m in measurements if m.recorded):
        notes.append(f"Checked here on the simulator, and shown with recorded figures: {recorded}.")
    if untimed := labels(m for m in measurements if not m.seconds and not m.failure):
        notes.append(
            f"Correct on the simulator, but not timed: {untimed}. "
            "That needs a GPU, as no recording matches this code and shape."
        )
    return notes
