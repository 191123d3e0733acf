"""What `compare`, the ladder, the roofline and the scoreboard return."""

from collections.abc import Iterable, Sequence

from gemmlab.measuring import tables
from gemmlab.measuring.contender_estimates import Estimate, Estimates
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.tables import Table, duration, three_digits, throughput, times
from gemmlab.runtime.notices import notebook_shell
from gemmlab.teaching import plots
from gemmlab.teaching.style import Picture

Shape = tuple[int, int, int]


class Chart:
    """Figures to read or assert on. A notebook shows the picture, and a terminal a table.

    It is true when nothing failed. A figure that does not exist on this machine is None.
    Estimates are kept apart, in `estimate` and `estimates`.
    """

    def __init__(
        self,
        measurements: Iterable[Measurement],
        picture: Picture | None,
        notes: Sequence[str],
        estimates: Estimates | None = None,
    ) -> None:
        self.measurements, self.picture, self.notes = list(measurements), picture, list(notes)
        self.estimates, refusals = estimates or Estimates([], {})
        self.notes += self._notes_on_estimates(refusals)
        self.failures = {m.label: m.failure for m in self.measurements[::-1] if m.failure}

    def __bool__(self) -> bool:
        return not self.failures

    @property
    def timed(self) -> bool:
        """Whether there are real figures for every contender on every shape."""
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
        """Throughput in TFLOP/s, or in TOP/s for integers and semirings."""
        return self.measurement(label, size).rate

    def seconds(self, label: str, size: int | Shape | None = None) -> float | None:
        return self.measurement(label, size).seconds

    def ratio(self, label: str, size: int | Shape | None = None) -> float | None:
        """Speed relative to the quicker of cuBLAS's plain call and its best workaround."""
        return self.measurement(label, size).ratio

    def estimate(self, label: str, size: int | Shape | None = None) -> Estimate | None:
        """The model's figures, if the chart has them: `rate`, `seconds`, `low`, `high` and more."""
        problem = self.measurement(label, size).problem
        return next((e for e in self.estimates if (e.label, e.problem) == (label, problem)), None)

    def _notes_on_estimates(self, refusals: dict[str, str]) -> list[str]:
        notes = []
        untimed = (m for m in self.measurements if not m.seconds)
        if estimated := {m.label: m for m in untimed if self.estimate(m.label, m.problem.shape)}:
            notes.append(
                f"Correct on the simulator, and estimated, as no recording matches this code and "
                f"shape: {', '.join(estimated)}.\n"
                "Judge an edit by the original's estimate, not by its recording. "
                "If that is not in this chart, run the original with estimate=True."
            )
        for label, guesses in {e.label: e.guesses for e in self.estimates if e.guesses}.items():
            lines = ", ".join(f"{file}:{line}" for file, line in guesses)
            notes.append(
                f"{label} branches on its data at {lines}. The estimate had to guess which way, "
                "so the truth may lie far outside its range."
            )
        for reason, group in plots.grouped(refusals, refusals.__getitem__).items():
            lacking = any(m.label in group and not m.seconds for m in self.measurements)
            verdict = "Correct on the simulator, but not timed" if lacking else "Not estimated"
            notes.append(f"{verdict}: {', '.join(group)}.\n{reason[:1].upper()}{reason[1:]}")
        return notes

    def __repr__(self) -> str:
        parts = []
        for panel in plots.grouped(self._figures(), lambda m: m.gpu).values():
            parts.append(f"{plots.provenance(panel)}:\n{tables.figures_table(panel)}")
        for estimates in plots.grouped(self.estimates, lambda e: e.gpu).values():
            parts.append(f"{plots.provenance(estimates)}:\n{_estimates_table(estimates)}")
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


def _estimates_table(estimates: Iterable[Estimate]) -> Table:
    rows = [
        [
            str(e.problem),
            e.label,
            "≈ {} ({} to {})".format(
                throughput(e.rate, e.problem), *map(three_digits, e.rate_range)
            ),
            f"≈ {duration(e.seconds)}",
            e.limiter,
            f"≈ {times(e.ratio)} {e.peer}, recorded at {throughput(e.peer_rate, e.problem)}"
            if e.ratio
            else "",
        ]
        for e in estimates
    ]
    against = "ratio" * any(row[-1] for row in rows)
    return Table(("problem", "", "throughput (range)", "time", "limiter", against), rows)
