"""The library call that a problem is measured against."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from gemmlab import runtime
from gemmlab.measuring import cublas
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.workload import THREADS, Workload, kernel
from gemmlab.operations.product import round_up

Call = Callable[[Any], Any]

PADDING = 16  # elements


def peer_problem(problem: Problem) -> Problem | None:
    """What cuBLAS is asked in this problem's place, if anything."""
    if cublas.version() is None or problem.semiring or problem.type in ("int32", "bool"):
        return None
    type = "f32" if problem.type == "tf32x3" else problem.type
    return dataclasses.replace(problem, type=type, bias=False)


@functools.cache
def _handle(stream: int) -> tuple[cublas.Cublas, Any]:
    workspace = runtime.empty(cublas.WORKSPACE_BYTES, "uint8")
    return cublas.Cublas(stream, int(workspace.ptr)), workspace


def peer(work: Workload, stream: Any) -> tuple[str, Call]:
    """The peer's name, and a call that works on `stream` and returns the sums if there are any."""
    library, problem = _handle(stream.handle)[0], work.problem
    a, b, d = (int(x.ptr) for x in (work.a, work.b, work.d))
    if problem.sums:
        sums = runtime.empty(work.sums.shape, problem.out_dtype)
        fused = library.gemm_with_sums(problem, a, b, d, int(sums.ptr))

        def with_sums(stream: Any) -> Any:
            fused()
            return sums

        return "cuBLASLt", with_sums
    plain = library.gemm(problem, a, b, d)
    try:
        plain()
    except cublas.Refused:
        return "cuBLAS, padded", _padded(library, work)
    return "cuBLAS", lambda stream: plain()


def _padded(library: cublas.Cublas, work: Workload) -> Call:
    """Pad, multiply, crop. The copies have K contiguous, which is how cuBLAS is fastest."""
    problem = work.problem
    m, n, k = (round_up(side, PADDING) for side in problem.shape)
    resize = kernel("resize")

    def copier(out: Any, x: Any, shape: tuple[int, int], steps: tuple[int, int]) -> Call:
        def copy(stream: Any) -> None:
            arguments = (out.ptr, *out.shape, x.dtype.itemsize, x.ptr, *shape, *steps)
            resize(*arguments, grid=out.shape[0], block=THREADS, stream=stream)

        return copy

    before, after, inputs = [], [], []
    a_steps = (problem.k, 1) if problem.layout[0] == "n" else (1, problem.m)
    b_steps = (problem.k, 1) if problem.layout[1] == "t" else (1, problem.n)
    for x, lines, padded, steps in (
        (work.a, problem.m, m, a_steps),
        (work.b, problem.n, n, b_steps),
    ):
        if (lines, *steps) == (padded, k, 1):
            inputs.append(x)
        else:
            inputs.append(runtime.empty((padded, k), problem.dtype))
            before.append(copier(inputs[-1], x, (lines, problem.k), steps))
    d = work.d
    if (m, n) != d.shape:
        d = runtime.empty((m, n), problem.out_dtype)
        after.append(copier(work.d, d, (m, n), (n, 1)))
    multiply = library.gemm(
        Problem(m, n, k, problem.type, "nt"), *(int(x.ptr) for x in (*inputs, d))
    )

    def call(stream: Any) -> None:
        for copy in before:
            copy(stream)
        multiply()
        for copy in after:
            copy(stream)

    return call
