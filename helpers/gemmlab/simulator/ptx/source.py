"""Places in the CUDA source, as `-lineinfo` records them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from gemmlab.errors import KernelError
from gemmlab.findings import Finding, Kind, Site
from gemmlab.line_info import is_library, source_line

_LINES_AROUND_ASSEMBLY = 4


@dataclass
class Origins:
    """The source lines that one function's instructions come from."""

    lines: set[int] = field(default_factory=set)
    has_assembly: bool = False

    @property
    def is_wrapper(self) -> bool:
        return self.has_assembly and len(self.lines) <= _LINES_AROUND_ASSEMBLY


@dataclass(frozen=True)
class Location:
    """A source line, and the call that it was inlined into."""

    file: str
    line: int
    caller: "Location | None" = None
    column: int = field(default=0, compare=False)  # 0 for code that the compiler made up
    function: Origins = field(default_factory=Origins, compare=False)

    def outward(self) -> Iterator["Location"]:
        """Every place from this one to the kernel's."""
        place: Location | None = self
        while place:
            yield place
            place = place.caller

    @property
    def blamed(self) -> "Location":
        """The innermost line that is in no library, which is where costs are counted."""
        if self.caller and (is_library(self.file) or self.line == 0):
            return self.caller.blamed
        return self

    @property
    def own(self) -> "Location":
        """The line to mend: `blamed`, or its caller if it only wraps an instruction."""
        place = self.blamed
        return place.caller.own if place.caller and place.function.is_wrapper else place

    def past_accessors(self) -> "Location":
        """The same, with each function of one statement taken for a wrapper.

        A barrier or a wait that is missing belongs between calls of those, and never inside one.
        """
        function = Origins(has_assembly=True) if len(self.function.lines) == 1 else self.function
        caller = self.caller and self.caller.past_accessors()
        return replace(self, function=function, caller=caller)

    @property
    def label(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    def called_from(self, call: "Location") -> "Location":
        for place in reversed(list(self.outward())):
            call = replace(place, caller=call)
        return call

    def chain(self) -> list[str]:
        return [place.label for place in self.outward()]

    def columns(self) -> list[int]:
        return [place.column for place in self.outward()]

    def site(self) -> Site:
        return Site(file=self.own.file, line=self.own.line, chain=tuple(self.chain()))

    def fault(self, kind: Kind, text: str) -> KernelError:
        """An error at this line that is no one thread's."""
        site = replace(self.site(), code=source_line(self.own.file, self.own.line))
        return KernelError(Finding(**vars(site), kind=kind, message=f"{self}: {text}"))

    def __str__(self) -> str:
        return self.own.label
