"""The cluster barrier."""

import numpy as np

from gemmlab.findings import Kind

from ..checks.mbarriers import mbarriers_of
from ..checks.shadow import settle
from ..machine import Machine
from ..machine.faults import Cause
from ..machine.stamps import MAX_SLOTS
from ..masks import Array, Mask, any_lane, expand
from ..ops import Gate, Op, Run, instruction


class _ClusterMeeting:
    """Each thread's arrivals and waits are counted; a wait needs that many arrivals of all."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.arrivals = np.zeros(m.shape, int)
        self.waits = np.zeros(m.shape, int)
        self.knowledge: dict[int, Array] = {}  # by round: what each cluster's arrivals know
        self.first_arrival: dict[int, int] = {}  # by round: a time

    def gather(self, turn: int, threads: Mask) -> None:
        """Add what these warps know to what the barrier will pass on."""
        m, size = self.m, self.m.launch.cluster_size
        blocks, known = m.clocks.release(any_lane(threads))
        shape = (m.shape[0] // size, size, MAX_SLOTS)
        gathered = self.knowledge.setdefault(turn, np.zeros(shape, known.dtype))
        np.maximum.at(gathered[..., : known.shape[-1]], blocks // size, known)
        self.first_arrival.setdefault(turn, m.launch.time)


class _ClusterBarrier(Gate):
    def admit(self, m: Machine) -> Mask:
        meeting, size = m.state(_ClusterMeeting), m.launch.cluster_size
        arrivals = np.where(m.alive, meeting.arrivals, np.iinfo(int).max)
        rounds = arrivals.reshape(m.shape[0] // size, -1).min(1).repeat(size)
        return meeting.waits < rounds[:, None, None]

    def explain(self, m: Machine) -> Cause:
        return (
            Kind.DEADLOCK,
            "deadlock: some threads of the cluster never arrive at this cluster barrier",
        )


@instruction("barrier.cluster.arrive")
def _arrive_in_cluster(op: Op) -> Run:
    op.ignore("release", "aligned")
    is_relaxed = op.take("relaxed")

    def run(m: Machine) -> None:
        if not is_relaxed:
            mbarriers_of(m).publish()
        meeting = m.state(_ClusterMeeting)
        for turn in np.unique(meeting.arrivals[expand(m.mask, m.shape)]).tolist():
            meeting.gather(turn, m.mask & (meeting.arrivals == turn))
        meeting.arrivals += m.mask
        m.launch.progress += 1

    return run


@instruction("barrier.cluster.wait")
def _wait_for_cluster(op: Op) -> Run:
    op.ignore("acquire", "aligned")
    op.gate = _ClusterBarrier()

    def run(m: Machine) -> None:
        meeting, slots = m.state(_ClusterMeeting), m.clocks.known.shape[-1]
        exited = ~any_lane(m.alive)
        for turn in np.unique(meeting.waits[expand(m.mask, m.shape)]).tolist():
            meeting.gather(turn, exited)
            threads = m.mask & (meeting.waits == turn)
            blocks, _ = m.clocks.warps_of(threads)
            knowledge = meeting.knowledge[turn][blocks // m.launch.cluster_size, :, :slots]
            m.clocks.acquire(threads, knowledge)
            if m.mask is m.alive:
                settle(m, meeting.first_arrival[turn])
        meeting.waits += m.mask

    return run
