"""Throughput plots. A panel holds one GPU's figures, and its title says where they came from."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from gemmlab.measuring.peers import plain_name
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import TIE, Score, lacks_workaround
from gemmlab.measuring.tables import duration, plain_cell, three_digits, times
from gemmlab.teaching import style
from gemmlab.teaching.style import Picture, new_figure, styled

UNIT = "T = 10¹² operations a second"
COLUMNS = {"speed": 56, "time": 122, "vs cuBLAS": 198}  # points to the right of the bars
OUTCOME_COLOURS = {"win": style.BLUE, "tie": style.GREY, "loss": style.RED}
PLAIN_CALL: dict[str, Any] = {"marker": "o", "mfc": style.PAPER, "mec": style.INK, "ms": 6}


def grouped(
    measurements: Iterable[Measurement], key: Callable[[Measurement], Hashable]
) -> dict[Any, list[Measurement]]:
    groups = defaultdict(list)
    for measurement in measurements:
        groups[key(measurement)].append(measurement)
    return dict(groups)


def provenance(measurements: Sequence[Measurement]) -> str:
    recorded = {m.recorded for m in measurements}
    how = "partly recorded" if len(recorded) > 1 else "recorded" if True in recorded else "measured"
    return f"{how} on {measurements[0].gpu}"


def peer_type(m: Measurement) -> str:
    return "f32" if m.problem.type == "tf32x3" else m.problem.type


def _peers(measurements: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    """The measurements that share a peer, under the shortest name that tells it from the rest."""
    timed = [m for m in measurements if m.peer_seconds]
    traits: list[Callable[[Measurement], str]] = [peer_type, lambda m: m.problem.layout]
    varying = [trait for trait in traits if len(set(map(trait, timed))) > 1]
    groups = grouped(timed, lambda m: (m.problem.sums is None, *(t(m) for t in varying)))
    return {" ".join([_peer_name(group), *key[1:]]): group for key, group in groups.items()}


def _peer_name(group: Sequence[Measurement]) -> str:
    problem = group[0].problem
    if not any(m.worked_around for m in group):
        return plain_name(problem)
    return "cuBLAS" + " and sums" * bool(problem.sums) + ", with a workaround"


def _beaten_plain_calls(measurements: Sequence[Measurement]) -> list[Measurement]:
    return [m for m in measurements if m.worked_around and m.plain_seconds]


@styled()
def bars(panels: Sequence[tuple[str, Sequence[Measurement]]], alt: str) -> Picture:
    """One panel for each pair of a title and some measurements, and a bar for each of those."""
    stacked = len(panels) > 1  # drawn tighter, so that the whole ladder fits a slide
    heights = [len(measurements) for _, measurements in panels]
    inches = (0.245 if stacked else 0.36) * sum(heights) + 0.38 * len(panels)
    figure = new_figure(9.4, inches + (0.65 if stacked else 0.9))
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    sources = {provenance(measurements) for _, measurements in panels}
    for axes, (title, measurements) in zip(column, panels, strict=True):
        _bar_panel(axes, measurements, headed=axes is column[0])
        _mark_peers(axes, measurements)
        if stacked and len(sources) == 1:
            axes.set_title(title, loc="left", pad=4, fontweight="bold", fontsize=12)
        else:
            axes.set_title(f"{title}, {provenance(measurements)}", loc="left", pad=24)
        if stacked:
            axes.set_xticks([])
            axes.spines["bottom"].set_visible(False)
    if stacked and len(sources) == 1:
        figure.suptitle(f"Throughput {sources.pop()}", fontsize=13, fontweight="normal")
    scales = f"{UNIT}. Each panel has its own scale."
    column[-1].set_xlabel(scales if stacked else f"throughput ({UNIT})")
    return Picture(figure, alt)


def _bar_panel(axes: Axes, measurements: Sequence[Measurement], headed: bool) -> None:
    rates = [m.rate or 0 for m in measurements]
    rows = range(len(rates))
    axes.barh(rows, rates, height=0.68, color=style.BLUE)
    axes.set_yticks(rows, [m.label for m in measurements], parse_math=False)
    axes.set_ylim(len(rates) - 0.5, -0.5)
    axes.set_xlim(0, 1.02 * max(*rates, *(m.peer_rate or 0 for m in measurements)))
    axes.tick_params(axis="y", length=0)
    table = (
        [f"{three_digits(rate)} T" for rate in rates],
        [duration(m.seconds) for m in measurements],
        [times(m.ratio) for m in measurements],
    )
    beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "va": "center_baseline"}
    for (heading, offset), cells in zip(COLUMNS.items(), table, strict=True):
        if headed and any(cells):
            _write_above(axes, heading, offset, style.GREY)
        for row, cell in enumerate(cells):
            axes.annotate(
                cell, (1, row), (offset, 0), textcoords="offset points", ha="right", **beside
            )


def _mark_peers(axes: Axes, measurements: Sequence[Measurement]) -> None:
    """Each bar gets its own mark, as the peer's speed drifts with the GPU's clock."""
    for row, m in enumerate(measurements):
        if m.peer_rate:
            axes.vlines(m.peer_rate, row - 0.44, row + 0.44, style.INK, linewidth=2.5)
    beaten = _beaten_plain_calls(measurements)
    for row, m in enumerate(measurements):
        if m in beaten:
            axes.plot(m.plain_rate or 0, row, **PLAIN_CALL)
    peers = _peers(measurements)
    key = list(peers)
    if len(peers) == 1:
        rates = [m.peer_rate for m in measurements if m.peer_rate]
        steady = max(rates) < (1 + TIE) * min(rates)
        figures = [median(rates)] if steady else [min(rates), max(rates)]
        key.append(" to ".join(map(three_digits, figures)) + " T")
    if key:
        rings = "; rings: the plain call" * bool(beaten)
        _write_above(axes, f"black marks: {', '.join(key)}{rings}", 0, style.INK)


def _write_above(axes: Axes, text: str, offset: float, colour: str) -> None:
    """Text that ends `offset` points past the panel's top right corner."""
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
    axes.annotate(text, (1, 1), (offset, 4), ha="right", color=colour, fontsize=11, **place)


@styled()
def lines(measurements: Sequence[Measurement], title: str, alt: str) -> Picture:
    """Throughput against shape. Shapes are evenly spaced, so that 4096 and 4097 stay apart."""
    shapes = list(dict.fromkeys(m.problem.shape for m in measurements))
    labels = dict.fromkeys(m.label for m in measurements)
    looks = dict(zip(labels, zip(cycle(style.PALETTE[:6]), cycle(style.MARKERS)), strict=False))
    # Hollow markers show through each other where two lines coincide.
    hollow: dict[str, Any] = {"fillstyle": "none", "markersize": 9, "markeredgewidth": 1.6}
    panels = grouped(measurements, lambda m: m.gpu)
    figure = new_figure(9, 4.4 * len(panels))
    column = figure.subplots(len(panels), squeeze=False)[:, 0]

    def series(group: Sequence[Measurement], rate: str) -> list[float]:
        at = {m.problem.shape: getattr(m, rate) or np.nan for m in group}
        return [at.get(shape, np.nan) for shape in shapes]

    for axes, panel in zip(column, panels.values(), strict=True):
        names = []
        for label, group in grouped(panel, lambda m: m.label).items():
            colour, marker = looks[label]
            axes.plot(series(group, "rate"), color=colour, marker=marker, **hollow)
            names.append(label)
        for (name, group), dashes in zip(_peers(panel).items(), cycle(("--", ":", "-."))):
            axes.plot(
                series(group, "peer_rate"), dashes, color=style.INK, marker=".", linewidth=1.6
            )
            names.append(name)
            if _beaten_plain_calls(group):
                axes.plot(
                    series(group, "plain_rate"), linestyle=":", color=style.GREY, **PLAIN_CALL
                )
                names.append(f"{plain_name(group[0].problem)}, the plain call")
        legend = axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)
        _label_shapes(axes, shapes)
        axes.set_ylim(bottom=0)
        axes.set_ylabel("T (10¹² operations a second)")
        axes.grid(axis="y")
        axes.set_title(f"{title}, {provenance(panel)}", loc="left", parse_math=False)
    return Picture(figure, alt)


def _label_shapes(axes: Axes, shapes: Sequence[tuple[int, int, int]]) -> None:
    sides = dict(zip("MNK", zip(*shapes, strict=True), strict=True))
    varying = {name: values for name, values in sides.items() if len(set(values)) > 1}
    if len(set(varying.values())) == 1:
        ticks = list(map(str, next(iter(varying.values()))))
        fixed = [f"{name} = {values[0]}" for name, values in sides.items() if name not in varying]
        axes.set_xlabel(" = ".join(varying) + (f"   ({', '.join(fixed)})" if fixed else ""))
    else:
        ticks = ["×".join(map(str, shape)) for shape in shapes]
        axes.set_xlabel("M×N×K")
    crowded = len(ticks) * (max(map(len, ticks)) + 1) > 56
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(ticks)), ticks, **slant)


@styled()
def roof(
    points: Sequence[tuple[float, Measurement]], peak: float, bandwidth: float, alt: str
) -> Picture:
    """Kernels at their intensities, under a roof of `peak` T and `bandwidth` TB/s."""
    figure = new_figure(8.5, 4.8)
    axes = figure.subplots()
    ridge, intensities = peak / bandwidth, [intensity for intensity, _ in points]
    left, right = min(*intensities, ridge) / 3, max(*intensities, ridge) * 5
    axes.loglog([left, ridge, right], [left * bandwidth, peak, peak], color=style.INK)
    looks = zip(cycle(style.PALETTE[:6]), cycle(style.MARKERS))
    for (intensity, m), (colour, marker) in zip(points, looks, strict=False):
        label = f"{m.label}: {three_digits(m.rate)} T, intensity {intensity:.3g}"
        axes.plot(intensity, m.rate or 0, marker, color=colour, markersize=10, label=label)
    _label_roof(axes, (left, right), peak, bandwidth)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlim=(left, right), xlabel="intensity (operations per byte that threads load)")
    axes.set_ylim(top=2.5 * max(peak, *(m.rate or 0 for _, m in points)))
    axes.set_ylabel("T (10¹² operations a second)")
    axes.grid()
    axes.legend(loc="lower right")
    measurements = [m for _, m in points]
    axes.set_title(f"{peer_type(measurements[0])}, {provenance(measurements)}", loc="left")
    return Picture(figure, alt)


def _label_roof(axes: Axes, span: tuple[float, float], peak: float, bandwidth: float) -> None:
    (left, right), ridge = span, peak / bandwidth
    corners = [left * bandwidth, peak, peak]
    axes.fill_between([left, ridge, right], corners, color=style.tint(style.SKY, 0.15), zorder=0)
    labels = (
        (f"peak: {three_digits(peak)} T", (right, peak), (-4, 7), "right"),
        (f"ridge: {ridge:.0f}", (ridge, peak), (0, 7), "right"),
        (f"bandwidth: {three_digits(bandwidth)} TB/s", (left, corners[0]), (30, 2), "left"),
    )
    for text, point, offset, side in labels:
        axes.annotate(text, point, offset, textcoords="offset points", ha=side)


@styled()
def ratios(scores: Sequence[Score], title: str, alt: str) -> Picture:
    """A bar from 1× for each score, and a whisker from its worst problem to its best."""
    figure = new_figure(10.5, (0.27 if len(scores) < 20 else 0.21) * len(scores) + 1.6)
    axes = figure.subplots()
    place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center_baseline"}
    place |= {"ha": "right", "fontsize": 11}
    for x, heading in (1.13, "mean"), (1.37, "worst"), (1.58, "plain call"):
        axes.text(x, -1.1, heading, color=style.GREY, **place)
    for row, score in enumerate(scores):
        colour = OUTCOME_COLOURS[score.outcome]
        axes.barh(row, score.ratio - 1, 0.68, left=1, color=style.tint(colour, 0.75))
        axes.text(1.13, row, times(score.ratio), **place)
        axes.text(1.23, row, score.outcome, color=colour, **place)
        if score.worst < score.best:
            axes.plot([score.worst, score.best], [row, row], "|-", color=style.INK, linewidth=1)
            axes.text(1.37, row, times(score.worst), **place)
        if any(map(lacks_workaround, score.measurements)):
            axes.text(1.58, row, "only peer", color=style.GREY, **place)
        elif cell := plain_cell(score):
            axes.text(1.58, row, cell, color=style.GREY, **place)
            axes.plot(score.plain_ratio or np.nan, row, **PLAIN_CALL)
    axes.axvline(1, color=style.INK, linewidth=1.2)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    most = max(max(s.best, s.plain_ratio or 0) for s in scores)
    axes.set_xlim(0.9 * min(0.5, *(s.worst for s in scores)), 1.1 * max(2, most))
    axes.set_yticks(range(len(scores)), [score.name for score in scores], fontsize=11)
    axes.set_ylim(len(scores) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    axes.set_xlabel(
        "speed relative to cuBLAS, with a workaround where that is quicker", fontsize=11
    )
    key = "bar: a group's mean; whisker: its worst to its best; ring: against the plain call"
    figure.supxlabel(f"{key}; tie: {1 - TIE:.2f}× to {1 + TIE:.2f}×", fontsize=11)
    figure.suptitle(title, fontsize=13, fontweight="normal")
    return Picture(figure, alt)
