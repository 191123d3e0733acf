"""The numbered barriers of a block. Threads that have exited count as arrived."""

import numpy as np

from gemmlab.findings import Kind

from ..checks.divergence import Strays, check_same_barrier
from ..checks.shadow import settle
from ..machine import Machine
from ..machine.faults import Cause
from ..masks import ALL, NONE, WARP, Array, Mask, any_lane, expand, first_of, simplify, some, split
from ..ops import Gate, Op, Reader, Run, instruction

_BARRIERS_PER_BLOCK = 16
_DIVERGED_WARP = "divergent barrier: other lanes of this warp are waiting somewhere else"


def _whole_warps(m: Machine, mask: Mask) -> Mask:
    """The threads of `mask` whose warp has no living thread outside it."""
    if mask.shape[2] == 1:
        return mask
    return split(mask, ~any_lane(m.alive & ~mask))[0]


class _Meeting:
    """One numbered barrier, in every block of the batch."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.waiting = NONE  # threads
        self.released = NONE  # threads that have yet to notice
        self.arrived = np.zeros(m.shape[:2], bool)  # warps, whether they wait or not
        self.knowledge = np.zeros_like(m.clocks.known[:, 0])
        self.wanted = np.zeros(m.shape[0], int)  # warps; 0 for the whole block
        self.votes = np.zeros((2, m.shape[0]), int)  # for bar.red: how many are true, and false
        self.tally = self.votes.copy()  # the votes of the last meeting

    def arrive(self, threads: Mask, count: Array | None) -> None:
        """Count in the warps of these threads."""
        warps = self.m.clocks.warps_of(threads)[1]
        blocks, known = self.m.clocks.release(any_lane(threads))
        extra = known.shape[-1] - self.knowledge.shape[-1]
        if extra:
            self.knowledge = np.pad(self.knowledge, [(0, 0), (0, 0), (0, extra)])
        np.maximum.at(self.knowledge, blocks, known)
        self.arrived[blocks, warps] = True
        if count is None:
            self.wanted[blocks] = 0
        else:
            self.wanted[blocks] = expand((count * threads).max(2), self.arrived.shape)[
                blocks, warps
            ]
            self.wanted[blocks] //= WARP

    def complete(self) -> None:
        """Release the blocks in which enough warps have arrived."""
        m = self.m
        exited = ~m.alive.any(2)
        present = self.arrived.sum(1)
        everyone = (self.arrived | exited).all(1) & (present > 0)
        done = np.where(self.wanted == 0, everyone, present >= self.wanted)
        if not some(done):
            return
        leaving, self.waiting = split(self.waiting, done[:, None, None])
        m.clocks.acquire(any_lane(leaving), self.knowledge[m.clocks.warps_of(leaving)[0]])
        if some(whole := done & (self.wanted == 0)):
            m.clocks.join_blocks(whole)
        self.released = simplify(self.released | leaving)
        m.launch.progress += 1
        self.tally[:, done] = self.votes[:, done]
        self.arrived[done], self.knowledge[done], self.votes[:, done] = False, 0, 0


class _Meetings(dict[int, _Meeting]):
    def __init__(self, m: Machine) -> None:
        self.m = m

    def __missing__(self, number: int) -> _Meeting:
        if number >= _BARRIERS_PER_BLOCK:
            raise self.m.fault(
                Kind.INVALID_OPERAND, f"barrier {number} does not exist: a block has 0 to 15"
            )
        self[number] = _Meeting(self.m)
        return self[number]

    def released(self) -> Mask:
        released = NONE
        for meeting in self.values():
            released = released | meeting.released
        return released

    def of(self, numbers: Array, threads: Mask) -> list[tuple[_Meeting, Mask]]:
        if numbers.size == 1:
            return [(self[numbers.item()], threads)]
        used = np.unique(expand(numbers, self.m.shape)[expand(threads, self.m.shape)])
        return [(self[int(each)], simplify(threads & (numbers == each))) for each in used]


class _BlockBarrier(Gate):
    def __init__(self, op: Op, number: Reader, count: Reader | None, vote: Reader | None) -> None:
        self.op, self.number, self.count, self.vote = op, number, count, vote
        self.is_aligned = op.name.startswith("bar.") or bool(op.take("aligned"))
        is_first = op.operands[op.name.endswith("red")] == "0"
        self.is_syncthreads = self.is_aligned and is_first and count is None

    def awaiting_block(self, m: Machine) -> Mask:
        meeting = m.state(_Meetings).get(0)
        return meeting.waiting if self.is_syncthreads and meeting else NONE

    def admit(self, m: Machine) -> Mask:
        meetings = m.state(_Meetings)
        everyone = m.mask is m.alive or not some(m.alive & ~m.mask)
        idle = all(each.waiting is NONE and each.released is NONE for each in meetings.values())
        if everyone and idle and not (self.count or self.vote):
            m.clocks.join_blocks(slice(None))
            if m.launch.cluster_size == 1:
                settle(m, m.launch.time)
            return ALL

        if self.is_syncthreads:
            check_same_barrier(m, m.mask & ~meetings[0].released)
        admitted = NONE
        for meeting, threads in meetings.of(self.number(m), m.mask):
            self._sign_in(m, meeting, split(threads, meeting.waiting | meeting.released)[1])
            meeting.complete()
            leaving, meeting.released = split(meeting.released, threads)
            admitted = admitted | leaving
        if not self.count and some(m.mask & ~admitted):
            m.state(Strays).watch(self.op, meetings.released)
        return admitted

    def _sign_in(self, m: Machine, meeting: _Meeting, new: Mask) -> None:
        if self.is_aligned:
            new = _whole_warps(m, new)
        if new is not NONE:
            meeting.waiting = simplify(meeting.waiting | new)
            if self.vote:
                for side, votes in enumerate((self.vote(m), ~self.vote(m))):
                    meeting.votes[side] += expand(votes & new, m.shape).sum((1, 2))
        complete = split(_whole_warps(m, meeting.waiting), m.mask)[0]
        if (complete := split(complete, meeting.arrived[..., None])[1]) is not NONE:
            meeting.arrive(complete, self.count(m) if self.count else None)

    def explain(self, m: Machine) -> Cause:
        if self.is_aligned and some(m.mask & ~_whole_warps(m, m.mask)):
            return Kind.DIVERGENCE, _DIVERGED_WARP
        block, number = first_of(m.mask, m.blocks, self.number(m))
        meeting = m.state(_Meetings)[number]
        wanted = meeting.wanted[block] * WARP or m.launch.block_size
        return Kind.DEADLOCK, (
            f"deadlock: barrier {number} waits for {wanted} threads, "
            f"and only {meeting.arrived[block].sum() * WARP} reach it"
        )


def _names(kind: str) -> list[str]:
    return [f"{stem}{cta}.{kind}" for stem in ("bar", "barrier") for cta in ("", ".cta")]


def _number_and_count(op: Op, operands: list[str]) -> tuple[Reader, Reader | None]:
    number, *count = (op.reader(text, "u32") for text in operands)
    return number, count[0] if count else None


@instruction(*_names("sync"))
def _sync(op: Op) -> Run:
    op.gate = _BlockBarrier(op, *_number_and_count(op, op.operands), None)
    return lambda m: None


@instruction(*_names("red"))
def _sync_and_count(op: Op) -> Run:
    mode, write = op.need("popc", "and", "or"), op.writer(op.operands[0], op.type())
    number, count = _number_and_count(op, op.operands[1:-1])
    op.gate = _BlockBarrier(op, number, count, op.reader(op.operands[-1], "pred"))

    def run(m: Machine) -> None:
        tally = np.zeros((2, 1, 1, 1), np.uint32)
        for meeting, threads in m.state(_Meetings).of(number(m), m.mask):
            tally = np.where(threads, meeting.tally[..., None, None].astype(np.uint32), tally)
        write(m, {"popc": tally[0], "and": tally[1] == 0, "or": tally[0] > 0}[mode])

    return run


class _WholeWarps(Gate):
    def admit(self, m: Machine) -> Mask:
        return _whole_warps(m, m.mask)

    def explain(self, m: Machine) -> Cause:
        return Kind.DIVERGENCE, _DIVERGED_WARP


@instruction(*_names("arrive"))
def _arrive(op: Op) -> Run:
    op.ignore("aligned")
    op.gate = _WholeWarps()
    number, count = (op.reader(text, "u32") for text in op.operands)

    def run(m: Machine) -> None:
        for meeting, threads in m.state(_Meetings).of(number(m), m.mask):
            meeting.arrive(threads, count(m))
            meeting.complete()
        m.launch.progress += 1

    return run
