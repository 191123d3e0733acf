"""Pictures of how a product is cut up: tiles, their hierarchy, their order and slices of K."""

from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import ConnectionPatch

from gemmlab.operations import Plan
from gemmlab.teaching.draw.shapes import (
    TINTS,
    blank,
    box,
    cells,
    require_drawable,
    require_positive,
    write,
)
from gemmlab.teaching.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    PALETTE,
    PAPER,
    Picture,
    new_figure,
    styled,
    tint,
)

Size = tuple[int, int]


def _tiled(axes: Axes, corner: tuple[float, float], whole: Size, tile: Size) -> None:
    """A matrix of `whole` (rows, columns), ruled into tiles if they are few enough to see."""
    (x, y), (rows, columns) = corner, whole
    box(axes, corner, (columns, rows), PALE, linewidth=0)
    box(axes, corner, (columns, rows), "none", edgecolor=GREY, zorder=2.5)
    if max(rows / tile[0], columns / tile[1]) <= 64:
        rule = {"colors": PAPER, "linewidths": 1.2, "zorder": 2}
        axes.hlines(y + np.arange(tile[0], rows, tile[0]), x, x + columns, **rule)  # type: ignore[arg-type]
        axes.vlines(x + np.arange(tile[1], columns, tile[1]), y, y + rows, **rule)  # type: ignore[arg-type]


@styled()
def product(
    shape: tuple[int, int, int],
    tile: tuple[int, int, int] = (1, 1, 1),
    at: Size = (1, 2),
    step: int | None = None,
) -> Picture:
    """The strips of A and B that make one tile of D. `shape` is (M, N, K), `tile` (BM, BN, BK).

    `at` is the tile's (row, column) among the tiles; `step` marks that step along K.
    """
    (m, n, k), (tile_m, tile_n, tile_k) = shape, tile
    require_positive(shape=min(shape), tile=min(tile))
    top, left = min(at[0], (m - 1) // tile_m) * tile_m, min(at[1], (n - 1) // tile_n) * tile_n
    height, width = min(tile_m, m - top), min(tile_n, n - left)
    inset = k + 0.05 * (max(m, n) + k)  # B stands above D, and A to its left

    figure = new_figure(6.5, 4.8)
    axes = figure.subplots()
    blank(axes, inset + n, inset + m)
    _tiled(axes, (0, inset), (m, k), (tile_m, tile_k))
    _tiled(axes, (inset, 0), (k, n), (tile_k, tile_n))
    _tiled(axes, (inset, inset), (m, n), (tile_m, tile_n))
    box(axes, (0, inset + top), (k, height), tint(BLUE), linewidth=0)
    box(axes, (inset + left, 0), (width, k), tint(ORANGE), linewidth=0)
    box(axes, (inset + left, inset + top), (width, height), GREEN, zorder=3)
    if step is not None:
        if not 0 <= step * tile_k < k:
            raise ValueError(f"step must be from 0 to {(k - 1) // tile_k}, not {step}")
        start, depth = step * tile_k, min(tile_k, k - step * tile_k)
        box(axes, (start, inset + top), (depth, height), BLUE, zorder=3)
        box(axes, (inset + left, start), (width, depth), ORANGE, zorder=3)
    gap = (inset - k) / 2
    write(axes, -gap, inset + m / 2, f"A\nM×K\n{m}×{k}", 13, ha="right", va="center")
    write(axes, inset + n + gap, k / 2, f"B\nK×N\n{k}×{n}", 13, ha="left", va="center")
    write(axes, inset + n + gap, inset + m / 2, f"D\nM×N\n{m}×{n}", 13, ha="left", va="center")
    return Picture(figure, f"the rows of A and columns of B behind a {tile_m}×{tile_n} tile of D")


@styled()
def hierarchy(whole: Size | Plan, /, **levels: Size) -> Picture:
    """D of shape (M, N) cut into ever smaller tiles, each level a close-up of the one before.

    Name the levels, largest first: `block=(128, 128), warp=(64, 32), thread=(8, 8)`. In place of
    the shape, a `gl.plan` brings its own levels, and any that are named come after them.
    """
    if isinstance(whole, Plan):
        sizes = levels = _planned_levels(whole) | levels
    else:
        sizes = {"D": whole, **levels}
    if not levels:
        raise ValueError("there are no tiles to draw: name a level, such as block=(128, 128)")
    require_positive(**{name: min(size) for name, size in sizes.items()})
    for (outer, size), (inner, tile) in pairwise(levels.items()):
        if size[0] % tile[0] or size[1] % tile[1]:
            raise ValueError(f"{inner} tiles of {tile} do not cover a {outer} tile of {size}")

    figure = new_figure(min(10.5, 3 * len(sizes)), 3.4)
    figure.get_layout_engine().set(wspace=0.12)  # type: ignore[union-attr, call-arg]
    panels = figure.subplots(1, len(sizes), squeeze=False)[0]
    zoomed: list[tuple[float, float]] = []  # the right-hand corners of the tile to enlarge
    colours = dict(zip(levels, cycle(PALETTE)))
    steps = pairwise([*sizes.items(), ("element", (1, 1))])
    for level, ((name, size), (part, tile)) in enumerate(steps):
        axes, (rows, columns), side = panels[level], size, max(size)
        blank(axes, side, side)
        x, y = (side - columns) / 2, (side - rows) / 2
        _tiled(axes, (x, y), size, tile)
        axes.set_title(f"{name}{' tile' * (name in levels)}\n{rows}×{columns}", weight="bold")
        axes.set_xlabel(f"{-(-rows // tile[0])}×{-(-columns // tile[1])} {part}s")
        if name in levels:
            box(axes, (x, y), (columns, rows), tint(colours[name]), linewidth=0)
        for near, far in zip(zoomed, (y, y + rows), strict=False):
            frames = panels[level - 1].transData, axes.transData
            line = ConnectionPatch(near, (x, far), *frames, color=GREY, linestyle=":")
            figure.add_artist(line).set_in_layout(False)
        if part in levels:
            height, width = min(tile[0], rows), min(tile[1], columns)
            left = x + max(0, columns // tile[1] - 1) * tile[1]
            box(axes, (left, y), (width, height), colours[part], zorder=3)
            zoomed = [(left + width, y), (left + width, y + height)]
    names = ", ".join(f"{name} {size[0]}×{size[1]}" for name, size in levels.items())
    return Picture(figure, f"the tile hierarchy: {names}")


def _planned_levels(plan: Plan) -> dict[str, Size]:
    settings = {"block": ("BM", "BN"), "warp": ("WM", "WN"), "thread": ("TM", "TN")}
    return {
        level: (int(plan.defines[rows]), int(plan.defines[columns]))
        for level, (rows, columns) in settings.items()
        if rows in plan.defines and columns in plan.defines
    }


@styled()
def block_order(tiles: Size, *groups: int, running: int = 16) -> Picture:
    """The rasterisation of D's (rows, columns) `tiles`, for each group height.

    Blocks walk down a group of tile rows, then across. The first `running` are coloured.
    """
    groups = groups or (1, 4)
    require_positive(tiles=min(tiles), groups=min(groups), running=running)
    require_drawable(max(tiles), 64, "tiles to a side")
    row, column = np.indices(tiles)
    cell = min(0.42, 9.5 / (len(groups) * tiles[1]), 4.2 / tiles[0])

    figure = new_figure(len(groups) * max(3.4, cell * tiles[1] + 0.4), cell * tiles[0] + 1)
    for axes, group in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups, strict=True):
        first = row // group * group
        order = first * tiles[1] + column * np.minimum(group, tiles[0] - first) + row - first
        live = order < running
        labels = order if cell > 0.25 else None
        cells(axes, np.where(live, tint(GREEN, 0.6), PALE), labels, min(12, 30 * cell))
        axes.set_title("row by row" if group == 1 else f"in groups of {group} rows", weight="bold")
        strips = f"{live.any(axis=1).sum()} of A and {live.any(axis=0).sum()} of B"
        axes.set_xlabel(f"strips that {live.sum()} blocks read:\n{strips}")
    return Picture(figure, f"the order of blocks over {tiles[0]}×{tiles[1]} tiles")


@styled()
def split_k(slices: int = 4, *, serial: bool = False) -> Picture:
    """K cut into slices, whose products are summed by a second kernel or, if `serial`, in turn."""
    require_positive(slices=slices)
    require_drawable(slices, len(TINTS), "slices")
    figure = new_figure(10, 3.6)
    axes = figure.subplots()
    blank(axes, 20, 7)
    arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": 1.8}
    length, spacing = 5.6 / slices, 9.6 / slices
    side = min(1.6, 0.65 * spacing)
    for index in range(slices):
        colour, x = TINTS[index], 10.4 + (index + 0.5) * spacing
        box(axes, (index * length, 2.9), (length, 1.6), colour, index)
        box(axes, (6.6, 0.9 + index * length), (1.6, length), colour, index)
        box(axes, (x - side / 2, 1.4), (side, side), colour, index)
        if not serial:
            axes.annotate("", (15.2 + (x - 15.2) / 8, 4.9), (x, 1.4 + side), arrowprops=arrow)
            continue
        box(axes, (x - side / 2, 4.2), (side, side), PALE, "D")
        axes.annotate("", (x, 4.2), (x, 1.4 + side), arrowprops=arrow)
        if index:
            y = 4.2 + side / 2
            axes.annotate("", (x - side / 2, y), (x - spacing + side / 2, y), arrowprops=arrow)
    if serial:
        write(axes, 15.2, 6.5, "each waits at a semaphore, then adds to the same tile")
    else:
        box(axes, (14.4, 4.9), (1.6, 1.6), PALE, "D")
        write(axes, 16.3, 5.7, "a reduction kernel\nadds them up", ha="left", va="center")
    write(axes, 2.8, 2.4, "A, cut along K", 13)
    write(axes, 7.4, 0.4, "B, cut along K", 13)
    write(axes, 15.2, 0.8, "one block and one partial product per slice", 13)
    write(axes, 6.1, 3.7, "×", 18)
    write(axes, 9.3, 3.7, "→", 22)
    return Picture(figure, f"{'serial' if serial else 'parallel'} split-K in {slices} slices")
