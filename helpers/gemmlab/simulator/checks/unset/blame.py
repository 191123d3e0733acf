"""The words for an unset value that has come to matter."""

from gemmlab.errors import KernelError
from gemmlab.findings import Kind

from ...machine import Machine
from ...masks import Mask, first_of
from ...memory.marks import Origin

_NO_INITIALISER = (
    "unset value: this line uses a variable before anything has set it{}. Is an initialiser "
    "missing, such as `= 0`, `= {{}}` or `fill_fragment`, or does some path skip the assignment?"
)


def unset_fault(m: Machine, origin: Origin, users: Mask, use: str) -> KernelError:
    """The running instruction puts the value to a `use` that matters."""
    here = m.location()
    first = origin.where or here
    fate = f", and the value {use}"
    if str(first) != str(here):
        fate += f" at {here}"
    if origin.blame:
        return origin.blame(users, fate)
    (thread,) = first_of(users, m.thread_stamps)
    return m.launch.in_source(m.fault_at(Kind.UNSET, first, thread, _NO_INITIALISER.format(fate)))
