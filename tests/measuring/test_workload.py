"""What `gl.compare`, the benchmark and the soak notice beyond `gl.check`."""

import numpy as np
import pytest
from arithmetic import exact

import gemmlab as gl
from gemmlab import operations
from gemmlab.measuring import soak, workload
from gemmlab.measuring.benchmark import measure
from gemmlab.measuring.problems import Problem
from gemmlab.measuring.workload import SmallWorkload, Workload
from gemmlab.runtime import write_back


def right(a, b, d, bias=0):
    product = exact(gl.to_host(a), gl.to_host(b)) + gl.to_host(bias).astype(float)
    write_back(d, product.astype(d.dtype))


def zero(*arrays):
    for array in arrays:
        write_back(array, np.zeros(array.shape, array.dtype))


def negates_both(a, b, d):
    for x in a, b:
        write_back(x, -gl.to_host(x))
    right(a, b, d)


def tidies_up(a, b, d):
    right(a, b, d)
    zero(b[3:4, 5:6])


def zeroes_the_bias(a, b, d, bias):
    zero(bias)
    right(a, b, d)


CONTENDERS = {
    "zeroes": lambda a, b, d: zero(a, d),
    "negates": negates_both,
    "tidies": tidies_up,
    "right": lambda a, b, d: gl.matmul(a, b, out=d, stage="thin"),
    "bias": gl.Contender(zeroes_the_bias, bias=True),
    "right bias": gl.Contender("thin", bias=True),
}
WORDS = {"zeroes": "of a", "negates": "of a", "tidies": "of b", "bias": "of the bias"}


def assert_spoilers_failed(failures):
    assert failures.keys() == WORDS.keys()
    for label, words in WORDS.items():
        assert f"{words} were overwritten" in failures[label]


@pytest.mark.parametrize("type", ["f32", "int8"])
def test_a_contender_that_changes_its_inputs_fails_the_small_trial(type):
    chart = gl.compare(CONTENDERS, type=type, shapes=[(9, 8, 7)], beside=[])
    assert_spoilers_failed(chart.failures)


def test_it_fails_the_timed_run_too_and_spoils_nothing_for_the_next(fake_gpu):
    found = measure(Problem(9, 8, 7), CONTENDERS)
    assert_spoilers_failed({m.label: m.failure for m in found if m.failure})


def test_the_operands_are_mended_after_a_failure():
    work = Workload(Problem(9, 8, 7, "f16", "tn"))
    before = gl.to_host(work.b)
    tidies_up(work.a, work.b, work.d)
    with pytest.raises(AssertionError, match="1 of the 56 elements of b"):
        work.check(None)
    assert np.array_equal(gl.to_host(work.b), before)
    assert work.check(None) < 1e-3


@pytest.mark.parametrize(
    ("type", "layout"),
    [("f32", "nn"), ("f64", "nt"), ("f16", "tn"), ("bf16", "tt"), ("int8", "nt")],
)
def test_one_wrong_element_outside_the_sample_is_found(type, layout, monkeypatch):
    monkeypatch.setattr(workload, "SAMPLED_ROWS", (2, 2))
    work = Workload(Problem(40, 30, 20, type, layout, bias=True))
    row, column = (max(set(range(25)) - set(lines)) for lines in (work.rows, work.columns))
    right(work.a, work.b, work.d, work.bias)
    d = gl.to_host(work.d)
    wrong = d.copy()
    wrong[row, column] += 1
    write_back(work.d, wrong)
    with pytest.raises(AssertionError, match="a single element"):
        work.check(None)
    write_back(work.d, d)
    assert work.check(None) < 0.01


@pytest.mark.parametrize("operand", "ab")
def test_one_wrong_sum_outside_the_sample_is_found(operand, monkeypatch):
    monkeypatch.setattr(workload, "SAMPLED_ROWS", (2, 2))
    work = Workload(Problem(40, 30, 20, "f16", sums=operand))
    right(work.a, work.b, work.d)
    sums = gl.to_host(getattr(work, operand)).sum(axis=int(operand == "a"), dtype=np.float32)
    wrong = sums.copy()
    wrong[max(set(range(25)) - {*work.rows, *work.columns})] += 0.01
    with pytest.raises(AssertionError, match=r"1 of \d+ elements are wrong"):
        work.check(wrong)
    assert work.check(sums) < 1e-3


@pytest.mark.parametrize("kind", [SmallWorkload, Workload])
@pytest.mark.parametrize(
    ("semiring", "type", "guess"), [("or_and", "bool", True), ("max_times", "int32", 2**31 - 1)]
)
def test_no_one_value_passes_for_a_semiring_product(kind, semiring, type, guess):
    work = kind(Problem(8, 8, 128, type, semiring=semiring))
    write_back(work.d, np.full((8, 8), guess, work.d.dtype))
    with pytest.raises(AssertionError, match="elements are wrong"):
        work.check(None)
    gl.semiring_matmul(work.a, work.b, semiring, out=work.d)
    assert work.check(None) == 0


def test_the_soak_sees_a_changed_operand(monkeypatch):
    def spoiling(function):
        def call(**arguments):
            returned = function(**arguments)
            zero(arguments["a"])
            return returned

        return call

    call = soak.RandomCall(seed=1, number=0, largest=12)
    for name in ("matmul", "matmul_reduce_k", "semiring_matmul"):
        monkeypatch.setattr(operations, name, spoiling(getattr(operations, name)))
    with pytest.raises(AssertionError, match="of a and its frame were overwritten"):
        call.run()


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["f32", "tf32", "tf32x3", "f16", "bf16", "f64", "int8"])
@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (128, 128, 262_144)])
def test_large_products_pass_but_for_one_wrong_element(type, shape):
    work = Workload(Problem(*shape, type, "nt"))
    gl.matmul(work.a, work.b, out=work.d, precision=work.problem.precision)
    assert work.check(None) < 0.01
    element = work.d[77:78, 99:100]
    write_back(element, gl.to_host(element) + work.d.dtype.type(np.sqrt(shape[2])))
    with pytest.raises(AssertionError, match="a single element"):
        work.check(None)
