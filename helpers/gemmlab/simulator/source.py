"""Places in the CUDA source, as `-lineinfo` records them."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePath

# CUDA's own headers, and the files of one-line wrappers around instructions.
_LIBRARY = re.compile(
    r"(^|/)(cuda_\w+|sm_\d+_\w+|device_\w+|vector_\w+|math_\w+|mma|__nv_\w+)\.h(pp)?$"
    r"|/(crt|cooperative_groups|include/cuda|include/cccl)/|cooperative_groups\.h$"
    r"|ptx\.cuh$|include/(types|wgmma)\.cuh$"
)


@cache
def _is_library(file: str) -> bool:
    return _LIBRARY.search(file) is not None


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
        if self.caller and (_is_library(self.file) or self.line == 0):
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

    def __str__(self) -> str:
        return self.blamed.label
