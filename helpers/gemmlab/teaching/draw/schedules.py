"""Pictures of work in time: a pipeline's stages, and waves of tiles. Both are schematic."""

import numpy as np

from gemmlab.teaching.draw.shapes import TINTS, blank, box, require_drawable, require_positive
from gemmlab.teaching.style import BLUE, GREY, ORANGE, PAPER, Picture, new_figure, styled, tint


@styled()
def pipeline(
    *stages: int, tiles: int = 6, load: float = 2, compute: float = 1, consumers: int = 0
) -> Picture:
    """A timeline of loading and multiplying K tiles, for each given number of stages.

    A load takes `load` units of time from request to arrival, and loads may overlap each other.
    With `consumers`, the rows are named for a producer and that many consumer warpgroups.
    """
    stages = stages or (1, 2, 3)
    require_positive(stages=min(stages), tiles=tiles, load=load, compute=compute)
    require_drawable(max(stages), len(TINTS), "stages")
    require_drawable(tiles, 16, "tiles")
    workers = [f"consumer {index}" for index in range(consumers)] or ["multiply"]
    timelines = [schedule(buffers, tiles, load, compute) for buffers in stages]
    longest = max(timeline[-1][1] for timeline in timelines) + compute
    heights = [buffers + len(workers) + 0.3 for buffers in stages]

    figure = new_figure(10, 0.31 * sum(heights) + 0.42 * len(stages) + 0.4)
    panels = figure.subplots(len(stages), height_ratios=heights, squeeze=False)[:, 0]
    for axes, buffers, timeline, height in zip(panels, stages, timelines, heights, strict=True):
        blank(axes, longest, height, square=False)
        rows = [buffers + 0.3 + index for index in range(len(workers))]
        idle = {"hatch": "///", "edgecolor": tint(GREY), "linewidth": 0}
        for row in rows:
            box(axes, (0, row), (timeline[-1][1], 0.9), PAPER, **idle)  # type: ignore[arg-type]
        for tile, (requested, started) in enumerate(timeline):
            colour = TINTS[tile % buffers]
            box(axes, (requested, tile % buffers), (load, 0.9), colour, f"load {tile}", 10)
            for row in rows:
                box(axes, (started, row), (compute, 0.9), colour, tile, 11)
        owner = "producer: " if consumers else ""
        names = [f"{owner}stage {index}" for index in range(buffers)] + workers
        axes.set_yticks(np.array([*range(buffers), *rows]) + 0.45, names, size=11)
        axes.set_title(f"{buffers} stage{'s' * (buffers > 1)}", loc="left", weight="bold")
    panels[-1].set_xlabel("time →   (a schematic, not a measurement; hatched: waiting for data)")
    counts = ", ".join(map(str, stages))
    return Picture(figure, f"a schematic timeline of loads and products; stages: {counts}")


def schedule(buffers: int, tiles: int, load: float, compute: float) -> list[tuple[float, float]]:
    """For each tile, when its load is requested and when multiplying it starts."""
    timeline: list[tuple[float, float]] = []
    for tile in range(tiles):
        buffer_free = timeline[tile - buffers][1] + compute if tile >= buffers else 0
        multiplier_free = timeline[-1][1] + compute if timeline else 0
        timeline.append((buffer_free, max(buffer_free + load, multiplier_free)))
    return timeline


@styled()
def waves(*tiles: int, sms: int = 132, blocks_per_sm: int = 1) -> Picture:
    """How each given number of equal tiles fills a GPU, wave after wave."""
    if not tiles:
        raise TypeError("give at least one number of tiles")
    require_positive(tiles=min(tiles), sms=sms, blocks_per_sm=blocks_per_sm)
    places = sms * blocks_per_sm
    counts = [-(-count // places) for count in tiles]
    require_drawable(max(counts), 24, "waves")

    figure = new_figure(10, 0.32 * sum(counts) + 0.45 * len(tiles) + 0.4)
    panels = figure.subplots(len(tiles), height_ratios=counts, squeeze=False)[:, 0]
    for axes, total, wave_count in zip(panels, tiles, counts, strict=True):
        blank(axes, places, wave_count, square=False)
        for wave in range(wave_count):
            busy = min(places, total - wave * places)
            box(axes, (0, wave), (places, 0.85), PAPER, hatch="///", edgecolor=tint(GREY))
            colour = tint(BLUE) if busy == places else tint(ORANGE, 0.7)
            box(axes, (0, wave), (busy, 0.85), colour, busy if busy > places / 40 else "", 11)
        labels = [f"wave {wave + 1}" for wave in range(wave_count)]
        axes.set_yticks(np.arange(wave_count) + 0.42, labels, size=11)
        used = total / (wave_count * places)
        axes.set_title(
            f"{total} tiles: the SMs are busy {used:.0%} of the time", loc="left", weight="bold"
        )
    panels[-1].set_xlabel(f"a schematic: {sms} SMs with room for {places} tiles (hatched: idle)")
    return Picture(figure, f"waves of {', '.join(map(str, tiles))} tiles on {sms} SMs")
