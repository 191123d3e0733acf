"""Timing the planner's candidates. Compiling is most of the work, so other processes do that."""

import multiprocessing
import os
import random
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from typing import Any

from gemmlab import runtime
from gemmlab.measuring import cold, timing
from gemmlab.measuring.workload import Workload
from gemmlab.operations import Plan, Stage
from gemmlab.operations.choice import Choice

from .sample import Case, Key, choices

FAVOURITES = 12  # of a product's choices are taken in the planner's order, and the rest by lot
WORTH_COMPILING = (*range(7), FAVOURITES)  # places in that order; others need a kernel at hand
WORTH_TIMING = 2.2  # times the least estimate
LEAST_CHOICES, MOST_CHOICES = 4, 26
PRODUCT_MICROSECONDS = 5000  # for one call of each further choice
LONGEST_CALL = 3500  # microseconds, as estimated
BURST_SECONDS = 3e-4
FEW_COPIES = 12  # of cold weights
LOOK_AHEAD = 4  # products for each process that compiles

Chosen = dict[Key, tuple[Stage, Choice]]


def collect(
    cases: Iterable[Case], seconds: float
) -> Generator[tuple[Case, dict[Key, float]], None, None]:
    """Each case with its choices' microseconds, until the time is up."""
    deadline, workers = time.monotonic() + seconds, max(1, len(os.sched_getaffinity(0)) - 1)
    # A fork would inherit a CUDA context that it cannot use.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        for case, chosen, builds in _ahead(_compiling(cases, pool), LOOK_AHEAD * workers):
            wait(builds, max(0, deadline - time.monotonic()))
            if time.monotonic() >= deadline:
                return
            with suppress(MemoryError):
                with timing.tools().in_default_context():
                    times = time_choices(case, chosen)
                yield case, times
    finally:
        pool.shutdown(cancel_futures=True)


def _ahead(items: Iterable[Any], count: int) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def _compiling(
    cases: Iterable[Case], pool: Executor
) -> Iterator[tuple[Case, Chosen, list[Future[None]]]]:
    """Decide which choices of each case to time, and start to compile their kernels."""
    backend = runtime.get_backend()
    builds: dict[Any, Future[None]] = {}
    for case in cases:
        candidates = choices(case, backend.device)
        guess = {key: stage.estimate(x, backend.device) for key, (stage, x) in candidates.items()}
        ranked = sorted(candidates.items(), key=lambda each: guess[each[0]])
        estimates = sorted(guess.values())
        if len(ranked) < 2 or estimates[0] > LONGEST_CALL:
            continue
        # The model may be wrong about this GPU, so some that it thinks little of get a turn too.
        worthy = max(FAVOURITES, sum(x < WORTH_TIMING * estimates[0] for x in estimates))
        others = ranked[FAVOURITES:worthy]
        random.Random(str(case)).shuffle(others)
        most = min(MOST_CHOICES, LEAST_CHOICES + PRODUCT_MICROSECONDS // estimates[0])
        chosen: Chosen = {}
        needed = []
        for place, (key, (stage, choice)) in enumerate(ranked[:FAVOURITES] + others):
            defines, headers = stage.macros_and_headers(choice)
            kernel = stage.file, *sorted(defines.items())
            if kernel not in builds and place in WORTH_COMPILING:
                builds[kernel] = pool.submit(_compile, stage.file, backend.arch, defines, headers)
            if kernel in builds and len(chosen) < most:
                chosen[key] = stage, choice
                needed.append(builds[kernel])
        yield case, chosen, needed


def _compile(*request: Any) -> None:
    """The result reaches the process that times through the cache on disk."""
    runtime.build(*request)


def time_choices(case: Case, chosen: Chosen) -> dict[Key, float]:
    """As the benchmark times a call, but in fewer and shorter turns."""
    backend, stream, plans = runtime.get_backend(), timing.shared_stream(), {}
    for key, (stage, choice) in chosen.items():
        if fitting := stage.fitted(choice, backend):
            plans[key] = Plan(backend)
            stage.add_launches(plans[key], fitting)
    work = Workload(case.problem)
    workspace = runtime.empty(max([1, *(plan.workspace_bytes for plan in plans.values())]), "uint8")
    copies = cold.copies_of(work, FEW_COPIES if case.is_cold else 1)

    def bind(plan: Plan, work: Workload) -> Callable[[Any], None]:
        arrays = work.a, work.b, None, work.d, work.sums, workspace, *work.scales.values()
        addresses = tuple(0 if x is None else int(x.ptr) for x in arrays)
        return lambda on: plan.run(addresses, 1, 0, runtime.as_stream(on))

    def runner(plan: Plan) -> timing.Runner:
        found = cold.runner([bind(plan, each) for each in copies], stream)
        found.burst = BURST_SECONDS
        found.run()
        found.calibrate()
        return found

    runners = list(map(runner, plans.values()))
    for each in runners if timing.need_graphs(runners) else ():
        each.capture()
    timing.race(runners, heat=True)
    return {
        key: float(f"{each.seconds * 1e6:.4g}") for key, each in zip(plans, runners, strict=True)
    }
