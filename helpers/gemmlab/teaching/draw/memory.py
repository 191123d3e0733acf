"""Pictures of memory: the sectors and banks that a warp touches, and swizzled tiles."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gemmlab.teaching.draw.shapes import (
    blank,
    box,
    cells,
    require_drawable,
    require_positive,
)
from gemmlab.teaching.style import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    PAPER,
    Picture,
    new_figure,
    styled,
    tint,
)

if TYPE_CHECKING:
    from gemmlab.runtime import Report
    from gemmlab.simulator import Access

SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 4
WAVEFRONT_BYTES = BANKS * BANK_BYTES
_MOST_PANELS = 4
_MOST_WAVEFRONTS = 9  # drawn; the rest are elided


@styled()
def sectors(report: "Report", line: int | str | None = None) -> Picture:
    """Which sectors of global memory a warp touches, traced from `gl.profile`.

    `line` is a line's number or some of its text. Each line shows its costliest load and store.
    """
    found = _accesses(report, "global", line)
    figure = new_figure(10, 1.9 * len(found) + 0.2)
    panels = figure.subplots(len(found), gridspec_kw={"hspace": 0.1}, squeeze=False)[:, 0]
    for axes, (where, access) in zip(panels, found, strict=True):
        _draw_sectors(axes, access)
        used = len(np.unique(access.addresses[access.active])) * access.width
        cost = f"{_counted(access.cost, 'sector')}, {used / (access.cost * SECTOR_BYTES):.0%} used"
        _caption(axes, where, access, cost)
    panels[-1].set_xlabel("dark: bytes that a lane wants;  pale: bytes that move with them, unused")
    return Picture(figure, "the sectors of global memory that the lanes of a warp touch")


@styled()
def banks(report: "Report", line: int | str | None = None) -> Picture:
    """Which banks of shared memory a warp touches, traced from `gl.profile`.

    `line` is a line's number or some of its text. Each line shows its costliest load and store.
    """
    found = _accesses(report, "shared", line)
    tables = [_wavefronts(access) for _, access in found]
    heights = [min(len(table), _MOST_WAVEFRONTS) for table in tables]
    figure = new_figure(10, 0.29 * sum(heights) + 1.05 * len(found))
    spacing = {"height_ratios": heights, "hspace": 0.1}
    panels = figure.subplots(len(found), gridspec_kw=spacing, squeeze=False)[:, 0]
    for axes, (where, access), table in zip(panels, found, tables, strict=True):
        _draw_banks(axes, table)
        _caption(axes, where, access, _counted(access.cost, "wavefront"))
    shared = any(len(lanes) > 1 for table in tables for row in table for lanes in row.values())
    key = "each cell is a word, with the lane that asks for it" + "; 8×: eight lanes" * shared
    panels[-1].set_xlabel(f"bank   ({key})")
    return Picture(figure, "the banks of shared memory that the lanes of a warp touch")


def _accesses(report: "Report", space: str, line: int | str | None) -> list[tuple[str, "Access"]]:
    """The costliest accesses to `space` on the chosen lines, each with a caption."""
    found = []
    for (file, number), accesses in sorted(report.samples.items()):
        text = report.source(file, number)
        if line is None or line == number or (isinstance(line, str) and line in text):
            where = f"{Path(file).name}:{number}   {text if len(text) <= 76 else text[:75] + '…'}"
            found += [(where, access) for access in accesses if access.space == space]
    if not found:
        chosen = "no line" if line is None else f"no line matching {line!r}"
        raise ValueError(f"{chosen} of the profiled kernel touched {space} memory")
    by_cost = sorted(range(len(found)), key=lambda index: -found[index][1].cost)
    return [found[index] for index in sorted(by_cost[:_MOST_PANELS])]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _caption(axes: Axes, where: str, access: "Access", cost: str) -> None:
    verb = "stores" if access.is_store else "loads"
    summary = f"Each lane {verb} {access.width} bytes: {cost}"
    axes.set_title(summary, loc="left", weight="bold", pad=22)
    place = {"xycoords": "axes fraction", "textcoords": "offset points"}
    axes.annotate(where, (0, 1), (0, 6), family="monospace", size=10.5, parse_math=False, **place)  # type: ignore[arg-type]


def _draw_sectors(axes: Axes, access: "Access") -> None:
    """Lanes in a row, and under them their sectors, with gaps where memory is skipped."""
    lanes = np.flatnonzero(access.active)
    addresses = access.addresses[lanes].astype(np.int64)
    touched, place = np.unique(addresses // SECTOR_BYTES, return_inverse=True)
    skips = np.diff(touched, prepend=touched[0]) > 1
    starts = np.arange(len(touched)) + 0.35 * np.cumsum(skips)
    spacing = min(8, 32 / (starts[-1] + 1))
    width = spacing - min(0.25, 0.1 * spacing)
    starts = starts * spacing + (32 - starts[-1] * spacing - width) / 2
    byte = width / SECTOR_BYTES
    lefts = starts[place] + addresses % SECTOR_BYTES * byte

    blank(axes, 32, 3.4, square=False)
    for lane in range(32):
        box(
            axes,
            (lane, 0),
            (1, 0.9),
            tint(BLUE) if access.active[lane] else PALE,
            lane,
            10,
            edgecolor=PAPER,
        )
    for left in np.unique(lefts):
        box(axes, (left, 2.4), (access.width * byte, 1), BLUE, edgecolor=PAPER, linewidth=0.5)
    for start in starts:
        box(axes, (start, 2.4), (width, 1), tint(ORANGE, 0.3), zorder=0)
        box(axes, (start, 2.4), (width, 1), "none", zorder=3)
    middles = lefts + access.width * byte / 2
    wires = [[(lane + 0.5, 0.9), (x, 2.4)] for lane, x in zip(lanes, middles, strict=True)]
    axes.add_collection(LineCollection(wires, colors=GREY, linewidths=0.8))
    axes.set_yticks([0.45, 2.9], ["lane", "32-byte\nsectors"], size=11)


def _wavefronts(access: "Access") -> list[dict[int, list[int]]]:
    """For each pass over shared memory, the lanes that each bank serves."""
    lanes = np.flatnonzero(access.active).tolist()
    # Wide accesses are served half or a quarter of a warp at a time, unless lanes share words.
    for group in (32, 16, 8):
        passes = []
        for first in range(0, 32, group):
            passes += _passes(access, [lane for lane in lanes if first <= lane < first + group])
        if len(passes) >= access.cost:
            break
    return passes


def _passes(access: "Access", lanes: list[int]) -> list[dict[int, list[int]]]:
    wanted = defaultdict(list)
    for lane in lanes:
        address = int(access.addresses[lane])
        for word in range(address // BANK_BYTES, (address + access.width - 1) // BANK_BYTES + 1):
            wanted[word].append(lane)
    passes: list[dict[int, list[int]]] = []
    for word, readers in wanted.items():
        if all(word % BANKS in served for served in passes):
            passes.append({})
        next(served for served in passes if word % BANKS not in served)[word % BANKS] = readers
    return passes


def _draw_banks(axes: Axes, passes: list[dict[int, list[int]]]) -> None:
    names = [f"wavefront {index + 1}" for index in range(len(passes))]
    if len(passes) > _MOST_WAVEFRONTS:
        passes = [*passes[: _MOST_WAVEFRONTS - 2], {}, passes[-1]]
        names = [*names[: _MOST_WAVEFRONTS - 2], "⋮", names[-1]]
    colours = np.full((len(passes), BANKS), PALE)
    labels = np.full(colours.shape, "", object)
    for row, served in enumerate(passes):
        colours[row] = PALE if served else PAPER
        for bank, lanes in served.items():
            colours[row, bank] = tint(BLUE) if len(lanes) == 1 else tint(ORANGE, 0.6)
            labels[row, bank] = lanes[0] if len(lanes) == 1 else f"{len(lanes)}×"
    cells(axes, colours, labels, 9.5, square=False)
    axes.set_yticks(np.arange(len(names)) + 0.5, names, size=10)
    axes.set_xticks(np.arange(BANKS) + 0.5, map(str, range(BANKS)), size=9, color=GREY)


@styled()
def swizzle(
    *schemes: str,
    rows: int = 8,
    row_bytes: int = 128,
    chunk: int = 16,
    column: int = 0,
    **custom: Callable[[int, int], int],
) -> Picture:
    """Where a tile's chunks lie in shared memory, and what reading one column of them costs.

    `schemes` are "plain", "padded" (by one chunk a row) and "swizzled". A keyword adds one of
    your own: a function from (row, column) to the chunk's index in memory.
    """
    require_positive(rows=rows, row_bytes=row_bytes)
    if chunk not in (4, 8, 16) or row_bytes % chunk:
        raise ValueError("chunk must be 4, 8 or 16 bytes, and must divide row_bytes")
    per_row, per_wavefront = row_bytes // chunk, WAVEFRONT_BYTES // chunk
    if not 0 <= column < per_row:
        raise ValueError(f"column must be from 0 to {per_row - 1}, not {column}")
    require_drawable(rows * row_bytes, 8192, "bytes")
    rows_per_wavefront, period = max(1, per_wavefront // per_row), np.gcd(per_row, per_wavefront)
    known: dict[str, Callable[[int, int], int]] = {
        "plain": lambda r, c: r * per_row + c,
        "padded": lambda r, c: r * (per_row + 1) + c,
        "swizzled": lambda r, c: r * per_row + (c ^ r // rows_per_wavefront % period),
    }
    if unknown := set(schemes) - set(known):
        raise ValueError(f"unknown scheme {unknown.pop()!r}; choose from {', '.join(known)}")
    chosen = {name: known[name] for name in schemes or ([] if custom else known)} | custom
    places = {
        name: np.vectorize(place)(*np.indices((rows, per_row))) for name, place in chosen.items()
    }

    height = max(place.max() for place in places.values()) // per_wavefront + 1
    cell = min(0.42, 9.6 / (len(places) * per_wavefront), 4.5 / height)
    figure = new_figure(len(places) * max(3, cell * per_wavefront + 0.2), cell * height + 1.15)
    panels = figure.subplots(1, len(places), gridspec_kw={"wspace": 0.06}, squeeze=False)[0]
    for axes, (name, place) in zip(panels, places.items(), strict=True):
        if len(np.unique(place)) < place.size:
            raise ValueError(f"scheme {name!r} puts two chunks in the same place")
        _draw_tile(axes, place, (height, per_wavefront), column, labelled=cell > 0.3)
        cost = np.bincount(place[:, column] % per_wavefront).max()
        axes.set_title(f"{name}\ncolumn {column}: {_counted(cost, 'wavefront')}", weight="bold")
    key = f"each cell is {chunk} bytes" + ", marked row,column of the tile" * bool(cell > 0.3)
    figure.supxlabel(f"bank of shared memory   ({key})", size=11)
    return Picture(figure, f"a tile in shared memory: {', '.join(places)}")


def _draw_tile(
    axes: Axes, place: np.ndarray, shape: tuple[int, int], column: int, labelled: bool
) -> None:
    colours, labels = np.full(shape, PAPER), np.full(shape, "", object)
    for (r, c), index in np.ndenumerate(place):
        colours.flat[index] = PALE
        labels.flat[index] = f"{r},{c}"
    colours.flat[place[:, column]] = tint(BLUE, 0.55) if labelled else BLUE
    cells(axes, colours, labels if labelled else None, 10)
    for index in place[:, column] if labelled else ():
        box(axes, (index % shape[1], index // shape[1]), (1, 1), "none", linewidth=2, zorder=4)
    step = BANKS // shape[1]
    axes.set_xticks(np.arange(0, BANKS, 4) / step + 0.5, map(str, range(0, BANKS, 4)), size=10)
