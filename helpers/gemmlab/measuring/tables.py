"""Measurements as tables, for a terminal and for the manual."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from gemmlab.measuring import suites
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.random_suites import RANDOM
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import Score, lacks_workaround, pooled

TITLES = {
    "ladder": "The ladder",
    "operators": "K-sums and other operators",
    "past": "Past cuBLAS",
    "bandwidth": "Memory bandwidth",
    "aligned": "Random shapes, each side 1 or a multiple of 16",
    "odd": "Random shapes with odd sides",
    "middle": "Random mid-sized shapes",
    "large": "Random large shapes",
    "layers": "Linear layers of 7B and 8B language models, with cold weights",
    "gpt2": "Linear layers of a 768-wide model, with cold weights",
    "tiny": "Batches of tiny matrices",
    "models": "Batches, groups and fp8",
    "sustained": "Sustained load",
    "host": "Host time of a call",
    "tools": "The checker, the simulator and starting up",
}
PLAIN_COLUMN, FLOOR_COLUMN = "against the plain call", "time over the floor"
RATIOS = ("ratio (quartiles)", PLAIN_COLUMN, FLOOR_COLUMN)
FIGURES = ("throughput", "time", "peer", "its throughput", *RATIOS)
SPREAD = ("geometric mean", "worst", "won / tied / lost", PLAIN_COLUMN)
PLAIN_ONLY = "no workaround was timed"


@dataclass
class Table:
    header: Sequence[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = list(zip(*self._filled_columns(), strict=True))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def markdown(self) -> str:
        columns = ((head, "---", *cells) for head, *cells in self._filled_columns())
        return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))

    def _filled_columns(self) -> list[tuple[str, ...]]:
        return [column for column in zip(self.header, *self.rows, strict=True) if any(column[1:])]


def three_digits(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def throughput(rate: float | None, problem: Problem) -> str:
    return "" if rate is None else f"{three_digits(rate)} {problem.unit}"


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
    ours = "FAILED" if m.failure else throughput(m.rate, m.problem)
    theirs = throughput(m.peer_rate, m.problem)
    return [ours, time, m.peer or "", theirs, ratio, plain, times(m.over_floor)]


def figures_table(measurements: Iterable[Measurement], labelled: str = "") -> Table:
    rows = [[str(m.problem), m.label, *figures(m)] for m in measurements]
    return Table(("problem", labelled, *FIGURES), rows)


def suite_table(suite: str, measurements: Iterable[Measurement]) -> Table:
    """One suite's results. A random suite is summed up by type."""
    found = [m for m in measurements if m.suite == suite]
    if suite in RANDOM:
        return Table(("type", "draw", "shapes", *SPREAD, FLOOR_COLUMN), list(_summaries(found)))
    if suite in suites.FIXED:
        return figures_table(found, "kernel")
    if suite not in TITLES:
        return figures_table(found)
    spent = {m.label: "FAILED" if m.failure else duration(m.host_seconds) for m in found}
    return (
        _by_library(spent)
        if suite == "host"
        else Table(("what", "time"), [*map(list, spent.items())])
    )


def _by_library(spent: dict[str, str]) -> Table:
    """Labels such as "matmul on CuPy arrays, 128³", with a column for each kind of array."""
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for label, time in spent.items():
        function, _, rest = label.partition(" on ")
        kind, _, size = rest.partition(", ")
        rows[f"{function}, {size}"][kind] = time
    kinds = list(dict.fromkeys(kind for row in rows.values() for kind in row))
    cells = [[call, *(row.get(kind, "") for kind in kinds)] for call, row in rows.items()]
    return Table(("call", *kinds), cells)


def shapes_table(measurements: Iterable[Measurement]) -> Table:
    """Every problem of a random suite, the worst first."""
    rows = [
        [str(m.problem), " ".join(Path(file).stem for file in m.kernels), *figures(m)]
        for m in sorted(measurements, key=lambda m: m.ratio or 0)
    ]
    return Table(("problem", "kernels", *FIGURES), rows)


def _summaries(found: list[Measurement]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for m in found:
        groups[m.problem.type, m.label].append(m)
    for (type, label), group in groups.items():
        compared, failed = [m for m in group if m.ratio], sum(bool(m.failure) for m in group)
        count = f"{len(group)}" + f", of which {failed} FAILED" * bool(failed)
        spread = _spread(pooled(compared)) if compared else [""] * len(SPREAD)
        over = [m.over_floor for m in group if m.over_floor]
        yield [type, label, count, *spread, times(geometric_mean(over)) if over else ""]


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
    return Table(("picked shape", "ratio", "", "best peer", PLAIN_COLUMN), rows)
