"""What a marked register or byte remembers: which bits are unset, and where they came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...errors import KernelError
from ..masks import Array, Mask, first_of
from ..source import Location

if TYPE_CHECKING:
    from ..machine import Machine

ANY_SPACE = ("shared", "global")
_NO_INITIALISER = (
    "unset value: this line uses a variable before anything has set it{}. Is an initialiser "
    "missing, such as `= 0`, `= {{}}` or `fill_fragment`, or does some path skip the assignment?"
)

# Given the threads that use a value, and words that say how.
Blame = Callable[[Mask, str], KernelError]


@dataclass(frozen=True)
class Origin:
    where: Location | None = None  # the first line to read the value
    blame: Blame | None = None  # None for a thread's own variable
    may_copy_to: tuple[str, ...] = ()  # padding may be stored in these spaces, if unchanged

    def fault(self, m: "Machine", users: Mask, use: str) -> KernelError:
        """The running instruction puts the value to a `use` that matters."""
        here = m.location()
        first = self.where or here
        fate = f", and the value {use}"
        if str(first) != str(here):
            fate += f" at {here}"
        if self.blame:
            return self.blame(users, fate)
        (thread,) = first_of(users, m.thread_stamps)
        return m.launch.in_source(m.fault_at(first, thread, _NO_INITIALISER.format(fate)))


@dataclass(frozen=True)
class Mark:
    bits: Array  # shaped like the value
    origin: Origin


def bits_type(width: int) -> np.dtype:
    return np.dtype(f"u{min(width, 8)}" if width else bool)


def whole(threads: Mask, width: int) -> Array:
    """Every bit of a register of `width` bytes, in these threads."""
    return threads * ~np.zeros((), bits_type(width))
