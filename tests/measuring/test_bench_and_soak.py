import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import operations, runtime
from gemmlab.cli import bench, main
from gemmlab.measuring import benchmark, results, soak, suites, tables, timing
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.recall import recall
from gemmlab.measuring.results import Measurement, Results
from gemmlab.measuring.workload import Workload

FORMAT_1 = """{"format": 1, "gpu": "H100", "versions": {"cuBLAS": "13.1.0"}, "measurements": [
{"label": "auto", "problem": {"m": 4096, "n": 4096, "k": 4096, "type": "f32", "layout": "nn",
 "semiring": "min_plus"}, "suite": "operators", "identity": "1", "kernels": {"semiring.cu": "2"},
 "seconds": 0.004, "host_seconds": 1e-05, "graph": false, "error": 0.0}]}"""

RELEASED = Path(__file__).with_name("format_1")  # the files that shipped with 0.1.0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mes résultats.json"


def test_format_1_opens(path, capsys):
    path.write_text("\ufeff" + FORMAT_1, newline="\r\n")
    assert main(["bench", "--show", str(path)]) == 0
    row = " ".join(capsys.readouterr().out.splitlines()[-1].split())
    assert row == "min_plus f32 4096×4096×4096 nn auto 34.4 TOP/s 4.00 ms"


@pytest.mark.parametrize("name", ["bench.json", "lessons.json"])
def test_a_released_file_opens_whole_and_survives_being_added_to(name, path):
    shutil.copy(RELEASED / name, path)
    before, opened = json.loads(path.read_bytes()), results.load(path)
    results.append(path, Results(opened.gpu, {}, []))
    after = json.loads(path.read_bytes())
    assert (before["format"], after["format"]) == (1, 2)
    assert results.load(path) == opened
    for old, new in zip(before["measurements"], after["measurements"], strict=True):
        assert old.items() <= new.items()
        padded = old.get("peer") == "cuBLAS, padded"
        assert new.get("workaround_seconds" if padded else "plain_seconds") == old.get(
            "peer_seconds"
        )
        assert new.get("plain_ratio") == (None if padded else old.get("ratio"))


def show(path, capsys):
    status = main(["bench", "--show", str(path)])
    return status, [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_a_ratio_with_no_workaround_behind_it_says_so(capsys):
    lines = show(RELEASED / "bench.json", capsys)[1]
    slow, fast = (f"int8 4096×4096×4096 {x}" for x in ("nn auto", "nt hopper"))
    assert [tables.PLAIN_ONLY in line for line in lines if line.startswith(slow)] == [True]
    assert [tables.PLAIN_ONLY in line for line in lines if line.startswith(fast)] == [False]


def test_show_has_a_row_for_all_that_charts_recorded(capsys):
    status, lines = show(RELEASED / "lessons.json", capsys)
    saved = results.load(RELEASED / "lessons.json").measurements
    assert (status, len(lines[4:])) == (0, len(saved))
    for m, line in zip(saved, lines[4:], strict=True):
        assert line.startswith(f"{m.problem} {m.label} {tables.three_digits(m.rate)}")


def test_host_times_have_a_column_for_each_kind_of_array():
    labels = [
        "matmul on CuPy arrays, 16³ in a batch of 65,536",
        "matmul on numpy arrays, 16³ in a batch of 65,536",
        "quantize on numpy arrays, 128²",
    ]
    found = [
        Measurement(label, Problem(1, 2, 3), "H100", "host", host_seconds=seconds)
        for seconds, label in enumerate(labels, 1)
    ]
    table = tables.suite_table("host", found)
    assert table.header == ("call", "CuPy arrays", "numpy arrays")
    assert table.rows == [
        ["matmul, 16³ in a batch of 65,536", "1.00 s", "2.00 s"],
        ["quantize, 128²", "", "3.00 s"],
    ]


@pytest.mark.parametrize("suite", ["", "ladder", "odd", "of a later release"])
def test_show_leaves_out_no_measurement_and_no_failure(suite, path, capsys):
    timed = Measurement("mine", Problem(1, 2, 3), "H100", suite, seconds=0.25, ratio=1.5)
    results.append(path, Results("H100", {}, []))
    assert show(path, capsys)[1][-1] == "There are no measurements in this file."
    results.append(path, Results("H100", {}, [timed]))
    status, lines = show(path, capsys)
    assert (status, sum("250 ms" in line for line in lines)) == (0, 1)
    results.append(path, Results("H100", {}, [dataclasses.replace(timed, failure="a race")]))
    status, lines = show(path, capsys)
    assert (status, lines[-1]) == (1, "a race")
    assert "FAILED" in " ".join(tables.suite_table(suite, results.load(path).measurements).rows[0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FORMAT_1[:200], "damaged"),
        ("[]", "damaged"),
        (FORMAT_1.replace("0.004", '"fast"'), "seconds is 'fast'"),
        (FORMAT_1.replace('"format": 1', '"format": 3'), "Upgrade gemmlab"),
        (FORMAT_1.replace("H100", "T4"), "results from T4"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_left_alone(path, text, words):
    path.write_text(text)
    with pytest.raises(ValueError, match=words):
        results.append(path, Results("H100", {}, []))
    assert path.read_text() == text
    assert list(path.parent.iterdir()) == [path]


def test_a_newer_measurement_replaces_only_its_like(path):
    semiring = gl.Semiring("a - b", "max(acc, x)", -np.inf)
    first = Measurement("one", Problem(1, 2, 3, semiring=semiring), "H100", seconds=1.0)
    other, newer = dataclasses.replace(first, label="two"), dataclasses.replace(first, seconds=2.0)
    results.append(path, Results("H100", {}, [first, other]))
    results.append(path, Results("H100", {}, [newer]))
    assert results.load(path).measurements == [newer, other]


def test_an_interrupted_benchmark_keeps_what_it_measured(fake_gpu, path, monkeypatch, capsys):
    def measure(problem, contenders, *how):
        if problem.m == 2:
            raise KeyboardInterrupt
        return real(problem, contenders)

    real, stage = benchmark.measure, {"coalesced": gl.Contender("coalesced")}
    cases = [suites.Case(Problem(m, 8, 8), stage) for m in (1, 2)]
    monkeypatch.setitem(suites.FIXED, "ladder", lambda: cases)
    monkeypatch.setattr(benchmark, "measure", measure)
    monkeypatch.setattr(bench, "_chosen_suites", lambda args: args.suites)
    assert main(["bench", "ladder", "--output", str(path)]) == 130
    assert [m.problem.m for m in results.load(path).measurements] == [1]
    assert capsys.readouterr().out.endswith("1.50× (1.50 to 1.50)\n")


def test_bench_refuses_to_time_the_simulator(simulator_only, path, capsys):
    assert main(["bench", "--output", str(path)]) == 1
    assert "needs a GPU" in capsys.readouterr().err
    assert not path.exists()


def test_random_shapes_keep_to_their_rules():
    def sides(suite, seed=1):
        return np.array([case.problem.shape for case in suites.random_cases(suite, 300, seed)])

    aligned, odd = sides("aligned"), sides("odd")
    assert ((aligned == 1) | (aligned % 16 == 0)).all()
    assert aligned.min() == 1
    assert 12000 < aligned.max() <= 16384
    assert ((odd % 2 == 1) & (odd > 512)).all()
    assert np.array_equal(odd, sides("odd"))
    assert (sides("middle").min(axis=0) >= (16, 16, 512)).all()
    assert not (sides("middle") % 16).any()
    assert not np.array_equal(odd, sides("odd", seed=2))


def test_a_seed_still_draws_the_shapes_that_it_drew():
    saved = results.load(RELEASED / "bench.json").measurements
    for suite in "aligned", "odd":
        drawn = [case.problem for case in suites.random_cases(suite, None, 411405)]
        assert drawn == [m.problem for m in saved if m.suite == suite]


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"type": "bf16"}, "TFLOP/s"),
        ({"type": "tf32x3"}, "TFLOP/s"),
        ({"type": "int8"}, "TOP/s"),
        ({"semiring": "min_plus"}, "TOP/s"),
    ],
)
def test_throughput_is_printed_with_its_unit(options, unit):
    m = Measurement("", Problem(1000, 1000, 1000, **options), "H100", seconds=1e-3)
    assert (m.rate, tables.figures(m)[0]) == (2, f"2.00 {unit}")


def test_min_plus_is_timed_on_both_kinds_of_data(path):
    problems = [case.problem for case in suites.operators() if case.problem.type == "f32"]
    small = [dataclasses.replace(problem, m=16, n=16, k=16) for problem in problems]
    assert [gl.to_host(Workload(problem).a).min() < 0 for problem in small] == [False, True]
    found = [Measurement("auto", problem, "H100", "operators") for problem in problems]
    results.append(path, Results("H100", {}, found))
    assert results.load(path).measurements == found


def test_a_sustained_load_is_timed_after_the_clock_has_fallen(fake_gpu, monkeypatch):
    def call(stream):
        calls.append(1)
        fake_gpu.peer_calls += 1 if len(calls) <= 10 else 2

    calls = []
    monkeypatch.setattr(timing.Runner, "_hold_gpu", None)
    runner = timing.Runner(call, None, estimate=fake_gpu.theirs)
    timing.endure([runner])
    assert runner.times == pytest.approx([2 * fake_gpu.theirs] * timing.SUSTAINED_ROUNDS)


def test_a_sustained_figure_never_stands_in_for_a_burst(fake_gpu):
    fake_gpu.ours, fake_gpu.theirs = 0.2, 0.3
    (m,) = benchmark.measure_suite("sustained", Problem(8, 8, 8), {"mine": "coalesced"})
    assert m.ratio == pytest.approx(1.5)
    assert recall([m], "mine", m.identity, m.problem) is None
    assert recall([dataclasses.replace(m, suite="past")], "mine", m.identity, m.problem)


def test_a_small_soak_passes(capsys, monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")  # on a GPU, other tests' memory would count
    sizes = ["--problems", "3", "--calls", "4", "--threaded", "2", "--largest", "12"]
    assert main(["soak", *sizes, "--seed", "1"]) == 0
    assert capsys.readouterr().out.count("passed") == 3


@pytest.mark.release
@pytest.mark.parametrize("gpu", ["h100", "a100", "t4"])
def test_hundreds_of_random_problems_are_right(gpu, monkeypatch):
    monkeypatch.setenv("GEMMLAB_BACKEND", "sim")
    monkeypatch.setenv("GEMMLAB_DEVICE", gpu)
    assert not list(soak.random_problems(600, 80, seed=1))


def test_the_soak_sees_a_store_outside_the_matrix():
    frame = soak.Framed(np.zeros((2, 3), np.float16), "C", 1)
    assert not frame.read().any()
    runtime.write_back(frame.whole[1:2, 4:], np.zeros((1, 1), np.float16))
    with pytest.raises(AssertionError, match="around the output"):
        frame.read()


def test_the_soak_sees_a_missing_result_and_a_leak(monkeypatch):
    leaked = []

    def leak(*args, **options):
        leaked.append([object() for _ in range(9)])

    for name in ("matmul", "matmul_reduce_k", "semiring_matmul", "plan"):
        monkeypatch.setattr(operations, name, leak)
    assert len(list(soak.random_problems(10, 30, seed=1))) == 10
    assert "Python objects" in next(soak.memory_growth(200, 8, seed=1))
