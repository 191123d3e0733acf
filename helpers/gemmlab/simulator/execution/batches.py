"""Runs a launch, one batch of blocks after another."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..budget import TooLarge
from ..machine import Machine
from ..machine.launch import Launch
from .reporting import Findings, Found
from .scheduler import Scheduler

_THREADS_PER_SM = {75: 1024, 86: 1536, 87: 1536, 89: 1536, 120: 1536}  # 2048 on the others


def run_launch(launch: Launch) -> list[Found]:
    """Run to the end, or to a fault that ends it."""
    findings = Findings(launch)
    started: list[Scheduler] = []  # those that have not ended, with the running one last
    try:
        with np.errstate(all="ignore"):
            _run_batches(launch, started, findings)
    except TooLarge:
        if not launch.is_rehearsal:  # which simply stops there
            launch.undo()
            raise
    except Exception as error:
        findings.end_with(started[-1].m if started else None, error)
    finally:
        if launch.is_rehearsal:
            launch.undo()
        while started:
            started.pop().dismantle()
        launch.dismantle()
    return list(findings)


def _run_batches(launch: Launch, started: list[Scheduler], findings: Findings) -> None:
    """One at a time, unless a batch pauses to wait for blocks that have not started."""
    waiting = launch.batches()
    runs: dict[Scheduler, Iterator[None]] = {}
    paused = False
    resident = launch.multiprocessors * _THREADS_PER_SM.get(launch.kernel.module.target, 2048)
    while waiting or started:
        has_room = sum(each.m.size for each in started) < resident  # more cannot wait for these
        if waiting and (not started or (paused and has_room)):
            start, end = waiting.popleft()
            m = Machine(launch, start, end - start)
            m.report = partial(findings.report, m)
            started.append(scheduler := Scheduler(m))
            runs[scheduler] = scheduler.run()
        else:
            started.append(scheduler := started.pop(0))
            if all(each.loops.stuck_at == launch.progress for each in started):
                raise scheduler.loops.deadlock()
        paused = next(runs[scheduler], "ended") is None
        if not paused:
            launch.budget.end_batch(scheduler.m.effort)
            del runs[scheduler]
            started.pop().dismantle()
