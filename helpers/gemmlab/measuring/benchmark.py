"""`measure`: check some contenders on one problem, and time them beside cuBLAS."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import gemmlab
from gemmlab import runtime
from gemmlab.errors import KernelError
from gemmlab.measuring import cublas, peers, timing
from gemmlab.measuring.contenders import (
    Contender,
    as_contenders,
    compile_ahead,
    course_kernels,
    explain,
)
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.results import Measurement, Results
from gemmlab.measuring.workload import Workload


@dataclass
class _Entry:
    """A contender or a peer, on its way to a time or to a failure."""

    label: str
    work: Workload
    check: Callable[[Any], float]
    runner: Any = None
    facts: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = explain(error)
            try:
                runtime.get_backend().synchronize()
            except KernelError as fault:  # nothing can run after this
                raise KernelError(f"{self.label}, {self.work.problem}: {fault}") from None

    def start(self, call: Callable[[Any], Any], stream: Any) -> None:
        self.runner = timing.Runner(call, stream)
        with runtime.trace() as launches:
            self.runner.run()  # compiles and warms up
        if any(launch.kernel.backend is not runtime.get_backend() for launch in launches):
            raise ValueError("it runs on the simulator, whose time means nothing")
        self.facts["kernels"] = course_kernels(launches)
        self.verify(self.runner.calibrate)

    def verify(self, action: Callable[[], None]) -> None:
        self.work.poison(self.runner.result)
        action()
        self.facts["error"] = self.check(self.runner.result)


def measure(problem: Problem, contenders: Mapping[str, Any]) -> list[Measurement]:
    """One measurement for each contender. One that fails gets a `failure` and no figures."""
    given = as_contenders(contenders)
    stream = timing.shared_stream()
    if len(given) > 1:
        compile_ahead([(problem, given)])
    workload = functools.cache(Workload)
    ours = [_enter(label, c, workload(c.problem(problem)), stream) for label, c in given.items()]
    asked = {entry.work.problem: peers.peer_problem(entry.work.problem) for entry in ours}
    theirs = {p: _enter_peer(workload(p), stream) for p in dict.fromkeys(asked.values()) if p}

    def sound() -> list[_Entry]:
        return [entry for entry in (*ours, *theirs.values()) if not entry.failure]

    if timing.need_graphs([entry.runner for entry in sound()]):
        for entry in sound():
            with entry.attempt():
                entry.runner.capture()
                entry.verify(entry.runner.graph.replay)
    timing.race([entry.runner for entry in sound()])
    return [
        _measurement(entry, theirs[p] if (p := asked[entry.work.problem]) else None)
        for entry in ours
    ]


def measure_suite(suite: str, problem: Problem, contenders: Mapping[str, Any]) -> list[Measurement]:
    """As `measure`, but a rung of the ladder races cuBLAS alone.

    Rungs differ in the power that they draw, and a hungry one lowers the clock for the next.
    """
    races = [dict([each]) for each in contenders.items()] if suite == "ladder" else [contenders]
    return [dataclasses.replace(m, suite=suite) for race in races for m in measure(problem, race)]


def _enter(label: str, contender: Contender, work: Workload, stream: Any) -> _Entry:
    entry = _Entry(label, work, functools.partial(work.check, epilogue=contender.epilogue))
    with entry.attempt():
        entry.facts["identity"] = contender.identity()
        entry.start(contender.bind(work), None if contender.function else stream)
    return entry


def _enter_peer(work: Workload, stream: Any) -> _Entry:
    entry = _Entry("cuBLAS", work, work.check_peer)
    with entry.attempt():
        entry.label, call = peers.peer(work, stream)
        entry.start(call, stream)
    return entry


def _measurement(ours: _Entry, peer: _Entry | None) -> Measurement:
    described = functools.partial(Measurement, ours.label, ours.work.problem, gpu_name())
    if ours.failure:
        return described(failure=ours.failure)
    runner = ours.runner
    facts: dict[str, Any] = ours.facts | {
        "seconds": float(np.median(runner.times)),
        "host_seconds": runner.host_seconds,
        "graph": runner.graph is not None,
    }
    if peer and peer.failure:
        facts["peer"] = f"none ({peer.failure})"
    elif peer:
        ratios = [t / o for t, o in zip(peer.runner.times, runner.times, strict=False)]
        quartiles = np.percentile(ratios, [25, 50, 75]).tolist()
        facts |= zip(("ratio_low", "ratio", "ratio_high"), quartiles, strict=True)
        facts["peer"], facts["peer_error"] = peer.label, peer.facts["error"]
        facts["peer_seconds"] = float(np.median(peer.runner.times))
    return described(**facts)


def gpu_name() -> str:
    backend = runtime.get_backend()
    return backend.device.name if backend.name == "gpu" else "no GPU"


def as_results(measurements: Iterable[Measurement]) -> Results:
    """These measurements, with a description of the machine that made them."""
    versions = {"gemmlab": gemmlab.__version__, "Python": platform.python_version()}
    versions["NVRTC"] = ".".join(map(str, runtime.toolchain().version))
    if runtime.backend_name() == "gpu":
        versions["driver"] = ".".join(map(str, runtime.gpu_status().driver or ()))
        versions["cuBLAS"] = cublas.version() or "not installed"
    for package in ("numpy", "pycuda", "torch"):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return Results(gpu_name(), versions, list(measurements))
