"""Measurements as tables, for a terminal and for the manual."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gemmlab.measuring import host_time, suites
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import Score, lacks_workaround, pooled

TARGET_GPU = "H100"
TITLES = {
    "ladder": "The ladder",
    "operators": "K-sums and other operators",
    "past": "Past cuBLAS",
    "bandwidth": "Memory bandwidth",
    "aligned": "Random shapes, each side 1 or a multiple of 16",
    "odd": "Random shapes with odd sides",
    "middle": "Random mid-sized shapes",
    "large": "Random large shapes",
    "host": "Host time of a call",
    "tools": "The checker, the simulator and starting up",
}
FIGURES = ("T", "time", "peer", "its T", "ratio (quartiles)", "against the plain call")
SPREAD = ("geometric mean", "worst", "won / tied / lost", FIGURES[-1])
PLAIN_ONLY = "no workaround was timed"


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


def times(ratio: float | None) -> str:
    return f"{ratio:.2f}×" if ratio else ""


def figures(m: Measurement) -> list[str]:
    """The cells under FIGURES."""
    ratio = times(m.ratio)
    if m.ratio_low and m.ratio_high:
        ratio += f" ({m.ratio_low:.2f} to {m.ratio_high:.2f})"
    if m.problem.type == "tf32x3" and m.error and m.peer_error:
        ratio += f", error {m.error:.1e} against {m.peer_error:.1e}"
    time = duration(m.seconds) + (" (graph)" if m.graph else "")
    plain = PLAIN_ONLY if lacks_workaround(m) else ""
    if m.worked_around:
        plain = times(m.plain_ratio) or "refused"
    return [three_digits(m.rate), time, m.peer or "", three_digits(m.peer_rate), ratio, plain]


def figures_table(measurements: Iterable[Measurement]) -> Table:
    rows = [[str(m.problem), m.label, *figures(m)] for m in measurements]
    return Table(("problem", "", *FIGURES), rows)


def suite_table(suite: str, measurements: Iterable[Measurement]) -> Table:
    """One suite's results beside its targets. A random suite is summed up by type."""
    found = [m for m in measurements if m.suite == suite]
    header: Sequence[str]
    if suite in suites.RANDOM:
        header = ("type", "draw", "shapes", *SPREAD, "target", "")
        return Table(header, list(_summaries(found)))
    if suite in suites.FIXED:
        header = ("problem", "stage", *FIGURES, "target", "")
        return Table(header, list(_rows(found, suites.FIXED[suite]())))
    if suite not in TITLES:
        return figures_table(found)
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
        timed = {
            label: by_subject.pop((label, p)) for label, p in subjects if (label, p) in by_subject
        }
        for label, m in timed.items():
            yield [str(m.problem), label, *figures(m), *_judged(m, case.targets.get(label), timed)]
    for m in by_subject.values():  # from another release's suite
        yield [str(m.problem), m.label, *figures(m), *_judged(m, None, {})]


def _judged(
    m: Measurement, target: suites.Target | None, others: Mapping[str, Measurement]
) -> list[str]:
    if m.failure:
        return [target.text if target else "", "FAILED"]
    if target is None or (TARGET_GPU not in m.gpu and m.suite != "tools"):
        return ["", ""]
    return [target.text, "met" if target.met(m, others) else "missed"]


def _judged_draw(draw: suites.Draw, compared: list[Measurement]) -> list[str]:
    (mean, least), peer = draw.target, " the plain call" * draw.against_plain
    ratios = [(draw.against_plain and m.plain_ratio) or m.ratio or 0 for m in compared]
    met = statistics.geometric_mean(ratios) >= mean and min(ratios) >= least
    return [f"{mean:g}×{peer}, none under {least:g}×", "met" if met else "missed"]


def _summaries(found: list[Measurement]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for m in found:
        groups[m.problem.type, m.label].append(m)
    for (type, label), group in groups.items():
        cells, judged = [""] * len(SPREAD), ["", ""]
        if compared := [m for m in group if m.ratio]:
            cells = _spread(pooled(compared))
            if TARGET_GPU in group[0].gpu:
                judged = _judged_draw(suites.RANDOM[group[0].suite], compared)
        if any(m.failure for m in group):
            judged[-1] = "FAILED"
        yield [type, label, str(len(group)), *cells, *judged]


def _spread(score: Score) -> list[str]:
    """The cells under SPREAD."""
    worst = min(score.measurements, key=lambda m: m.ratio or 0).problem
    place = str(worst).removeprefix(f"{worst.type} ")
    tally = " / ".join(map(str, score.tally.values()))
    return [times(score.ratio), f"{times(score.worst)} at {place}", tally, plain_cell(score)]


def plain_cell(score: Score) -> str:
    """The ratio to the plain call, where it is another figure."""
    if any(map(lacks_workaround, score.measurements)):
        return PLAIN_ONLY
    if not score.plain_ratio:
        return "refused" if any(m.worked_around for m in score.measurements) else ""
    return times(score.plain_ratio) * (times(score.plain_ratio) != times(score.ratio))


def random_table(scores: Iterable[Score]) -> Table:
    return Table(("random shapes", *SPREAD), [[s.name, *_spread(s)] for s in scores])


def picked_table(scores: Iterable[Score]) -> Table:
    rows = [
        [
            s.name,
            times(s.ratio),
            s.outcome,
            " or ".join(dict.fromkeys(m.peer or "" for m in s.measurements)),
            plain_cell(s),
        ]
        for s in scores
    ]
    return Table(("picked shape", "ratio", "", "best peer", FIGURES[-1]), rows)
