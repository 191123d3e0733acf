"""What the reader waits for on the host: a call's overhead, the checker, the simulator."""

import functools
import gc
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmlab import operations, runtime
from gemmlab.measuring.benchmark import gpu_name
from gemmlab.measuring.checking import check
from gemmlab.measuring.contenders import course_kernels, explain
from gemmlab.measuring.problems import SCALINGS, Problem, operands
from gemmlab.measuring.results import Measurement
from gemmlab.measuring.suites import CUBE

SMALL, LARGE = Problem(128, 128, 128, "f16"), Problem(*CUBE, "f16")
FP8: dict[str, Any] = {"type": "e4m3", "layout": "nt", "scales": "block"}
REPEATED = (
    *(SMALL, replace(SMALL, batch=4), replace(SMALL, groups=4), replace(SMALL, **FP8)),
    *(LARGE, Problem(16, 16, 16, "f16", batch=65536), Problem(2048, 2048, 2048, "f16", groups=4)),
    replace(LARGE, **FP8),
)
BURSTS, CALLS = 25, 100
CHECKED_TYPES = ("f16", "f64", "int8")

Move = Callable[[np.ndarray], Any]


def calls() -> Iterator[Measurement]:
    """Repeated calls of each function. With numpy arrays the time includes the copies both ways."""
    for problem in REPEATED:
        counts: dict[str, Any] = {"batch": problem.batch, "groups": problem.groups}
        type = "f16" if problem.scales else problem.type
        host = operands(*problem.shape, type, problem.layout, **counts)
        out = runtime.empty(problem.array_shapes[2], problem.out_dtype)
        yield _product("PyCUDA arrays with out=", runtime.to_gpu, host, problem, out=out)
        for kind, move in _libraries().items():
            yield _product(kind, move, host, problem)
            if problem.scales:
                yield _quantizing(kind, move(host[0]), problem)


def _libraries() -> dict[str, Move]:
    """Those that are installed, each with a function that makes its array of a numpy one."""
    found: dict[str, Any] = {"PyCUDA arrays": runtime.to_gpu, "numpy arrays": np.asarray}
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            found["PyTorch tensors"] = lambda x: torch.from_numpy(x).cuda()
    if importlib.util.find_spec("cupy") and runtime.backend_name() == "gpu":
        found["CuPy arrays"] = importlib.import_module("cupy").asarray
    return found


def _product(
    kind: str, move: Move, host: Sequence[np.ndarray], problem: Problem, **options: Any
) -> Measurement:
    multiply: Any = operations.grouped_matmul if problem.groups else operations.matmul
    a, b = map(move, host)
    ends = [move(problem.ends)] if problem.groups else []
    if problem.scales:
        of_a, of_b = SCALINGS[problem.scales]
        a, options["a_scale"] = operations.quantize(a, problem.type, of_a)
        b, options["b_scale"] = operations.quantize(b, problem.type, of_b)

    def verify(d: Any) -> None:
        scales = [options[f"{name}_scale"] for name in "ab" if problem.scales]
        _check_corner(problem, *map(runtime.to_host, (d, a, b, *scales)))

    name = "fp8 " * bool(problem.scales) + multiply.__name__
    label = f"{name} on {kind}, {problem.m}³ {problem.count}".strip()
    return _repeated(label, problem, functools.partial(multiply, a, b, *ends, **options), verify)


def _quantizing(kind: str, x: Any, problem: Problem) -> Measurement:
    block = SCALINGS[problem.scales or ""][0]

    def verify(results: tuple[Any, Any]) -> None:
        wanted = operations.quantize(runtime.to_host(x)[-SMALL.m :], problem.type, block)
        for got, expected in zip(map(runtime.to_host, results), wanted, strict=True):
            if got[-SMALL.m :].tobytes() != expected.tobytes():
                raise AssertionError("its last rows differ from those that numpy makes")

    call = functools.partial(operations.quantize, x, problem.type, block)
    return _repeated(f"quantize on {kind}, {problem.m}²", problem, call, verify)


def _repeated(
    label: str, problem: Problem, call: "functools.partial[Any]", verify: Callable[[Any], None]
) -> Measurement:
    count = 1 if isinstance(call.args[0], np.ndarray) else CALLS

    def seconds() -> float:
        times = []
        for _ in range(BURSTS):
            runtime.get_backend().synchronize()  # a full queue would make the host wait
            started = time.perf_counter()
            for _ in range(count):
                result = call()
            times.append((time.perf_counter() - started) / count)
        verify(result)
        return statistics.median(times)

    return _measured("host", label, problem, seconds, call)


def _check_corner(problem: Problem, *arrays: np.ndarray) -> None:
    """The last few rows and columns, of the last product. They lie in one block of B's scales."""
    (d, a, b, *scales), few = arrays, slice(-SMALL.m, None)
    if problem.batch:
        d, a, b = d[-1], a[-1], b[-1]
    ends = (problem.ends - problem.m + len(a[few])).clip(0) if problem.groups else None
    a_scale, b_scale = (scales[0][few], scales[1][:, -1:]) if scales else (None, None)
    check(d[few, few], a[few], b[..., few], ends=ends, a_scale=a_scale, b_scale=b_scale)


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
        gc.collect()  # or a collection that earlier work has made due can double this time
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
