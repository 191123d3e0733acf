"""Measurements as tables, for a terminal and for the manual."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from gemmlab.measuring import host_time, suites
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import Score

TARGET_GPU = "H100"
TITLES = {
    "ladder": "The ladder",
    "operators": "K-sums and other operators",
    "past": "Past cuBLAS",
    "bandwidth": "Memory bandwidth",
    "aligned": "Random shapes, each side 1 or a multiple of 16",
    "odd": "Random shapes with odd sides",
    "host": "Host time of a call",
    "tools": "The checker, the simulator and starting up",
}
FIGURES = ("T", "time", "peer", "its T", "ratio (quartiles)")


@dataclass
class Table:
    header: Sequence[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def three_digits(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{three_digits(seconds * scale)} {unit}"


def figures(m: Measurement) -> list[str]:
    """The cells under FIGURES."""
    ratio = f"{m.ratio:.2f}× ({m.ratio_low:.2f} to {m.ratio_high:.2f})" if m.ratio else ""
    if m.ratio and m.problem.type == "tf32x3":
        ratio += f", error {m.error:.1e} against {m.peer_error:.1e}"
    time = duration(m.seconds) + (" (graph)" if m.graph else "")
    return [three_digits(m.rate), time, m.peer or "", three_digits(m.peer_rate), ratio]


def suite_table(suite: str, measurements: Iterable[Measurement]) -> Table:
    """One suite's results beside its targets. A random suite is summed up by type."""
    found = [m for m in measurements if m.suite == suite]
    header: Sequence[str]
    if suite in suites.RANDOM:
        header = ("type", "draw", "shapes", "geometric mean", "worst", "target", "")
        return Table(header, list(_summaries(found, *suites.RANDOM[suite])))
    if suite in suites.FIXED:
        header = ("problem", "stage", *FIGURES, "target", "")
        return Table(header, list(_rows(found, suites.FIXED[suite]())))
    rows = [
        [m.label, duration(m.host_seconds), *_judged(m, host_time.TARGETS.get(m.label), {})]
        for m in found
    ]
    return Table(("what", "time", "target", ""), rows)


def shapes_table(measurements: Iterable[Measurement]) -> Table:
    """Every problem of a random suite, the worst first."""
    rows = [
        [str(m.problem), " ".join(Path(file).stem for file in m.kernels), *figures(m)]
        for m in sorted(measurements, key=lambda m: m.ratio or 0)
    ]
    return Table(("problem", "kernels", *FIGURES), rows)


def _rows(found: list[Measurement], cases: list[suites.Case]) -> Iterator[list[str]]:
    by_subject = {(m.label, m.problem): m for m in found}
    for case in cases:
        subjects = [(label, c.problem(case.problem)) for label, c in case.contenders.items()]
        timed = {label: by_subject[label, p] for label, p in subjects if (label, p) in by_subject}
        for label, m in timed.items():
            yield [str(m.problem), label, *figures(m), *_judged(m, case.targets.get(label), timed)]


def _judged(
    m: Measurement, target: suites.Target | None, others: Mapping[str, Measurement]
) -> list[str]:
    if m.failure:
        return [target.text if target else "", "FAILED"]
    if target is None or (TARGET_GPU not in m.gpu and m.suite != "tools"):
        return ["", ""]
    return [target.text, "met" if target.met(m, others) else "missed"]


def _summaries(found: list[Measurement], mean: float, least: float) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for m in found:
        groups[m.problem.type, m.label].append(m)
    for (type, label), group in groups.items():
        ratios = [(m.ratio, str(m.problem)) for m in group if m.ratio]
        cells = ["", "", "", ""]
        if ratios:
            average, (lowest, worst) = geometric_mean(r for r, _ in ratios), min(ratios)
            cells[:2] = f"{average:.2f}×", f"{lowest:.2f}× at {worst.removeprefix(type + ' ')}"
            if TARGET_GPU in group[0].gpu:
                verdict = "met" if average >= mean and lowest >= least else "missed"
                cells[2:] = f"{mean:g}×, none under {least:g}×", verdict
        if any(m.failure for m in group):
            cells[-1] = "FAILED"
        yield [type, label, str(len(group)), *cells]


def score_table(scores: Iterable[Score]) -> Table:
    rows = [
        [
            s.name,
            f"{s.ratio:.2f}×",
            f"{s.worst:.2f} to {s.best:.2f}" * (s.worst < s.best),
            s.outcome,
        ]
        for s in scores
    ]
    return Table(("problem", "against cuBLAS", "worst to best", ""), rows)
