"""A bug that the simulator has found in a kernel, as data."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePath

import numpy as np

from gemmlab.line_info import quote

_ROW = 16  # bytes of shared memory on one line of text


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
    LEAK = "never freed"
    DIVERGENCE = "divergence"
    DEADLOCK = "deadlock"
    ENDLESS_LOOP = "endless loop"
    ASSERTION = "assertion failed"
    TRAP = "trap"
    STACK_OVERFLOW = "stack overflow"
    INVALID_OPERAND = "invalid operand"
    UNSUPPORTED = "unsupported"
    CANNOT_RUN = "cannot run"


@dataclass(frozen=True, kw_only=True)
class Site:
    """A thread at a line of its author's own: the caller's, if the line only wraps another."""

    file: str
    line: int
    chain: tuple[str, ...] = ()  # each "file:line" of the calls that lead here, innermost first
    block: tuple[int, ...] | None = None
    thread: tuple[int, ...] | None = None
    code: str = ""  # the line's text

    @property
    def label(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    @property
    def callers(self) -> tuple[str, ...]:
        """This line and the calls that lead to it, without the wrappers within."""
        return self.chain[self.chain.index(self.label) :] if self.chain else (self.label,)


@dataclass(frozen=True)
class Access:
    """Where in memory a thread went. Offsets count bytes from the start of `array`."""

    space: str
    array: str
    offset: int
    width: int
    lanes: tuple[int | None, ...] = ()  # the offsets of its whole warp; None for an idle lane
    dtype: str = "u4"  # what the instruction takes the bytes for

    def __str__(self) -> str:
        last = self.offset + self.width - 1
        return f"bytes {self.offset} to {last} of {self.array}, in {self.space} memory"


@dataclass(frozen=True, kw_only=True)
class Finding(Site):
    """A bug, at the first thread to meet it. `details()` is what is printed below its `message`.

    label, code, chain   its "file:line", that line's text, and the calls that lead there
    other                the other side of a race, or the operation that was not waited for
    trips                each enclosing loop's line and trip from 0, outermost first. Unless
                         `trips_as_written`, unrolling may have merged trips
    access               its `space`, `array`, `offset` and `width`, and the offsets of all `lanes`
    shared               the bytes of each of the block's shared arrays at that moment, by name
    """

    kind: Kind
    message: str
    kernel: str = ""
    is_note: bool = False  # it breaks a rule that right kernels break too, so it fails nothing
    other: Site | None = None
    trips: tuple[tuple[str, int], ...] = ()
    trips_as_written: bool = False
    access: Access | None = None
    # The bytes of each shared array of the thread's block.
    shared: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @property
    def identity(self) -> tuple[object, ...]:
        """The same whichever thread or trip meets this bug."""
        return self.kind, self.is_note, self.file, self.callers, self.other and self.other.callers

    def details(self) -> str:
        """The lines quoted, and what the thread was doing."""
        sites = [site for site in (self, self.other) if site and site.code]
        lines = list(dict.fromkeys(quote(site.label, site.code) for site in sites))
        if self.trips:
            trips = ", ".join(f"{trip} of the loop at {loop}" for loop, trip in self.trips)
            caveat = "" if self.trips_as_written else ", as compiled: unrolling merges trips"
            lines.append(f"  trip     {trips} (from 0{caveat})")
        if access := self.access:
            lines.append(f"  address  {access}")
            if access.lanes:
                lines.append(f"  warp     {_describe_lanes(access.lanes)}")
            if access.space == "shared" and access.array in self.shared:
                lines += _dump(self.shared[access.array], access)
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.message}\n{self.details()}".rstrip()


def _describe_lanes(lanes: tuple[int | None, ...]) -> str:
    active = {lane: offset for lane, offset in enumerate(lanes) if offset is not None}
    first, last = min(active, default=0), max(active, default=0)
    steps = set(np.diff(list(active.values())).tolist())
    if len(active) == last - first + 1 and len(steps) == 1:
        return f"lanes {first} to {last} are {steps.pop()} bytes apart, from byte {active[first]}"
    return "bytes " + " ".join(str(active.get(lane, "-")) for lane in range(last + 1))


def _dump(data: np.ndarray, access: Access) -> list[str]:
    """The row of the array that is nearest to the access, and its neighbours."""
    middle = min(max(access.offset, 0), data.size - 1) // _ROW * _ROW
    dtype, lines = np.dtype(access.dtype), list[str]()
    for start in range(max(middle - _ROW, 0), min(middle + 2 * _ROW, data.size), _ROW):
        row = data[start : start + _ROW]
        cells = [
            f"{value:.6g}" if dtype.kind == "f" else f"{value:0{2 * dtype.itemsize}x}"
            for value in row[: row.size - row.size % dtype.itemsize].view(dtype).tolist()
        ]
        mark = "  <" if start <= access.offset < start + _ROW else ""
        heading = "" if lines else "shared"
        lines.append(f"  {heading:9}byte {start:<6}{''.join(f'{c:>12}' for c in cells)}{mark}")
    return lines
