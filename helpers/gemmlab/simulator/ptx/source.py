"""Places in the CUDA source, as `-lineinfo` records them."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath

from gemmlab.errors import KernelError
from gemmlab.findings import Finding, Kind, Site
from gemmlab.line_info import is_library


@dataclass(frozen=True)
class Location:
    """A source line, and the call that it was inlined into."""

    file: str
    line: int
    caller: "Location | None" = None
    column: int = field(default=0, compare=False)  # 0 for code that the compiler made up

    @property
    def blamed(self) -> "Location":
        """The innermost line that the kernel's author would call their own."""
        if self.caller and (is_library(self.file) or self.line == 0):
            return self.caller.blamed
        return self

    @property
    def label(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    def called_from(self, call: "Location") -> "Location":
        return replace(self, caller=self.caller.called_from(call) if self.caller else call)

    def chain(self) -> list[str]:
        """Every line from the innermost to the kernel's."""
        return [self.label, *(self.caller.chain() if self.caller else [])]

    def columns(self) -> list[int]:
        return [self.column, *(self.caller.columns() if self.caller else [])]

    def site(self) -> Site:
        return Site(file=self.blamed.file, line=self.blamed.line, chain=tuple(self.chain()))

    def fault(self, kind: Kind, text: str) -> KernelError:
        """An error at this line that is no one thread's."""
        return KernelError(Finding(**vars(self.site()), kind=kind, message=f"{self}: {text}"))

    def __str__(self) -> str:
        return self.blamed.label
