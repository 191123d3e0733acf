import numpy as np
import pytest

import gemmlab as gl
from gemmlab.measuring import cublas, timing
from gemmlab.measuring.benchmark import measure
from gemmlab.measuring.problems import LAYOUTS, Problem
from gemmlab.measuring.scores import lacks_workaround
from gemmlab.measuring.workload import Workload
from gemmlab.runtime import source_hash, write_back

SMALL = Problem(20, 24, 8)


def on_the_host(a, b, d):
    write_back(d, (gl.to_host(a).astype(float) @ gl.to_host(b).astype(float)).astype(d.dtype))


def test_a_measurement_has_times_a_ratio_and_its_kernels(fake_gpu):
    (m,) = measure(SMALL, {"mine": "coalesced"})
    assert m.failure is None
    assert (m.seconds, m.peer_seconds, m.ratio) == pytest.approx((2e-3, 3e-3, 1.5))
    assert m.rate == pytest.approx(2 * 20 * 24 * 8 / 2e-3 / 1e12)
    assert m.kernels == {"coalesced.cu": source_hash("coalesced.cu")}
    assert 0 < m.error < 1e-6
    assert not m.graph


def test_short_calls_are_replayed_from_graphs_if_all_can_be(fake_gpu):
    fake_gpu.ours = 1e-5
    (m,) = measure(SMALL, {"stage": "coalesced"})
    assert m.graph
    assert m.seconds == pytest.approx(1e-5)
    (m,) = measure(SMALL, {"function": lambda a, b, d: gl.matmul(a, b, out=d, stage="coalesced")})
    assert not m.graph


def test_failures_get_no_figures_and_stop_nobody(fake_gpu):
    calls = []

    def right_only_once(a, b, d):
        calls.append(1)
        if len(calls) == 1:
            on_the_host(a, b, d)

    def forgets_a_row(a, b, d):
        gl.matmul(a[:-1], b, out=d[:-1], stage="coalesced")

    def drops_a_term(a, b, d):
        on_the_host(a[:, 1:], b[1:], d)

    given = [right_only_once, forgets_a_row, drops_a_term, "dp4a", "coalesced"]
    once, row, term, wrong_type, good = measure(SMALL, dict(enumerate(given)))
    assert "480 of 480 elements are unwritten" in once.failure
    assert "24 of 480" in row.failure
    assert "k = 0 to 0 are missing" in term.failure
    assert "TypeError" in wrong_type.failure
    assert all(m.rate is None and m.ratio is None for m in (once, row, term, wrong_type))
    assert good.ratio


@pytest.mark.parametrize(("right_calls", "fails"), [(4, True), (99, False)])
def test_a_function_is_checked_again_after_its_rounds(fake_gpu, right_calls, fails):
    calls = []

    def tiring(a, b, d):
        calls.append(1)
        fake_gpu.peer_calls += 1
        if len(calls) <= right_calls:
            on_the_host(a, b, d)

    (m,) = measure(SMALL, {"tiring": tiring})
    assert (bool(m.failure), m.seconds is None) == (fails, fails)


def test_a_contender_that_crashes_leaves_the_operands_whole_for_the_next(fake_gpu):
    def vandal(a, b, d):
        a.fill(0)
        raise RuntimeError("half way")

    crashed, good = measure(SMALL, {"vandal": vandal, "good": "coalesced"})
    assert "half way" in crashed.failure
    assert (good.failure, good.peer) == (None, "cuBLAS")


def test_a_wrong_peer_gives_no_ratio(fake_gpu):
    fake_gpu.gemm_ex = lambda *arguments: 0
    (m,) = measure(SMALL, {"mine": "coalesced"})
    assert m.seconds
    assert m.ratio is None
    assert "unwritten" in m.peer


def test_runners_take_turns_and_a_slow_one_leaves_early(fake_gpu):
    order = []
    runners = [
        timing.Runner(lambda stream, name=name: order.append(name), None, estimate=seconds)
        for name, seconds in (("a", 0.01), ("b", 0.01), ("slow", 1))
    ]
    timing.race(runners)
    assert order == ["a", "b", "slow", "b", "a", "a", "b"]


def test_the_gpu_rests_before_each_turn_and_lets_a_slow_host_get_ahead(fake_gpu, monkeypatch):
    held = []
    monkeypatch.setattr(timing.Runner, "_hold_gpu", lambda self, seconds: held.append(seconds))
    for estimate, host_seconds in (1.5e-3, 0), (1, 0), (1.5e-3, 0.01):
        timing.Runner(
            lambda _: None, None, estimate=estimate, host_seconds=host_seconds
        ).take_turn()
    assert held == pytest.approx([1e-3, timing.LONGEST_REST, 0.01])


def test_operands_are_normal_and_samples_take_in_the_edges():
    work = Workload(Problem(150, 100, 70, "bf16", "tn"))
    a = gl.to_host(work.a)
    values = a.astype(float)
    assert abs(values.mean()) < 0.05
    assert abs(values.std() - 1) < 0.05
    assert np.linalg.matrix_rank(values) == 70
    assert {0, 149} <= set(work.rows)
    assert np.array_equal(work.a_rows, a[work.rows])


@pytest.mark.gpu
@pytest.mark.parametrize(
    "problem",
    [
        *(Problem(200, 136, 72, "f16", layout) for layout in LAYOUTS),
        *(Problem(256, 128, 512, type) for type in ("f32", "f64", "tf32", "tf32x3", "int8")),
        *(Problem(531, 267, 199, type, x) for type in ("int8", "f16") for x in LAYOUTS),
        Problem(64, 1, 1, "int8"),
        Problem(256, 128, 512, "tf32", "tn", sums="a"),
        Problem(256, 128, 512, "f16", "tn", sums="a"),
        Problem(256, 128, 512, "f16", "tn", sums="b"),
    ],
    ids=str,
)
def test_real_timing_beside_cublas(problem):
    if not cublas.version():
        pytest.skip("needs cuBLAS")
    (m,) = measure(problem, {"auto": "auto"})
    assert m.failure is None
    assert m.peer.startswith("cuBLAS")
    assert m.ratio_low <= m.ratio <= m.ratio_high
    assert not lacks_workaround(m)
