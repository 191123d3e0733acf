"""Runs a launch, one batch of blocks after another."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ..budget import TooLarge
from ..machine import Machine
from ..machine.launch import Launch
from .scheduler import Scheduler

_THREADS_PER_SM = {75: 1024, 86: 1536, 87: 1536, 89: 1536, 120: 1536}  # 2048 on the others


def run_launch(launch: Launch) -> None:
    started: set[Scheduler] = set()  # those that have not ended
    try:
        with np.errstate(all="ignore"):
            _run_batches(launch, started)
    except TooLarge:
        launch.undo()
        raise
    finally:
        if launch.is_rehearsal:
            launch.undo()
        while started:
            started.pop().dismantle()
        launch.dismantle()


def _run_batches(launch: Launch, started: set[Scheduler]) -> None:
    """One at a time, unless a batch pauses to wait for blocks that have not started."""
    waiting = launch.batches()
    running: deque[tuple[Scheduler, Iterator[None]]] = deque()
    paused = False
    resident = launch.multiprocessors * _THREADS_PER_SM.get(launch.kernel.module.target, 2048)
    while waiting or running:
        has_room = sum(each.m.size for each in started) < resident  # more cannot wait for these
        if waiting and (not running or (paused and has_room)):
            start, end = waiting.popleft()
            scheduler = Scheduler(Machine(launch, start, end - start))
            started.add(scheduler)
            running.appendleft((scheduler, scheduler.run()))
        elif all(each.loops.stuck_at == launch.progress for each in started):
            raise running[0][0].loops.deadlock()
        scheduler, steps = running.popleft()
        paused = next(steps, "ended") is None
        if paused:
            running.append((scheduler, steps))
        else:
            launch.budget.end_batch(scheduler.m.effort)
            started.remove(scheduler)
            scheduler.dismantle()
