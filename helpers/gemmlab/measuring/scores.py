"""Wins, ties and losses against cuBLAS."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from gemmlab.measuring.results import Measurement

TIE = 0.03  # a little more than one card differs from the next
RANDOM_NAMES = {"aligned": "random aligned shapes", "odd": "random odd shapes"}


@dataclass(frozen=True)
class Score:
    """The geometric mean of the ratios of like problems, with the worst and the best of them."""

    name: str
    ratio: float
    worst: float
    best: float

    @property
    def outcome(self) -> str:
        return "tie" if abs(self.ratio - 1) <= TIE else "win" if self.ratio > 1 else "loss"


def scores(measurements: Iterable[Measurement]) -> list[Score]:
    """The library's choices, with layouts and random shapes pooled. The best comes first."""
    groups: dict[object, list[Measurement]] = defaultdict(list)
    for m in measurements:
        if m.ratio and m.suite == "past":
            groups[m.problem.type, m.problem.shape, m.problem.sums].append(m)
        elif m.ratio and m.suite in RANDOM_NAMES:
            groups[m.problem.type, m.suite].append(m)
    found = []
    for group in groups.values():
        ratios = [m.ratio for m in group if m.ratio]
        found.append(Score(_name(group), geometric_mean(ratios), min(ratios), max(ratios)))
    return sorted(found, key=lambda score: -score.ratio)


def _name(group: list[Measurement]) -> str:
    first, problem = group[0], group[0].problem
    if first.suite in RANDOM_NAMES:
        return f"{problem.type}, {len(group)} {RANDOM_NAMES[first.suite]}"
    m, n, k = problem.shape
    name = f"{problem.type} {m}³" if m == n == k else f"{problem.type} {m}×{n}×{k}"
    if problem.sums:
        return f"{name} with K-sums (cuBLASLt)"
    if len(group) > 1:
        return f"{name}, {len(group)} layouts"
    layout = "row-major" if problem.layout == "nn" else f"layout {problem.layout}"
    return f"{name}, {layout}" + ("" if first.peer == "cuBLAS" else f" ({first.peer})")
