import numpy as np
import pytest
from placing import small

import gemmlab as gl

pytestmark = pytest.mark.parametrize("stage", ["mma", "hopper"])


def tf32x3(a, b, stage):
    return gl.matmul(a, b, precision="tf32x3", stage=small(stage))


def test_it_is_as_accurate_as_f32(stage):
    a, b = gl.operands(32, 32, 1024)
    plain = gl.check(gl.matmul(a, b, stage=small("registers")), a, b).error
    assert gl.check(tf32x3(a, b, stage), a, b).error <= plain


def test_wide_dynamic_range(stage):
    rng = np.random.default_rng(0)
    a, b = (x * 2.0 ** rng.integers(-50, 50, x.shape).astype("f4") for x in gl.operands(32, 32, 96))
    exact, size = a.astype(float) @ b, np.abs(a).astype(float) @ np.abs(b)
    assert (np.abs(tf32x3(a, b, stage) - exact) <= 2**-20 * size).all()


def test_infinities_and_nan_come_out_as_in_f32(stage):
    largest, smallest = np.finfo("f4").max, np.finfo("f4").smallest_subnormal
    values = np.array(
        [np.inf, -np.inf, np.nan, 0, 1, -1 / 3, 0.7, 1e30, -7e29, largest, smallest], "f4"
    )
    a, b = np.zeros((32, 32), "f4"), np.zeros((32, 32), "f4")
    a[: values.size, 0] = b[0, : values.size] = values
    with np.errstate(all="ignore"):
        expected = a[:, :1] * b[:1]
    d = tf32x3(a, b, stage)
    np.testing.assert_array_equal(
        np.where(np.isfinite(d), 0, d), np.where(np.isfinite(expected), 0, expected)
    )


def test_sums_of_zeros_are_zero(stage):
    a, b = np.ones((32, 32), "f4"), np.zeros((32, 32), "f4")
    assert not gl.matmul_reduce_k(a, b, operand="b", precision="tf32x3", stage=small(stage))[
        1
    ].any()


@pytest.mark.parametrize("precision", ["tf32", "tf32x3"])
@pytest.mark.parametrize(("layout", "split_k"), [("nn", 1), ("tt", 2)])
def test_the_largest_numbers_do_not_round_to_infinity(stage, precision, layout, split_k):
    a, b = (x / 64 for x in gl.operands(70, 40, 72, layout=layout))
    a[66, 70], b[3, 37] = np.finfo("f4").min, np.finfo("f4").max
    d = gl.matmul(a, b, precision=precision, stage=small(stage), split_k=split_k)
    assert np.isfinite(d).all()
    gl.check(d, a, b, precision=precision)


@pytest.mark.parametrize("tiny", [1.2e-37, 2e-38, 3e-35])
@pytest.mark.parametrize("in_a", [True, False])
def test_tiny_numbers_keep_the_accuracy_of_f32(stage, tiny, in_a):
    factors = np.random.default_rng(0).uniform(1, 2, (2, 32)) * [[tiny], [1e30]]
    a, b = (np.diag(x).astype("f4") for x in (factors if in_a else factors[::-1]))
    np.testing.assert_allclose(tf32x3(a, b, stage), a.astype(float) @ b, rtol=8e-7)
