"""`compare`: check, time and plot the reader's kernels, on any machine."""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmlab.measuring import benchmark
from gemmlab.measuring.contender_estimates import Entrant, estimate_missing
from gemmlab.measuring.contenders import Contender, as_contenders, compile_ahead
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.progress import progress
from gemmlab.measuring.recall import record
from gemmlab.measuring.results import Figures, Measurement
from gemmlab.measuring.trial import SMALL, Trial, shrunk
from gemmlab.teaching import plots
from gemmlab.teaching.chart import Chart, Shape
from gemmlab.teaching.style import Picture

SIZES = (1024, 2048, 4096)


def compare(
    contenders: Mapping[str, Any] | Sequence[str],
    *,
    type: str = "f32",
    layout: str = "nn",
    sizes: Iterable[int] | None = None,
    shapes: Iterable[Shape] | None = None,
    semiring: Any = None,
    sums: str | None = None,
    scales: str | None = None,
    batch: int | None = None,
    groups: int | None = None,
    beside: Sequence[str] | None = None,
    small: Shape = SMALL,
    estimate: bool = False,
) -> Chart:
    """Check each contender, and plot its throughput beside that of cuBLAS.

    A contender is a function `f(a, b, d)` of device arrays, a stage or its name, "auto", or a
    `Contender`. `sizes` are cubes and `shapes` are (M, N, K). `beside` names stages to add; by
    default, functions get the library's own choice for company. What the GPU cannot run is
    checked on the simulator at about the shape `small`, and is shown with recorded figures if
    exactly that code was recorded. If not, it and the others are estimated. `estimate` asks for
    estimates in any case. fp8 may have "tensor", "row" or "block" `scales`, which a function
    takes after `d`. `batch` asks for that many products of each shape. `groups` cuts the rows into
    that many uneven groups, each with its own B, and a function then takes their ends after `d`.

    The default sizes are 1024, 2048 and 4096. A contender that fails or changes an input is listed,
    and the rest go on. Estimates are for the GPU that `gl.estimate` would choose, or for the H100
    if that one lacks the kernel's instructions.
    """
    if isinstance(contenders, str) or not contenders:
        raise ValueError(
            'give the contenders as {"label": function or stage} or as a list of names'
        )
    given = as_contenders(contenders if isinstance(contenders, Mapping) else _named(contenders))
    if beside is None and all(contender.function for contender in given.values()):
        given.setdefault("gl.matmul", Contender())
    given |= as_contenders(_named(name for name in beside or () if name not in given))
    problems = [
        Problem(*shape, type, layout, semiring, sums, scales=scales, batch=batch, groups=groups)
        for shape in _shapes(sizes, shapes)
    ]

    trial = functools.cache(Trial)
    compile_ahead(
        (p if c.runs_on_gpu(c.problem(p)) else shrunk(p, small), {label: c})
        for p in problems
        for label, c in given.items()
    )
    entrants: list[Entrant] = []
    for shared in progress(problems, "comparing"):
        row: dict[str, Measurement] = {}
        trials: dict[str, Trial] = {}
        live: dict[str, str] = {}  # label: identity
        for label, contender in given.items():
            problem = contender.problem(shared)
            if contender.runs_on_gpu(problem) and not contender.function:
                live[label] = ""
                continue
            tried = trials[label] = trial(label, contender, shrunk(problem, small))
            if tried.on_gpu:
                live[label] = tried.identity
            else:
                row[label] = tried.stand_in(problem)
        for m in benchmark.measure(shared, {label: given[label] for label in live}) if live else ():
            row[m.label] = dataclasses.replace(m, identity=live[m.label] or m.identity)
        entrants += (Entrant(c, row[label], trials.get(label)) for label, c in given.items())
    found = [each.measurement for each in entrants]
    record(m for m in found if not m.recorded)
    estimates = estimate_missing([entrants], always=estimate)
    notes = []
    if recorded := _labels(m for m in found if m.recorded):
        notes.append(f"Checked here on the simulator, and shown with recorded figures: {recorded}.")
    return Chart(found, _picture([*found, *estimates.found]), notes, estimates)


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


def _picture(figures: list[Figures]) -> Picture | None:
    shown = [m for m in figures if m.seconds]
    if not shown:
        return None
    alt = f"throughput of {_labels(figures)}"
    types = ", ".join(dict.fromkeys(m.problem.type for m in shown))
    count = shown[0].problem.count
    if len({m.problem.shape for m in shown}) > 1:
        return plots.lines(figures, f"{types} {count}".strip(), alt)
    title = f"{types} {'×'.join(map(str, shown[0].problem.shape))} {count}".strip()
    return plots.bars([(title, g) for g in plots.grouped(shown, plots.source).values()], alt)


def _labels(figures: Iterable[Figures]) -> str:
    return ", ".join(dict.fromkeys(m.label for m in figures))
