"""The few shapes that every picture is made of. The y axis points down, like a matrix's rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from gemmlab.teaching.style import GREY, INK, PALETTE, PAPER, tint

TINTS = np.array([tint(colour) for colour in PALETTE])


def require_positive(**sizes: float) -> None:
    for name, size in sizes.items():
        if size <= 0:
            raise ValueError(f"{name} must be positive, not {size}")


def require_drawable(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"{count} {what} are too many to draw; the limit is {limit}")


def blank(axes: Axes, width: float, height: float, square: bool = True) -> None:
    """Make `axes` an empty sheet with its origin at the top left."""
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axes.set_aspect("equal" if square else "auto")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def write(axes: Axes, x: float, y: float, text: object, size: float = 12, **options: Any) -> None:
    """Centred text, taken literally even if it has dollar signs."""
    options = {"ha": "center", "va": "center_baseline", **options}
    axes.text(x, y, str(text), size=size, parse_math=False, **options)


def box(
    axes: Axes,
    corner: tuple[float, float],
    size: tuple[float, float],
    colour: str,
    label: object = "",
    font: float = 12,
    **options: Any,
) -> None:
    """A rectangle from its top-left (x, y) and its (width, height)."""
    options = {"edgecolor": INK, "linewidth": 1, "clip_on": False, **options}
    axes.add_patch(Rectangle(corner, *size, facecolor=colour, **options))
    if label != "":
        write(axes, corner[0] + size[0] / 2, corner[1] + size[1] / 2, label, font)


def cells(
    axes: Axes,
    colours: ArrayLike,
    labels: ArrayLike | None = None,
    font: float = 11,
    square: bool = True,
) -> None:
    """Fill `axes` with a table of unit cells, given a colour and a label for each."""
    names, index = np.unique(colours, return_inverse=True)
    rows, columns = np.shape(colours)
    pixels = np.array([to_rgb(str(name)) for name in names])[index.reshape(rows, columns)]
    axes.imshow(pixels, extent=(0, columns, rows, 0), interpolation="nearest")
    blank(axes, columns, rows, square)
    if labels is not None or max(rows, columns) <= 48:
        across = [[(0, row), (columns, row)] for row in range(1, rows)]
        down = [[(column, 0), (column, rows)] for column in range(1, columns)]
        axes.add_collection(LineCollection(across + down, colors=PAPER, linewidths=0.8))
    box(axes, (0, 0), (columns, rows), "none", edgecolor=GREY, zorder=3)
    if labels is not None:
        for (row, column), label in np.ndenumerate(labels):
            if label != "":
                write(axes, column + 0.5, row + 0.5, label, font, in_layout=False)


def number_sides(axes: Axes, rows: int, columns: int, first_row: int = 0) -> None:
    """Number a table's rows down its left and its columns along its top."""
    for axis, count, first in (axes.yaxis, rows, first_row), (axes.xaxis, columns, 0):
        shown = range(0, count, 1 if count <= 16 else 2 ** int(np.log2(count - 1) - 3))
        labels = [str(first + index) for index in shown]
        axis.set_ticks([index + 0.5 for index in shown], labels, size=10, color=GREY)
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.tick_params(length=0)
