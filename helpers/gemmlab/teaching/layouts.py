"""Which lane holds which element of a matrix instruction's operand."""

import os
import re
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from gemmlab.simulator.instructions.matrix.fragments import WARP, Fragment, fragment
from gemmlab.simulator.instructions.tcgen05.layouts import MOVE_SHAPES, moved_cells
from gemmlab.teaching.draw.shapes import TINTS, box, cells, number_sides
from gemmlab.teaching.style import Picture, new_figure, styled
from gemmlab.teaching.tensor_memory import AccumulatorLayout

_LABELLED_COLUMNS = 32  # in a wider picture the numbers would be too small to read
_MOVE = re.compile(r"tcgen05\.(?:ld|st)\.(32x32b|16x64b|16x128b|16x256b)\.x(1|2|4|8|16|32)")
_ACCUMULATOR = re.compile(r"tcgen05\.mma(?:\.cta_group::([12]))?\.m(\d+)n(\d+)")


def _moved(instruction: str) -> Fragment:
    """Its rows are lanes of tensor memory."""
    if not (found := _MOVE.fullmatch(instruction)):
        raise ValueError(
            f"no layout is known for {instruction!r}. Names for tcgen05 are like "
            "tcgen05.ld.16x256b.x2, tcgen05.mma.m64n32 and tcgen05.mma.cta_group::2.m256n128"
        )
    return Fragment(*moved_cells(found[1], MOVE_SHAPES[found[1]] * int(found[2])), 1)


class Layout:
    """A fragment's layout. It prints as text, and a notebook draws it.

    `matrix[row, column]` is element `element[row, column]` of thread `thread[row, column]`.
    """

    def __init__(self, instruction: str, operand: str, lane: int | None) -> None:
        is_move = instruction.startswith("tcgen05")
        self._fragment = _moved(instruction) if is_move else fragment(instruction, operand)
        self.thread, self.element = self._fragment.holders()
        threads = len(self._fragment.rows)
        self._holder = "lane" if threads == WARP and not is_move else "thread"
        if lane is not None and not 0 <= lane < threads:
            raise ValueError(f"lane must be from 0 to {threads - 1}, not {lane}")
        self._lane = lane
        self._stacked = "matrix" in instruction
        what = instruction if self._stacked or is_move else f"{operand} of {instruction}"
        self.title = "{} ({}×{})".format(what, *self.thread.shape)

    def held_by(self, lane: int) -> list[tuple[int, int]]:
        """The (row, column) of each element that `lane` holds, in the order of its registers."""
        rows, columns = self._fragment.rows[lane], self._fragment.columns[lane]
        return list(zip(rows.tolist(), columns.tolist(), strict=True))

    def __repr__(self) -> str:
        one_each = not self.element.any()
        labels = self.thread.astype(str)
        if not one_each:
            labels = np.char.add(np.char.add(labels, ":"), self.element.astype(str))
        width = np.char.str_len(labels).max() + 1
        lines = [f"{self.title}, as {self._holder}{'' if one_each else ':element'}"]
        lines.append("    " + "".join(f"{column:>{width}}" for column in range(labels.shape[1])))
        for index, row in enumerate(labels):
            lines.append(f"{index:>2} |" + "".join(f"{label:>{width}}" for label in row))
        return "\n".join(lines)

    @styled()
    def picture(self) -> Picture:
        """Each cell names its holder. Colours tell registers apart, or a warpgroup's warps."""
        by_warp = len(self._fragment.rows) > WARP
        group = self.thread // WARP if by_warp else self.element // self._fragment.per_register
        rows, columns = self.thread.shape
        labelled = columns <= _LABELLED_COLUMNS
        # Tall layouts are cut into bands that stand side by side: a warp's rows, or an 8×8 matrix.
        band = 8 if self._stacked else 16 if by_warp and columns <= 16 else rows
        across = max(1, min(rows // band, _LABELLED_COLUMNS // columns))
        down = rows // band // across
        width = min(0.42, 9 / (across * columns))
        height = min(width, (5.2 if by_warp else 4.4) / (down * band))
        font = min(13, (28 if by_warp else 34) * width, 58 * height)

        figure = new_figure(
            max(5.5, across * (width * columns + 0.4)), down * (height * band + 0.3) + 0.85
        )
        panels = figure.subplots(down, across, squeeze=False).ravel()
        for top, axes in zip(range(0, rows, band), panels, strict=True):
            labels = self.thread[top : top + band] if labelled else None
            cells(axes, TINTS[group[top : top + band] % len(TINTS)], labels, font)
            axes.set_aspect(height / width)
            number_sides(axes, band, columns, top)
        key = [
            Patch(color=TINTS[index], label=self._name_group(index, by_warp))
            for index in np.unique(group)[: len(TINTS)]
        ]
        if self._lane is not None:
            for row, column in self.held_by(self._lane):
                box(
                    panels[row // band],
                    (column, row % band),
                    (1, 1),
                    "none",
                    linewidth=2.2,
                    zorder=4,
                )
            key.append(Patch(fill=False, linewidth=2.2, label=f"{self._holder} {self._lane}"))
        figure.legend(
            handles=key, loc="outside lower center", ncols=5, handlelength=1, columnspacing=1
        )
        figure.suptitle(f"{self.title}, by {self._holder}")
        return Picture(figure, f"which {self._holder} holds each element of {self.title}")

    def _name_group(self, index: int, by_warp: bool) -> str:
        if by_warp:
            return f"warp {index}"
        return f"{'element' if self._fragment.per_register == 1 else 'register'} {index}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a .png, .svg or .pdf file."""
        self.picture().save(path)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data, metadata = self.picture()._repr_mimebundle_()
        if self.thread.shape[1] <= _LABELLED_COLUMNS:
            data["text/plain"] = repr(self)
        return data, metadata


def layout(
    instruction: str, operand: str = "D", *, lane: int | None = None
) -> Layout | AccumulatorLayout:
    """The layout of operand "A", "B", "C" or "D" of an instruction such as "mma.m8n8k4.f64".

    Other names are like "wmma.m16n16k16.f16", "wgmma.m64n8k16.f16", "ldmatrix.x4" and
    "tcgen05.ld.16x256b.x2". The picture outlines the elements of `lane`, which `held_by` lists.
    For "tcgen05.mma.m128n64" or "tcgen05.mma.cta_group::2.m256n128", it shows where D lies in
    tensor memory.
    """
    if found := _ACCUMULATOR.fullmatch(instruction):
        if operand not in ("C", "D") or lane is not None:
            raise ValueError("no thread holds an operand of tcgen05.mma: ask for D, with no lane")
        return AccumulatorLayout(int(found[2]), int(found[3]), int(found[1] or 1))
    return Layout(instruction, operand, lane)
