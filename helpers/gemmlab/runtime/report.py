"""What gl.profile counted, as numbers and as a table beside the source."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from .recording import Launch

Place = tuple[str, int]

BYTES = "global_load_bytes", "global_store_bytes"  # as the program asks, so always from the PTX
LOCAL = "local_load_sectors", "local_store_sectors"  # only SASS has spills
_COLUMNS = (
    "global_load_sectors",
    "global_store_sectors",
    "shared_load_wavefronts",
    "shared_store_wavefronts",
    "shared_copy_wavefronts",
    *LOCAL,
)


class Report:
    """Counts of work, summed over the launches. `report[i]` is launch i alone.

    counters    totals, from the H100's SASS; shared and global costs have twins named `ideal_...`
    lines       the same for each (file, line)
    counted     "SASS", or "PTX" if some launch's SASS could not be followed
    notes       sentences that say why, and what else is not exact
    opcodes     how often a warp executed each PTX instruction
    samples     for each (file, line), its costliest accesses in the PTX, lane by lane
    bytes_read  bytes that the kernels asked for from each array argument, by its name
    result      what the profiled function returned
    """

    def __init__(self, launches: list[Launch], blocks: dict[str, set[int]], result: Any) -> None:
        self.launches, self.result, self._blocks = launches, result, blocks
        read: Counter[int] = Counter()
        self.opcodes: Counter[str] = Counter()
        self.samples: dict[Place, list[Any]] = {}
        for counts in (launch.counts.ptx for launch in launches):
            read.update(counts.bytes_read)
            self.opcodes.update(counts.opcodes)
            for place, accesses in counts.samples.items():
                self.samples.setdefault(place, []).extend(accesses)
        self.bytes_read = {name: sum(int(read[b]) for b in held) for name, held in blocks.items()}

    @cached_property
    def counters(self) -> dict[str, int]:
        return self._sum(launch.counts.counted.totals for launch in self.launches)

    @cached_property
    def lines(self) -> dict[Place, dict[str, int]]:
        found = defaultdict(list)
        for launch in self.launches:
            for place, line in launch.counts.counted.lines.items():
                found[place].append(line)
        return {place: self._sum(found[place]) for place in sorted(found)}

    @cached_property
    def counted(self) -> str:
        return "PTX" if any(launch.counts.counted.why_ptx for launch in self.launches) else "SASS"

    @cached_property
    def notes(self) -> list[str]:
        notes = []
        for launch in self.launches:
            name, counted = launch.kernel.name, launch.counts.counted
            if counted.why_ptx:
                notes.append(
                    f"{name} is counted in PTX, which has no spills and may have more loads. "
                    f"Its SASS cannot be followed: {counted.why_ptx}."
                )
            elif counted.guesses:
                notes.append(
                    f"warp_instructions of {name} is approximate: data chooses the arithmetic at "
                    f"{', '.join(counted.guesses)}."
                )
        return list(dict.fromkeys(notes))

    def _sum(self, parts: Iterable[dict[str, int]]) -> dict[str, int]:
        total: Counter[str] = Counter()
        for part in parts:
            total.update(part)
        unknown = LOCAL if self.counted == "PTX" else ()
        return {name: int(count) for name, count in total.items() if name not in unknown}

    def _footer(self) -> list[str]:
        is_sass = [not launch.counts.counted.why_ptx for launch in self.launches]
        subject = "Counted" if all(is_sass) else "The other launches are counted"
        return self.notes + [f"{subject} in the H100's SASS."] * any(is_sass)

    def __getitem__(self, index: int) -> "Report":
        return Report([self.launches[index]], self._blocks, self.result)

    def source(self, file: str, line: int) -> str:
        """The text of one line, as it was compiled."""
        lines = (launch.kernel.module.build.line(file, line) for launch in self.launches)
        return next(filter(None, lines), "")

    def __repr__(self) -> str:
        rows = [[cell[0] for cell in row] for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = (
            "  ".join(
                [place.ljust(widths[0]), *map(str.rjust, counts, widths[1:]), source]
            ).rstrip()
            for place, *counts, source in rows
        )
        return "\n".join([*table, *self._footer()])

    def _repr_html_(self) -> str:
        heading, *rows = self._table()
        cells = ["".join(f'<th style="text-align:left">{text}</th>' for text, _ in heading)]
        for (place, _), *counts, (source, _) in rows:
            cells.append(
                _cell(html.escape(place))
                + "".join(_cell(f"<mark>{text}</mark>" if over else text) for text, over in counts)
                + f'<td style="text-align:left"><code>{html.escape(source)}</code></td>'
            )
        table = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table>{table}</table><p>{html.escape(' '.join(self._footer()))}</p>"

    def _table(self) -> list[list[tuple[str, bool]]]:
        """Rows of (text, whether it is above its ideal), for the lines that touch memory."""
        names = [name for name in _COLUMNS if self.counters.get(name)]

        def row(place: str, counts: dict[str, int], source: str) -> list[tuple[str, bool]]:
            cells = (_figure(counts.get(name, 0), counts.get(f"ideal_{name}")) for name in names)
            return [(place, False), *cells, (source, False)]

        rows = [[(text.replace("_", " "), False) for text in ("line", *names, "source")]]
        for (file, line), counts in self.lines.items():
            if any(counts.get(name) for name in names):
                rows.append(row(f"{Path(file).name}:{line}", counts, self.source(file, line)))
        return [*rows, row("total", self.counters, "")]


def _figure(count: int, ideal: int | None) -> tuple[str, bool]:
    text = f"{count:,}" if ideal is None else f"{count:,} (ideal {ideal:,})"
    return text if count else "", count > (ideal or 0)


def _cell(markup: str) -> str:
    return f'<td style="text-align:left;white-space:nowrap">{markup}</td>'
