"""The reader's answer on disk, and the versions that it replaced.

The file is the one answer. An editor, a notebook cell and `.reset()` may all write it, and Run All
repeats the last two unasked. A hidden record beside the file tells a repeat from something new.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from gemmlab import runtime, upgrading
from gemmlab.files import write_whole
from gemmlab.runtime.notices import announce

ATTEMPTS = Path("attempts")
# A cell replaces its own text at every change. Those versions would crowd the answers.
_DRAFTS = "drafts"


@dataclass
class _Record:
    edits: list[int] = field(default_factory=list)  # the numbers of the calls made so far
    resets: list[int] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)  # a digest of each text that any cell has held
    writer: str | None = None  # the cell that saved last, if the notebook names its cells
    drafts: list[str] = field(default_factory=list)  # what it saved with no other writer between


class Attempt:
    """`attempts/NAME.cu` under the current folder. It starts as the stub."""

    def __init__(self, name: str, stub: str) -> None:
        self.stub = stub
        self.path = (ATTEMPTS / f"{name}.cu").absolute()
        self._record_path = self.path.with_name(f".{name}.json")
        if (renewed := upgrading.renewed_attempt(code := self.read())) != code:
            self._store(self._load())  # or the kept version would pass for a reset
            if kept := self._replace(renewed, self.path.parent):
                announce(f"Upgraded {self.shown()}. The one for 0.1.0 is in {self.shown(kept)}.")

    def start(self) -> None:
        """Write the stub, unless the file holds something."""
        if not self.path.exists() or not self.path.stat().st_size:
            self.path.parent.mkdir(exist_ok=True)
            write_whole(self.path, self.stub)

    def read(self) -> str:
        self.start()
        return runtime.read_source(self.path)

    def shown(self, path: Path | None = None) -> Path:
        """The answer's path, or that of a kept version, as seen from the notebook."""
        return (path or self.path).relative_to(self.path.parents[1])

    def holds(self, code: str) -> bool:
        return _digest(self.read()) == _digest(code)

    @property
    def edits(self) -> list[int]:
        return self._load().edits

    @property
    def resets(self) -> list[int]:
        return self._load().resets

    def open_cell(self, number: int) -> str:
        """The text for a new cell. Cells opened before it can only save something new."""
        record, code = self._load(), self.read()
        record.edits.append(number)
        record.seen.append(_digest(code))
        record.drafts = []
        self._store(record)
        return code

    def is_stale(self, code: str, cell: str | None) -> bool:
        """Whether saving this cell would bring back an old text, other than by the cell's undo."""
        record = self._load()
        if self.holds(code) or _digest(code) in self._drafts_of(cell, record):
            return False
        return _digest(code) in (*record.seen, _digest(self.stub))

    def save(self, code: str, cell: str | None) -> Path | None:
        """Make a cell's text the answer. Returns where the version that it replaced is kept."""
        record = self._load()
        drafts = self._drafts_of(cell, record)
        kept = self._replace(code, self.path.parent / _DRAFTS if drafts else self.path.parent)
        record.seen = sorted({*record.seen, _digest(code)})
        record.writer, record.drafts = cell, sorted({*drafts, _digest(code)} - {_digest(self.stub)})
        self._store(record)
        return kept

    def reset(self, number: int) -> Path | None:
        """Make the stub the answer. Returns where the version that it replaced is kept."""
        record = self._load()
        kept = self._replace(self.stub, self.path.parent)
        record.resets, record.drafts = sorted({*record.resets, number}), []
        self._store(record)
        return kept

    def _drafts_of(self, cell: str | None, record: _Record) -> list[str]:
        undisturbed = cell == record.writer and _digest(self.read()) in record.drafts
        return record.drafts if undisturbed else []

    def _replace(self, code: str, folder: Path) -> Path | None:
        if self.holds(code):
            return None
        kept = None if self.holds(self.stub) else self._keep(folder)
        write_whole(self.path, code)
        return kept

    def _keep(self, folder: Path) -> Path:
        """Copy the answer to the first free number, unless a copy of it is there already."""
        contents = self.path.read_bytes()
        folder.mkdir(exist_ok=True)
        copies = (folder / f"{self.path.stem}.{number}.cu" for number in count(1))
        kept = next(copy for copy in copies if not copy.exists() or copy.read_bytes() == contents)
        write_whole(kept, contents)
        return kept

    def _load(self) -> _Record:
        try:
            return _Record(**json.loads(self._record_path.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            # Without its record, a folder shows a reset by the version that was kept.
            return _Record(resets=[1] if self.path.with_suffix(".1.cu").exists() else [])

    def _store(self, record: _Record) -> None:
        if record != self._load() or not self._record_path.exists():
            write_whole(self._record_path, json.dumps(asdict(record)))


def _digest(code: str) -> str:
    """Notebooks and editors differ over the blank space at a text's end, so that is left out."""
    return hashlib.sha256(code.rstrip().encode()).hexdigest()[:16]
