"""Where each thread of a batch stands in the code, and how it jumps, calls and waits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gemmlab.findings import Kind

from ..budget import TooLarge
from ..masks import NONE, Array, Mask, first_of, simplify
from ..memory.regions import LocalRegion, Place
from ..ptx.function import Function, Instruction
from ..ptx.types import align_up
from .batch import Batch, Frame
from .faults import Cause, Position

Places = dict[Position, Mask]

MAX_STACK = 512 * 1024
_MAX_CALL_DEPTH = 200
_MAX_RECURSION_BYTES = 1 << 18
_MAX_FRAME_WORDS, _WORDS_PER_FRAME = 1 << 23, 128  # a frame is kept for every chain of calls
_POLLS_PER_TURN = 16  # even a loop that is getting somewhere lets the others run this often


@dataclass
class Spin:
    """A poll that found nothing new."""

    op: Instruction
    mask: Mask
    explain: Callable[[], Cause]


def gather(places: Places, position: Position, mask: Mask) -> None:
    if mask is not NONE:
        places[position] = simplify(places[position] | mask) if position in places else mask


class Control:
    on_repeat: Callable[[int, Mask], None]  # told when threads go round a loop again

    def __init__(self, m: Batch, local: LocalRegion) -> None:
        self.m, self._local = m, local
        self.ready: Places = {(0,): m.present}
        self.held: Places = {}  # at a gate
        self.spinning: Places = {}
        self.spins: dict[Position, Spin] = {}  # what those last looked at
        self.polls_global = False  # so a block of another batch may be what they wait for
        self.on_run: Callable[[Instruction], None] | None = None  # told where threads start to run
        self._polls: dict[Instruction, tuple[Array, int]] = {}
        self._poll_count = self._frame_words = 0
        self._spin: Spin | None = None
        m.frames[()] = self._new_frame(m.launch.kernel.entry, 0)

    def _new_frame(self, function: Function, base: int) -> Frame:
        top = base + function.stack_size
        if top > MAX_STACK:
            raise function.first_stack_use.where.fault(
                Kind.STACK_OVERFLOW,
                f"stack overflow: each thread needs {top:,} bytes for its local arrays, and a GPU "
                f"allows {MAX_STACK:,}. Large arrays belong in global memory.",
            )
        if top > self._local.most:
            detail = f", as each thread has {top:,} bytes of local arrays"
            raise TooLarge(top / self._local.most, detail, "memory")
        self._frame_words += len(function.widths) + _WORDS_PER_FRAME
        if self._frame_words > _MAX_FRAME_WORDS:
            detail = f", as it reaches {function.definition.name} by too many chains of calls"
            raise TooLarge(2, detail, "memory")
        self._local.reserve(top)
        return Frame(function, function.new_registers(), base, top)

    def jump(self, target: int, mask: Mask) -> None:
        places = self.ready
        if target <= self.m.op.index:
            self.on_repeat(target, mask)
            if self._spin:
                self.spins[(*self.m.calls, target)] = self._spin
                places, self._spin = self.spinning, None
        gather(places, (*self.m.calls, target), mask)

    def call(self, function: Function, number: int, mask: Mask) -> Frame:
        if len(self.m.calls) > 2 * _MAX_CALL_DEPTH:
            raise self.m.fault(
                Kind.STACK_OVERFLOW,
                f"stack overflow: calls are nested more than {_MAX_CALL_DEPTH} deep",
            )
        calls = (*self.m.calls, self.m.op.index, number)
        if calls not in self.m.frames:
            base = align_up(self.m.frame.top, 32)
            too_deep = base + function.stack_size > min(self._local.most, _MAX_RECURSION_BYTES)
            if too_deep and number in self.m.calls[1::2]:
                raise self.m.fault(
                    Kind.STACK_OVERFLOW,
                    f"stack overflow: calls are nested {len(calls) // 2} deep, and have taken "
                    f"{base:,} bytes of each thread's stack. Does the recursion end?",
                )
            self.m.frames[calls] = self._new_frame(function, base)
        frame = self.m.frames[calls]
        self._local.forget(slice(frame.base, frame.top), mask)
        gather(self.ready, (*calls, 0), mask)
        return frame

    def leave(self) -> tuple[Frame, Instruction]:
        """Return from a device function. Gives the caller's frame and its call."""
        *calls, index, _ = self.m.calls
        gather(self.ready, (*calls, index + 1), self.m.mask)
        caller = self.m.frames[tuple(calls)]
        return caller, caller.function.ops[index]

    def poll(self, place: Place) -> None:
        """The running instruction reads what may be a flag."""
        launch, op = self.m.launch, self.m.op
        last_address, last_progress = self._polls.get(op, (place.address, launch.progress))
        if not np.array_equal(place.address, last_address):
            launch.progress += 1
        self._polls[op] = place.address, launch.progress
        self._poll_count += 1
        if launch.progress == last_progress or self._poll_count % _POLLS_PER_TURN == 0:
            self.polls_global |= place.region.space == "global"
            self.wait_in_vain(
                place.mask,
                lambda: (
                    Kind.DEADLOCK,
                    f"this thread spins on {place.describe(*first_of(place.mask, place.index))}, "
                    "which no running thread will change",
                ),
            )

    def wait_in_vain(self, mask: Mask, explain: Callable[[], Cause]) -> None:
        """Let the other threads run before the running ones go round their loop again."""
        self._spin = Spin(self.m.op, mask, explain)
