"""The two errors that gemmlab adds to Python's own, and how a notebook shows them."""

import traceback
from pathlib import Path

from .findings import Finding
from .line_info import quote, source_line

_RED, _PLAIN = "\x1b[31m", "\x1b[0m"


class Diagnosis(Exception):
    """An error whose message says it all, so that gemmlab's own frames would only bury it."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        lines = [f"{_RED}{type(self).__name__}{_PLAIN}: {self}", *getattr(self, "__notes__", [])]
        for frame in traceback.extract_tb(self.__traceback__):
            if _is_readers(frame.filename) and "run_cell_magic(" not in (frame.line or ""):
                is_cell = frame.name == "<module>" and not lines[-1].startswith("from line")
                place = "this cell" if is_cell else frame.name
                lines.append(f"from line {frame.lineno} of {place}: {frame.line}")
        return lines


def _is_readers(file: str) -> bool:
    folders = Path(__file__).parent, Path(traceback.__file__).parent
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not is_installed and not any(map(Path(file).is_relative_to, folders))


class CompileError(Diagnosis):
    """A kernel did not compile. The message has the file, the line and the compiler's text."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        # NVRTC quotes the line itself, but the assembler does not.
        if file and line and (code := source_line(file, line)) and code not in message:
            self.add_note(quote(f"{Path(file).name}:{line}", code))


class KernelError(Diagnosis):
    """A running kernel faulted. From the simulator it names the line, the block and the thread."""

    def __init__(self, cause: str | Finding) -> None:
        super().__init__(cause if isinstance(cause, str) else cause.message)
        self.finding = None if isinstance(cause, str) else cause
        if self.finding and (details := self.finding.details()):
            self.add_note(details)
