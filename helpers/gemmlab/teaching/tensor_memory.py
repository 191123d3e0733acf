"""Where `tcgen05.mma` puts each element of D in tensor memory."""

import os
from typing import Any

import numpy as np

from gemmlab.simulator.checks.tensor_memory import LANES
from gemmlab.simulator.instructions.tcgen05.layouts import accumulator_cells
from gemmlab.teaching.draw.shapes import TINTS, blank, box
from gemmlab.teaching.style import PALE, Picture, new_figure, styled


class AccumulatorLayout:
    """`D[i, j]` is in `lane[i, j]` and `column[i, j]` of the tensor memory of `block[i, j]`."""

    def __init__(self, m: int, n: int, blocks: int) -> None:
        if m not in (64 * blocks, 128 * blocks) or n % (8 * blocks) or not 0 < n <= 256:
            raise ValueError(
                f"with cta_group::{blocks}, M is {64 * blocks} or {128 * blocks}, "
                f"and N is a multiple of {8 * blocks} up to 256"
            )
        cells = np.broadcast_arrays(*accumulator_cells(m // blocks, n, blocks == 2))
        self.lane, self.column = (np.tile(each, (blocks, 1)) for each in cells)
        self.block = np.indices((m, n))[0] // (m // blocks)
        self.title = f"D of tcgen05.mma.cta_group::{blocks} ({m}×{n}) in tensor memory"

    def _pieces(self) -> list[tuple[int, int, int, str]]:
        """The block, first lane, height and contents of each piece that lies together."""
        m, n = self.lane.shape
        width = int(self.column.max()) + 1
        tops = [0, *(np.flatnonzero(np.diff(self.lane[:, 0]) != 1) + 1).tolist()]
        return [
            (
                int(self.block[top, left]),
                int(self.lane[top, left]),
                end - top,
                f"D[{top}:{end}, {left}:{left + width}]",
            )
            for top, end in zip(tops, [*tops[1:], m], strict=True)
            for left in range(0, n, width)
        ]

    def __repr__(self) -> str:
        lines = [
            f"block {block}, lanes {lane:3} to {lane + height - 1:3}: {part}"
            for block, lane, height, part in self._pieces()
        ]
        return "\n".join([self.title, *lines])

    @styled()
    def picture(self) -> Picture:
        blocks, width = int(self.block.max()) + 1, int(self.column.max()) + 1
        figure = new_figure(7.5, 3.8)
        panels = figure.subplots(1, blocks, squeeze=False, sharey=True)[0]
        for block, axes in enumerate(panels):
            blank(axes, width, LANES, square=False)
            box(axes, (0, 0), (width, LANES), PALE)
            axes.set(xticks=[0, width], xlabel=f"columns of block {block}")
        panels[0].set(yticks=range(0, LANES + 1, 32), ylabel="lanes")
        for index, (block, lane, height, part) in enumerate(self._pieces()):
            box(panels[block], (0, lane), (width, height), TINTS[index], part)
        figure.suptitle(self.title)
        return Picture(figure, self.title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a .png, .svg or .pdf file."""
        self.picture().save(path)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data, metadata = self.picture()._repr_mimebundle_()
        return data | {"text/plain": repr(self)}, metadata
