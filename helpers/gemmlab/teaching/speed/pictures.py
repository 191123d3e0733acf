"""The units' utilisation, and what a block's warps do from cycle to cycle."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from gemmlab.estimator import Span
from gemmlab.measuring.findings import SATURATED, Findings
from gemmlab.teaching import style
from gemmlab.teaching.style import Picture, new_figure, styled

ALWAYS_SHOWN = ("issue", "FMA", "tensor", "L1", "L2", "DRAM")
MOST_WARPS = 8
SPANS_SHOWN = 400  # of one warp, beyond which single waits are too thin to see
BARRIERS_SHOWN = 5  # two trips of a loop that has two
STATES = {
    "arithmetic": style.BLUE,
    "other work": style.tint(style.SKY, 0.6),
    "waits for global memory": style.RED,
    "waits for shared memory or L1": style.YELLOW,
    "waits for other warps": style.PURPLE,
    "waits for a pipe or its turn": style.PALE,
    "a load is in flight": style.GREEN,
}
_BACKING = {"facecolor": style.PAPER, "linewidth": 0, "pad": 0.5}
_STATE_OF = {
    "arithmetic": "arithmetic",
    "other": "other work",
    **dict.fromkeys(("global memory", "local memory", "bulk memory"), "waits for global memory"),
    **dict.fromkeys(("shared memory", "memory queue"), "waits for shared memory or L1"),
    **dict.fromkeys(("barrier", "mbarrier"), "waits for other warps"),
}


def unit_name(unit: str) -> str:
    return "shared, L1" if unit == "L1" else unit


def units_shown(found: Findings) -> list[str]:
    return [unit for unit, share in found.busy.items() if unit in ALWAYS_SHOWN or share > 0.2]


@styled()
def picture_of(found: Findings) -> Picture:
    figure = new_figure(10.5 if found.timeline else 5.5, 3.7)
    if found.timeline:
        units, timeline = figure.subplots(1, 2, width_ratios=(1, 2.4))
        _timeline(timeline, found.timeline)
        together = min(found.occupancy.blocks, -(-found.blocks // found.sms))
        company = f", of {together} that share its SM" * (together > 1)
        timeline.set_title(f"One block in its main loop{company}", loc="left")
    else:
        units = figure.subplots()
    _units(units, found)
    figure.suptitle(f"{found.how.capitalize()} on {found.gpu}", fontsize=13, fontweight="normal")
    return Picture(figure, "how busy each unit of the GPU is")


def _units(axes: Axes, found: Findings) -> None:
    units = units_shown(found)
    shares = [found.busy[unit] for unit in units]
    colours = [style.ORANGE if unit == found.busiest else style.BLUE for unit in units]
    bars = axes.barh([unit_name(unit) for unit in units], shares, 0.68, color=colours)
    if found.how == "estimated":  # hollow, as every estimate is drawn
        for bar, colour in zip(bars, colours, strict=True):
            bar.set(facecolor=style.tint(colour, 0.3), edgecolor=colour, hatch="///")
    for row, share in enumerate(shares):
        axes.text(
            share + 0.02, row, f"{share:.0%}", va="center_baseline", fontsize=10, bbox=_BACKING
        )
    axes.axvline(SATURATED, color=style.GREY, linewidth=1, linestyle=":", zorder=0)
    axes.set(
        xlim=(0, 1.2), xticks=(0, SATURATED, 1), xlabel=f"share of the time, over {found.sms} SMs"
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.set_title("Utilisation", loc="left")


def _window(spans: list[Span]) -> tuple[float, float]:
    """A few trips of the main loop. The very middle of a block's life may lie between two tiles."""
    rest = spans[int(0.38 * max(len(spans) - SPANS_SHOWN, 0)) :][: 6 * SPANS_SHOWN]
    barriers = [i for i, (_, _, why) in enumerate(rest) if why == "barrier"][:BARRIERS_SHOWN]
    shown = rest[: max([SPANS_SHOWN, *barriers])]
    return shown[0][0], shown[-1][1]


def _timeline(axes: Axes, timeline: dict[int | str, list[Span]]) -> None:
    warps = sorted(row for row in timeline if isinstance(row, int))
    start, end = _window(max((timeline[warp] for warp in warps), key=len))
    warps = [warp for warp in warps if timeline[warp][-1][1] > start]
    shown = warps if len(warps) <= MOST_WARPS else [*warps[: MOST_WARPS - 1], warps[-1]]
    rows: list[int | str] = [*(name for name in ("loads", "wgmma") if name in timeline), *shown]
    used = set()
    for y, row in enumerate(rows):
        bars = defaultdict(list)
        for first, last, why in timeline[row]:
            if last > start and first < end:
                state = "a load is in flight" if row == "loads" else _STATE_OF.get(why)
                bars[state or "waits for a pipe or its turn"].append((first - start, last - first))
        for state in sorted(bars, key=list(STATES).index, reverse=True):
            axes.broken_barh(bars[state], (y - 0.4, 0.8), color=STATES[state], linewidth=0)
        used |= set(bars)
    axes.set_yticks(range(len(rows)), [f"warp {x}" if isinstance(x, int) else x for x in rows])
    axes.set(xlim=(0, end - start), ylim=(len(rows) - 0.5, -0.5), xlabel="cycles")
    axes.tick_params(axis="y", length=0, labelsize=10)
    key = [Patch(color=colour, label=state) for state, colour in STATES.items() if state in used]
    axes.figure.legend(handles=key, loc="outside lower right", ncols=4, fontsize=10)
