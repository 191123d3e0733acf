"""Read the one Python file that defines a project.

Its docstring is the title and the brief, in markdown. It then defines:

    SIGNATURE    the CUDA that the reader starts from: `configure` and the kernel, both empty
    MILESTONES   a list of `Milestone`
    FUNCTION     the kernel's name, if that is not "gemm"
    hidden       for marking, a function of a trial that launches further cases; optional
"""

import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gemmlab import runtime
from gemmlab.teaching.exercises.definition import find_definition, require_names

Layout = tuple[tuple[int, ...], DTypeLike]  # the shape and type of a row-major array


@dataclass(frozen=True)
class Case:
    """One launch: `kernel(*inputs, *outputs, *numbers)`, after `configure(launch, *numbers)`.

    `inputs` and `outputs` are (shape, type) pairs, and `check` takes those arrays and asserts.
    `fill(rng)` makes the inputs, if random ones will not do. A benchmark needs `operations`.
    """

    label: str
    inputs: Sequence[Layout] = field(hash=False)
    outputs: Sequence[Layout] = field(hash=False)
    numbers: tuple[Any, ...]
    check: Callable[..., Any] = field(compare=False)
    operations: int = 0  # for a benchmark: multiplications and additions
    # Makes the inputs from a generator. By default they are standard normal, or small integers.
    fill: Callable[[np.random.Generator], Sequence[np.ndarray]] | None = field(
        default=None, compare=False
    )
    sms: int = 0  # what `configure` is told, if not the GPU's own count

    def draw(self, seed: int) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        if self.fill:
            return list(map(np.ascontiguousarray, self.fill(rng)))
        return [
            rng.integers(-100, 100, shape).astype(dtype)
            if np.dtype(dtype).kind in "iu"
            else rng.standard_normal(shape, np.float32).astype(dtype)
            for shape, dtype in self.inputs
        ]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The case that is timed, and the peer that it is compared with.

    `recorded` is the peer's rate on an H100, in `unit`. To time the peer on a GPU, `bind` takes
    the device inputs and gives a function of a stream, or None if the peer is missing.
    """

    case: Case
    peer: str
    recorded: float
    bind: Callable[..., Callable[[Any], Any] | None] | None = None
    unit: str = "TFLOP/s"  # 10¹² of the case's operations a second


@dataclass(frozen=True)
class Milestone:
    """One step of a project. `cases(rng)` gives small cases, which must all be right.

    `technique(trial)` calls `trial.case`, then makes demands. `speed` has a multiple of the peer's
    for each benchmark. `solution` names a file, from the definition's folder.
    """

    title: str
    brief: str
    cases: Callable[[np.random.Generator], Sequence[Case]]
    technique: Callable[[Any], None] | None = None
    speed: Mapping[Benchmark, float] = field(default_factory=dict)
    hints: Sequence[str] = ()
    solution: str = ""
    explanation: str = ""
    points: float = 1


@dataclass(frozen=True)
class ProjectDefinition:
    name: str
    folder: Path
    title: str
    task: str
    stub: str
    function: str
    milestones: list[Milestone]
    hidden: Callable[[Any], None] | None

    @property
    def points(self) -> float:
        return sum(each.points for each in self.milestones)

    @property
    def benchmarks(self) -> list[Benchmark]:
        return list(dict.fromkeys(each for stone in self.milestones for each in stone.speed))

    def milestone(self, number: int) -> Milestone:
        if not 1 <= number <= len(self.milestones):
            raise ValueError(f"the milestones go from 1 to {len(self.milestones)}")
        return self.milestones[number - 1]

    def solution_file(self, number: int) -> Path | None:
        """That of milestone `number`, unless the project was handed out without it."""
        file = self.folder / self.milestone(number).solution
        return file if file.is_file() else None

    def solution(self, number: int) -> str:
        return runtime.read_source(file) if (file := self.solution_file(number)) else ""


def find_project(name: str | os.PathLike[str]) -> Path:
    return find_definition(name, "project")


def read_project(path: Path) -> ProjectDefinition:
    names = runpy.run_path(str(path))
    title, task = require_names(path, names, "SIGNATURE", "MILESTONES")
    if not all(isinstance(each, Milestone) for each in names["MILESTONES"]):
        raise TypeError(f"the MILESTONES of {path.name} must be a list of Milestone")
    return ProjectDefinition(
        name=path.stem,
        folder=path.parent.resolve(),
        title=title,
        task=task,
        stub=names["SIGNATURE"].lstrip("\n"),
        function=names.get("FUNCTION", "gemm"),
        milestones=list(names["MILESTONES"]),
        hidden=names.get("hidden"),
    )
