"""An integer product is exact, or is refused."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

TOP = 2**31 - 1


def lowest(m, n, k):
    return np.full((m, k), -128, np.int8), np.full((k, n), -128, np.int8)


def exact(a, b):
    return a.astype(np.int64) @ b.astype(np.int64)


def test_a_long_sum_that_would_wrap_is_refused():
    a, b = lowest(2, 3, 140_000)
    with pytest.raises(OverflowError, match="do not fit an int32"):
        gl.matmul(a, b)
    b[135_000:] = 127  # the sum passes the top of the range, and comes back
    np.testing.assert_array_equal(gl.matmul(a, b), exact(a, b))


@pytest.mark.parametrize("stage", [None, "dp4a"])
def test_a_large_alpha_is_refused_only_if_the_result_is_too_large(stage):
    a, b = lowest(5, 7, 64)
    with pytest.raises(OverflowError):
        gl.matmul(a, b, alpha=100_000, stage=stage)
    assert (gl.matmul(a, b, alpha=-2048, stage=stage) == -(2**31)).all()
    with pytest.raises(OverflowError):
        gl.matmul(a, b, alpha=2048, stage=stage)


@pytest.mark.parametrize("shape", [(7,), (5, 7)])
def test_c_may_take_the_result_to_the_very_top_but_no_further(shape):
    a, b = gl.operands(5, 7, 64, "int8")
    product = exact(a, b)
    room = TOP - np.maximum(product if len(shape) == 2 else product.max(0), 0)
    np.testing.assert_array_equal(gl.matmul(a, b, room.astype(np.int32)), product + room)
    c, out = np.minimum(room + 1, TOP).astype(np.int32), gl.to_gpu(np.full((5, 7), 5, np.int32))
    with pytest.raises(OverflowError):
        gl.matmul(gl.to_gpu(a), gl.to_gpu(b), gl.to_gpu(c), out=out)
    assert (out.get() == 5).all()


def test_beta_alone_can_overflow():
    a, b, c = *lowest(2, 2, 0), np.full((2, 2), 2**20, np.int32)
    assert (gl.matmul(a, b, c, beta=2**10) == 2**30).all()
    with pytest.raises(OverflowError):
        gl.matmul(a, b, c, beta=2**11)


def test_a_product_that_cannot_overflow_launches_nothing_more():
    a, b = lowest(2, 2, 1000)
    with runtime.trace() as launches:
        gl.matmul(a, b, alpha=131)
    assert "overflow.cu" not in {launch.kernel.module.path.name for launch in launches}


def test_the_ordinary_semiring_on_int32_does_not_wrap_either():
    a = np.array([[50_000, -50_000], [3, 4]], np.int32)
    b = np.full((2, 2), 50_000, np.int32)
    np.testing.assert_array_equal(gl.semiring_matmul(a, b, "plus_times"), exact(a, b))
    with pytest.raises(OverflowError):
        gl.semiring_matmul(np.abs(a), b, "plus_times")
