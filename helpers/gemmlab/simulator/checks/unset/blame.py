"""The words for an unset value that has come to matter."""

from gemmlab.findings import Kind

from ...machine import Machine
from ...machine.faults import Actor
from ...masks import Mask, first_of
from ...memory.marks import Origin

_NO_INITIALISER = (
    "unset value: this line uses a variable before anything has set it{}. Is an initialiser "
    "missing, such as `= 0`, `= {{}}` or `fill_fragment`, or does some path skip the assignment?"
)


def report_use(m: Machine, origin: Origin, users: Mask, use: str) -> None:
    """The running instruction puts the value to a `use` that matters."""
    here = m.location()
    first = origin.where or here
    fate = f", and the value {use}"
    if str(first) != str(here):
        fate += f" at {here}"
    if origin.blame:
        return origin.blame(users, fate)
    (thread,) = first_of(users, m.thread_stamps)
    fault = m.fault_of(Kind.UNSET, thread, _NO_INITIALISER.format(fate), is_in_source=True)
    if str(first) != str(here):
        fault.actor = Actor(first, thread)
    return m.report(fault)
