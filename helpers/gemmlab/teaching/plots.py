"""Throughput plots. A panel holds one GPU's figures, and its title says where they came from."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import cycle
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from gemmlab.measuring.results import Measurement
from gemmlab.measuring.scores import Score
from gemmlab.measuring.tables import duration, three_digits
from gemmlab.teaching import style
from gemmlab.teaching.style import Picture, new_figure, styled

THROUGHPUT = "throughput (T = 10¹² operations a second)"
BAR_INCHES = 0.36
OUTCOME_COLOURS = {"win": style.BLUE, "tie": style.GREY, "loss": style.RED}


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

    def name(m: Measurement) -> str:
        return " ".join(["cuBLASLt" if m.problem.sums else "cuBLAS", *(t(m) for t in varying)])

    return grouped(timed, name)


def _with_padding_note(name: str, group: Sequence[Measurement]) -> str:
    padded = any("padded" in (m.peer or "") for m in group)
    return f"{name} (padded where it refuses)" if padded else name


@styled()
def bars(panels: Sequence[tuple[str, Sequence[Measurement]]], alt: str) -> Picture:
    """One panel for each pair of a title and some measurements, and a bar for each of those."""
    heights = [len(measurements) + 0.8 for _, measurements in panels]
    figure = new_figure(9, BAR_INCHES * sum(heights) + 0.65 * len(panels) + 0.4)
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, measurements) in zip(column, panels, strict=True):
        _bar_panel(axes, measurements)
        axes.set_title(f"{title}, {provenance(measurements)}", loc="left", parse_math=False)
    column[-1].set_xlabel(THROUGHPUT)
    return Picture(figure, alt)


def _bar_panel(axes: Axes, measurements: Sequence[Measurement]) -> None:
    rates = [m.rate or 0 for m in measurements]
    rows = range(len(rates))
    axes.barh(rows, rates, height=0.68, color=style.BLUE)
    axes.set_yticks(rows, [m.label for m in measurements], parse_math=False)
    axes.set_ylim(len(rates) - 0.5, -1.3)
    axes.set_xlim(0, 1.05 * max(*rates, *(m.peer_rate or 0 for m in measurements)))
    axes.tick_params(axis="y", length=0)
    for row, m in enumerate(measurements):
        cells = [
            f"{three_digits(m.rate)} T",
            duration(m.seconds),
            f"{m.ratio:.2f}×" if m.ratio else "",
        ]
        for offset, cell in zip((52, 116, 164), cells, strict=True):
            place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "xytext": (offset, 0)}
            axes.annotate(
                cell, (1, row), **place, textcoords="offset points", ha="right", va="center"
            )
    peers = _peers(measurements)
    for name, group in peers.items():
        rate = median(m.peer_rate or 0 for m in group)
        own = np.array([measurements.index(m) for m in group])
        axes.vlines([rate] * len(own), own - 0.5, own + 0.5, style.INK, linewidth=2)
        if len(peers) == 1:
            text = f"{_with_padding_note(name, group)}: {three_digits(rate)} T"
            side = "right" if rate > 0.5 * axes.get_xlim()[1] else "left"
            axes.text(rate, -0.6, text, ha=side, va="bottom", fontsize=11)
    if len(peers) > 1:
        names = ", ".join(_with_padding_note(*peer) for peer in peers.items())
        axes.text(0, -0.6, f" black marks: {names}", va="bottom", fontsize=11)


@styled()
def lines(measurements: Sequence[Measurement], title: str, alt: str) -> Picture:
    """Throughput against shape. Shapes are evenly spaced, so that 4096 and 4097 stay apart."""
    shapes = list(dict.fromkeys(m.problem.shape for m in measurements))
    labels = dict.fromkeys(m.label for m in measurements)
    looks = dict(zip(labels, zip(cycle(style.PALETTE[:6]), cycle(style.MARKERS)), strict=False))
    panels = grouped(measurements, lambda m: m.gpu)
    figure = new_figure(9, 4.4 * len(panels))
    column = figure.subplots(len(panels), squeeze=False)[:, 0]

    def series(group: Sequence[Measurement], rate: str) -> list[float]:
        at = {m.problem.shape: getattr(m, rate) for m in group}
        return [at.get(shape, np.nan) for shape in shapes]

    for axes, panel in zip(column, panels.values(), strict=True):
        names = []
        for label, group in grouped(panel, lambda m: m.label).items():
            axes.plot(series(group, "rate"), color=looks[label][0], marker=looks[label][1])
            names.append(label)
        for (name, group), dashes in zip(_peers(panel).items(), cycle(("--", ":", "-."))):
            axes.plot(
                series(group, "peer_rate"), dashes, color=style.INK, marker=".", linewidth=1.6
            )
            names.append(_with_padding_note(name, group))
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
    above: dict[str, Any] = {"textcoords": "offset points", "color": style.GREY}
    text = f"arithmetic: {three_digits(peak)} T"
    axes.annotate(text, (right, peak), (-4, 7), ha="right", **above)
    text = f"memory: {three_digits(bandwidth)} TB/s"
    axes.annotate(text, (left, left * bandwidth), (26, -2), **above)
    looks = zip(cycle(style.PALETTE[:6]), cycle(style.MARKERS))
    for (intensity, m), (colour, marker) in zip(points, looks, strict=False):
        label = f"{m.label}: {three_digits(m.rate)} T"
        axes.plot(intensity, m.rate or 0, marker, color=colour, markersize=10, label=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlim=(left, right), xlabel="operations per byte loaded from global memory")
    axes.set_ylim(top=2.5 * max(peak, *(m.rate or 0 for _, m in points)))
    axes.set_ylabel("T (10¹² operations a second)")
    axes.grid()
    axes.legend(loc="lower right")
    measurements = [m for _, m in points]
    axes.set_title(f"{peer_type(measurements[0])}, {provenance(measurements)}", loc="left")
    return Picture(figure, alt)


@styled()
def ratios(scores: Sequence[Score], title: str, alt: str) -> Picture:
    """A bar from 1× for each score, and a whisker from its worst problem to its best."""
    figure = new_figure(9, 0.3 * len(scores) + 1.3)
    axes = figure.subplots()
    for row, score in enumerate(scores):
        colour = OUTCOME_COLOURS[score.outcome]
        axes.barh(row, score.ratio - 1, 0.68, left=1, color=style.tint(colour, 0.75))
        axes.hlines(row, score.worst, score.best, style.INK, linewidth=1.2)
        text = f"{score.ratio:.2f}×  {score.outcome}"
        axes.text(1.02, row, text, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color=style.INK, linewidth=1.2)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.set_xlim(
        0.9 * min(0.5, *(s.worst for s in scores)), 1.1 * max(2, *(s.best for s in scores))
    )
    axes.set_yticks(range(len(scores)), [score.name for score in scores], fontsize=11)
    axes.set_ylim(len(scores) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    axes.set_xlabel("speed relative to cuBLAS (whiskers: worst to best)")
    figure.suptitle(title, fontsize=13, fontweight="normal")
    return Picture(figure, alt)
