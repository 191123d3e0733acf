"""What gl.profile counted, as numbers and as a table beside the source."""

import html
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from .recording import Launch

Place = tuple[str, int]

_HEADINGS = {
    "global_load_sectors": "global load sectors",
    "global_store_sectors": "global store sectors",
    "shared_load_wavefronts": "shared load wavefronts",
    "shared_store_wavefronts": "shared store wavefronts",
}


class Report:
    """Counts of PTX-level work, summed over the launches. `report[i]` is launch i alone.

    counters    totals; each memory counter has a twin named `ideal_...`
    lines       the same for each (file, line)
    opcodes     how often a warp executed each instruction
    samples     for each (file, line), its costliest accesses, lane by lane
    bytes_read  bytes that the kernels asked for from each array argument, by its name
    result      what the profiled function returned
    """

    def __init__(self, launches: list[Launch], blocks: dict[str, set[int]], result: Any) -> None:
        self.launches, self.result, self._blocks = launches, result, blocks
        totals: Counter[str] = Counter()
        lines: defaultdict[Place, Counter[str]] = defaultdict(Counter)
        read: Counter[int] = Counter()
        self.opcodes: Counter[str] = Counter()
        self.samples: dict[Place, list[Any]] = {}
        for counts in (launch.counts for launch in launches):
            totals.update(counts.totals)
            read.update(counts.bytes_read)
            self.opcodes.update(counts.opcodes)
            for place, line in counts.lines.items():
                lines[place].update(line)
            for place, accesses in counts.samples.items():
                self.samples.setdefault(place, []).extend(accesses)
        self.counters = {name: int(count) for name, count in totals.items()}
        self.lines = {place: dict(lines[place]) for place in sorted(lines)}
        self.bytes_read = {name: sum(int(read[b]) for b in held) for name, held in blocks.items()}

    def __getitem__(self, index: int) -> "Report":
        return Report([self.launches[index]], self._blocks, self.result)

    def source(self, file: str, line: int) -> str:
        """The text of one line, as it was compiled."""
        lines = (launch.kernel.module.build.line(file, line) for launch in self.launches)
        return next(filter(None, lines), "")

    def __repr__(self) -> str:
        rows = [[cell[0] for cell in row] for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                [place.ljust(widths[0]), *map(str.rjust, counts, widths[1:]), source]
            ).rstrip()
            for place, *counts, source in rows
        )

    def _repr_html_(self) -> str:
        heading, *rows = self._table()
        cells = ["".join(f'<th style="text-align:left">{text}</th>' for text, _ in heading)]
        for (place, _), *counts, (source, _) in rows:
            cells.append(
                _cell(html.escape(place))
                + "".join(_cell(f"<mark>{text}</mark>" if over else text) for text, over in counts)
                + f'<td style="text-align:left"><code>{html.escape(source)}</code></td>'
            )
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"

    def _table(self) -> list[list[tuple[str, bool]]]:
        """Rows of (text, whether it is above its ideal), for the lines that touch memory."""
        names = [name for name in _HEADINGS if self.counters.get(name)]

        def row(place: str, counts: dict[str, int], source: str) -> list[tuple[str, bool]]:
            pairs = ((counts.get(name, 0), counts.get(f"ideal_{name}", 0)) for name in names)
            cells = ((f"{n:,} (ideal {ideal:,})" if n else "", n > ideal) for n, ideal in pairs)
            return [(place, False), *cells, (source, False)]

        rows = [[(text, False) for text in ("line", *(_HEADINGS[n] for n in names), "source")]]
        for (file, line), counts in self.lines.items():
            if any(counts.get(name) for name in names):
                rows.append(row(f"{Path(file).name}:{line}", counts, self.source(file, line)))
        return [*rows, row("total", self.counters, "")]


def _cell(markup: str) -> str:
    return f'<td style="text-align:left;white-space:nowrap">{markup}</td>'
