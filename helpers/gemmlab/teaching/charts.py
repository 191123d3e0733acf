"""The course's standing charts: the ladder, the roofline and the scoreboard."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gemmlab import operations, runtime
from gemmlab.measuring import results, suites, tables
from gemmlab.measuring.contenders import Contender, edited_since
from gemmlab.measuring.problems import Problem, operands
from gemmlab.measuring.progress import progress
from gemmlab.measuring.recall import recall_or_measure
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import Score, scores, tally
from gemmlab.runtime.notices import notebook_shell
from gemmlab.teaching import plots
from gemmlab.teaching.style import Picture

Shape = tuple[int, int, int]

COUNTED_SHAPE = (256, 256, 64)  # whole tiles for every stage
SCORED_SUITES = {None: ["past", *suites.RANDOM], "random": [*suites.RANDOM], "picked": ["past"]}


class Chart:
    """Figures to read or assert on. A notebook shows the picture, and a terminal a table.

    It is true when nothing failed. A figure that does not exist on this machine is None.
    """

    def __init__(
        self, measurements: Iterable[Measurement], picture: Picture | None, notes: Sequence[str]
    ) -> None:
        self.measurements, self.picture, self.notes = list(measurements), picture, list(notes)
        self.failures = {m.label: m.failure for m in self.measurements[::-1] if m.failure}

    def __bool__(self) -> bool:
        return not self.failures

    @property
    def timed(self) -> bool:
        """Whether there are figures for every contender on every shape."""
        return bool(self.measurements) and all(m.seconds for m in self.measurements)

    @property
    def verdicts(self) -> str:
        """Who passed the checks, in words that are the same on every machine."""
        labels = dict.fromkeys(m.label for m in self.measurements)
        return "\n".join(f"{x}: {'FAILED' if x in self.failures else 'correct'}" for x in labels)

    def measurement(self, label: str, size: int | Shape | None = None) -> Measurement:
        """The one with this label, on the given cube or shape, or else on the last."""
        shape = (size,) * 3 if isinstance(size, int) else size
        for m in reversed(self.measurements):
            if m.label == label and (shape is None or tuple(shape) == m.problem.shape):
                return m
        known = list(dict.fromkeys(m.label for m in self.measurements))
        raise KeyError(f"there is no {label!r} at {shape or 'any shape'}; the labels are {known}")

    def rate(self, label: str, size: int | Shape | None = None) -> float | None:
        """Throughput, in 10¹² operations a second."""
        return self.measurement(label, size).rate

    def seconds(self, label: str, size: int | Shape | None = None) -> float | None:
        return self.measurement(label, size).seconds

    def ratio(self, label: str, size: int | Shape | None = None) -> float | None:
        """Speed relative to the quicker of cuBLAS's plain call and its best workaround."""
        return self.measurement(label, size).ratio

    def __repr__(self) -> str:
        parts = []
        for panel in plots.grouped(self._figures(), lambda m: m.gpu).values():
            parts.append(f"{plots.provenance(panel)}:\n{tables.figures_table(panel)}")
        return "\n".join([*parts, *self._remarks()])

    def _figures(self) -> list[Measurement]:
        return [m for m in self.measurements if m.seconds]

    def _remarks(self) -> list[str]:
        failed = plots.grouped((m for m in self.measurements if m.failure), lambda m: m.label)
        lines = [
            f"{label} FAILED on {', '.join(str(m.problem) for m in group)}:\n{group[0].failure}"
            for label, group in failed.items()
        ]
        return [*lines, *self.notes]

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if not notebook_shell():
            print(self)
            return
        if self.picture:
            display(self.picture)
        if remarks := self._remarks():
            print("\n".join(remarks))


def ladder(upto: str | None = None) -> Chart:
    """Every stage at 4096³, or those up to the one named, by type and beside cuBLAS."""
    order = list(operations.STAGES)
    if upto is not None and upto not in order:
        raise ValueError(f"upto must be one of the stages {order}, not {upto!r}")

    def reached(contender: Contender) -> bool:
        assert contender.stage
        if upto is None:
            return True
        # A rung that changes the type, as tf32x3 does, belongs to the last lesson.
        return order.index(contender.stage.name) <= order.index(upto) and not contender.changes

    cases = [
        replace(case, contenders={label: c for label, c in case.contenders.items() if reached(c)})
        for case in suites.ladder()
    ]
    # A type joins the chart with its first stage of its own.
    cases = [case for case in cases if set(case.contenders) - {"registers"}]
    found: list[Measurement] = []
    absent: list[str] = []
    for case in progress(cases, "measuring the ladder"):
        rungs = recall_or_measure(case, "ladder")
        found += rungs
        absent += (label for label in case.contenders if label not in {m.label for m in rungs})
    return Chart(found, ladder_picture(found), _no_figures_for(absent))


def ladder_picture(measurements: Iterable[Measurement]) -> Picture | None:
    timed = (m for m in measurements if m.seconds)
    panels = plots.grouped(timed, lambda m: (plots.peer_type(m), m.gpu))
    titled = [(f"{type} {group[0].problem.m}³", group) for (type, _), group in panels.items()]
    return plots.bars(titled, "the stages' throughput beside cuBLAS") if titled else None


def roofline(stages: Sequence[str] | Mapping[str, float], type: str = "f32") -> Chart:
    """Stages of the ladder under the roof of the best arithmetic and memory speeds measured.

    Given as a list, their operations per byte are counted by the simulator. A dict states them.
    """
    cases = {case.problem.type: case for case in suites.ladder()}
    if type not in cases:
        raise ValueError(f"type must be one of {list(cases)}, not {type!r}")
    case = cases[type]
    if not stages or not set(stages) <= set(case.contenders):
        raise ValueError(f"the {type} stages are {list(case.contenders)}, not {stages!r}")
    case = replace(case, contenders={label: case.contenders[label] for label in stages})
    found = recall_or_measure(case, "ladder")
    streaming = [m for m in recall_or_measure(suites.BANDWIDTH, "bandwidth") if m.seconds]
    shown = [m for m in found if m.seconds and streaming and m.gpu == streaming[0].gpu]
    notes = _no_figures_for(label for label in stages if label not in {m.label for m in shown})
    if not shown:
        return Chart(found, None, notes)

    peak = max(rate or 0 for m in shown for rate in (m.rate, m.peer_rate))
    quickest = min(filter(None, (streaming[0].seconds, streaming[0].peer_seconds)))
    bandwidth = streaming[0].problem.least_bytes / quickest / 1e12
    if not isinstance(stages, Mapping):
        stages = {m.label: _intensity(case.contenders[m.label], m.problem) for m in shown}
    points = [(stages[m.label], m) for m in shown]
    if above := [m.label for intensity, m in points if (m.rate or 0) > intensity * bandwidth]:
        notes.append(f"Above the slope, because caches serve most loads: {', '.join(above)}.")
    return Chart(found, plots.roof(points, peak, bandwidth, "the roofline"), notes)


def _intensity(contender: Contender, problem: Problem) -> float:
    """Operations per byte loaded, counted on a few tiles of the size that `problem` would get."""
    stage, defines = contender.stage, contender.plan(problem).defines
    assert stage
    tile = {name: defines[name] for name in stage.support[problem.type].tilings[0].settings}
    options = {"stage": stage.variant(**tile), "precision": problem.precision}
    a, b = operands(*COUNTED_SHAPE, problem.type, problem.layout)
    report = runtime.profile(operations.matmul, a, b, **options)
    return 2 * a.size * b.shape[1] / report.counters["global_load_bytes"]


class Scoreboard(Chart):
    """A chart whose `wins`, `ties` and `losses` are lists of scores, judged by their means.

    `tally` counts single problems instead, so it has the losses that a mean hides.
    """

    def __init__(self, measurements: Sequence[Measurement], notes: Sequence[str]) -> None:
        self.scores, self.tally = scores(measurements), tally(measurements)
        self.wins, self.ties, self.losses = (self._with(x) for x in ("win", "tie", "loss"))
        picture = None
        if self.scores:
            title = f"{self._summary()} ({plots.provenance(measurements)})"
            picture = plots.ratios(self.scores, title, "wins, ties and losses against cuBLAS")
        super().__init__(measurements, picture, notes)

    def _with(self, outcome: str) -> list[Score]:
        return [score for score in self.scores if score.outcome == outcome]

    def _summary(self) -> str:
        counts = "won {win}, tied {tie}, lost {loss}".format(**self.tally)
        return f"Of {sum(self.tally.values())} problems, we {counts}"

    def __repr__(self) -> str:
        parts: list[Any] = []
        if self.scores:
            parts.append(f"{self._summary()} ({plots.provenance(self.measurements)}):")
            random = tables.random_table(s for s in self.scores if s.is_random)
            picked = tables.picked_table(s for s in self.scores if not s.is_random)
            parts += (table for table in (random, picked) if table.rows)
        return "\n\n".join(map(str, [*parts, *self._remarks()]))


def scoreboard(
    file: str | os.PathLike[str] | None = None, *, only: str | None = None
) -> Scoreboard:
    """`matmul` against cuBLAS at its best, from the recorded benchmark or a `gemmlab bench` file.

    `only` keeps the "random" shapes, or the "picked" ones.
    """
    if only not in SCORED_SUITES:
        raise ValueError(f'only must be "random" or "picked", not {only!r}')
    saved = results.recorded() if file is None else results.load(file).measurements
    contested = [m for m in saved if m.suite in SCORED_SUITES[only]]
    # Leaving out only the edited kernels' problems would change the tally.
    edited = edited_since(contested)
    if contested and not edited:
        return Scoreboard([replace(m, recorded=True) for m in contested], [])
    cause = (
        f"{', '.join(edited)} changed after the results were saved" if edited else "none are saved"
    )
    remedy = 'Run `gemmlab bench` on a GPU, then gl.scoreboard("gemmlab-bench.json").'
    return Scoreboard([], [f"No scores: {cause}. {remedy}"])


def _no_figures_for(labels: Iterable[str]) -> list[str]:
    names = "; ".join(dict.fromkeys(labels))
    text = f"No figures for {names}: no GPU here can run them, and no recording matches the code."
    return [text] if names else []
