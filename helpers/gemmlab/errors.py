"""The two errors that gemmlab adds to Python's own."""

from .findings import Finding


class CompileError(Exception):
    """A kernel did not compile. The message has the file, the line and the compiler's text."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.file = file
        self.line = line


class KernelError(Exception):
    """A running kernel faulted. From the simulator it names the line, the block and the thread."""

    def __init__(self, message: str | Finding) -> None:
        super().__init__(str(message))
        self.finding = message if isinstance(message, Finding) else None
