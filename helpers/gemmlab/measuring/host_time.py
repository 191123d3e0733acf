"""What the reader waits for on the host: a call's overhead, the checker, the simulator."""

import functools
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gemmlab import operations, runtime
from gemmlab.measuring.benchmark import gpu_name
from gemmlab.measuring.checking import check
from gemmlab.measuring.contenders import course_kernels, explain
from gemmlab.measuring.problems import Problem, operands
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.suites import CUBE

SMALL, LARGE = Problem(128, 128, 128, "f16"), Problem(*CUBE, "f16")
BURSTS, CALLS = 7, 100
CHECKED_TYPES = ("f16", "f64", "int8")


def calls() -> Iterator[Measurement]:
    """Repeated calls of `matmul`. With numpy arrays the time includes the copies both ways."""
    for problem in (SMALL, LARGE):
        host = operands(*problem.shape, problem.type)
        timed = functools.partial(_repeated, problem=problem)
        a, b = map(runtime.to_gpu, host)
        yield timed("PyCUDA arrays with out=", a, b, out=runtime.empty(a.shape, a.dtype))
        yield timed("PyCUDA arrays", a, b)
        yield timed("numpy arrays", *host)
        if importlib.util.find_spec("torch"):
            import torch

            if torch.cuda.is_available():
                yield timed("PyTorch tensors", *(torch.from_numpy(x).cuda() for x in host))


def _repeated(kind: str, a: Any, b: Any, *, problem: Problem, **options: Any) -> Measurement:
    matmul, count = operations.matmul, 1 if isinstance(a, np.ndarray) else CALLS

    def seconds() -> float:
        times = []
        for _ in range(BURSTS):
            runtime.get_backend().synchronize()  # a full queue would make the host wait
            started = time.perf_counter()
            for _ in range(count):
                d = matmul(a, b, **options)
            times.append((time.perf_counter() - started) / count)
        few = slice(-SMALL.m, None)
        check(runtime.to_host(d)[few, few], runtime.to_host(a)[few], runtime.to_host(b)[:, few])
        return statistics.median(times)

    def first_call() -> None:
        matmul(a, b, **options)

    return _measured("host", f"matmul on {kind}, {problem.m}³", problem, seconds, first_call)


def tools() -> Iterator[Measurement]:
    """The parts that need no GPU."""
    first_call = "import gemmlab as gl; gl.matmul(*gl.operands(128, 128, 128, 'f16'))"
    for label, code in (("import gemmlab", "import gemmlab"), ("a cold first call", first_call)):
        yield _measured("tools", label, SMALL, functools.partial(_in_new_process, code))
    for name, stage in operations.STAGES.items():
        yield _simulated(name, Problem(128, 128, 128, stage.types[0]))
    yield _simulated("naive", Problem(512, 512, 512))
    small = operands(128, 128, 128)

    def profile() -> object:
        return runtime.profile(operations.matmul, *small).counters

    yield _measured("tools", "profile, 128³", SMALL, lambda: _seconds(profile), profile)
    for type in CHECKED_TYPES:
        problem = Problem(*CUBE, type)
        a, b = operands(*CUBE, type)
        d = (a.astype(np.float64) @ b.astype(np.float64)).astype(problem.out_dtype)
        seconds = functools.partial(_seconds, functools.partial(check, d, a, b))
        yield _measured("tools", f"check, {type} 4096³", problem, seconds)


def _simulated(stage: str, problem: Problem) -> Measurement:
    a, b = operands(*problem.shape, problem.type)
    options: dict[str, Any] = {"stage": stage, "precision": problem.precision}

    def seconds() -> float:
        started = time.perf_counter()
        d = operations.matmul(a, b, **options)
        elapsed = time.perf_counter() - started
        check(d, a, b, precision=problem.precision)
        return elapsed

    with runtime.simulating():
        label = f"simulating {stage}, {problem.m}³"
        found = _timed(seconds, lambda: operations.plan(a, b, **options))
    return Measurement(label, problem, gpu_name(), "tools", **found)


def _seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _in_new_process(code: str) -> float:
    timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"GEMMLAB_CACHE": cache}
        command = [sys.executable, "-c", timed]
        return float(subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL))


def _measured(suite: str, label: str, problem: Problem, *steps: Any) -> Measurement:
    return Measurement(label, problem, gpu_name(), suite, **_timed(*steps))


def _timed(
    seconds: Callable[[], float], warm_up: Callable[[], Any] = lambda: None
) -> dict[str, Any]:
    try:
        with runtime.trace() as launches:
            warm_up()
        return {"host_seconds": seconds(), "kernels": course_kernels(launches)}
    except Exception as error:
        return {"failure": explain(error)}
