"""A bug that the simulator has found in a kernel, as data."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath


class Kind(StrEnum):
    OUT_OF_BOUNDS = "out of bounds"
    MISALIGNED = "misaligned address"
    ADDRESS_SPACE = "wrong address space"
    UNSET = "unset value"
    UNINITIALISED = "uninitialised memory"
    RACE = "race"
    MISSING_WAIT = "missing wait"
    MISSING_FENCE = "missing fence"
    BYTE_COUNT = "wrong byte count"
    WRONG_PHASE = "wrong phase"
    EXITED_BLOCK = "exited block"
    DIVERGENCE = "divergence"
    DEADLOCK = "deadlock"
    ENDLESS_LOOP = "endless loop"
    ASSERTION = "assertion failed"
    TRAP = "trap"
    STACK_OVERFLOW = "stack overflow"
    INVALID_OPERAND = "invalid operand"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, kw_only=True)
class Site:
    """A thread at a line of its author's own, which is never one in CUDA's headers."""

    file: str
    line: int
    chain: tuple[str, ...] = ()  # each "file:line" of the inlined calls, from the innermost
    block: tuple[int, ...] | None = None
    thread: tuple[int, ...] | None = None

    @property
    def label(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"


@dataclass(frozen=True, kw_only=True)
class Finding(Site):
    kind: Kind
    message: str
    other: Site | None = None  # the other side of a race, or the operation that was not waited for

    def __str__(self) -> str:
        return self.message
