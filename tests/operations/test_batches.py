"""`matmul` follows numpy's rules. Small whole numbers make every result exact, in every type."""

import numpy as np
import pytest
from placing import assert_product, precision_of, small, whole_numbers

import gemmlab as gl
from gemmlab import runtime

BATCHED = [(s.name, s.types[0]) for s in gl.STAGES.values() if s.takes_batches]


def launches(*arrays, **options):
    return [step.kernel.name for step in gl.plan(*arrays, **options).steps]


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5,), (5,)),
        ((5,), (5, 3)),
        ((3, 5), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 2)),
        ((2, 1, 2, 1, 2, 3, 5), (3, 1, 2, 1, 5, 2)),
        ((0, 3, 5), (5, 2)),
        ((2, 0, 3, 5), (2, 1, 5, 2)),
        ((2, 3, 0), (2, 0, 2)),
        ((2, 0, 3), (2, 3, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("move", [np.copy, gl.to_gpu])
def test_shapes_follow_numpy(a_shape, b_shape, move):
    a, b = whole_numbers(a_shape, b_shape)
    assert_product(gl.matmul(move(a), move(b)), a, b)


@pytest.mark.parametrize(("stage", "type"), BATCHED)
@pytest.mark.parametrize("shape", [(40, 32, 16), (35, 3, 21)], ids=["aligned", "ragged"])
@pytest.mark.sampled
def test_every_stage_walks_a_broadcast_batch(stage, type, shape):
    m, n, k = shape
    a, b = whole_numbers((2, 1, m, k), (2, n, k), type=type)
    (c,) = whole_numbers((2, 1, 1, n), type="int32" if type == "int8" else type)
    options = {"alpha": 2, "stage": small(stage), "precision": precision_of(type)}
    b = b.swapaxes(1, 2)
    assert_product(gl.matmul(a, b, c, **options), a, b, c, alpha=2)
    if n % 16 == 0 and type != "int8":
        assert launches(a, b.copy(), c, **options) == ["gemm"]


def test_a_persistent_block_crosses_from_one_product_to_the_next():
    a, b = whole_numbers((70, 40, 64), (70, 64, 8), type="f16")
    stage = small("mma").variant(BK=32, STAGES=2, BLOCKS_PER_SM=1, PERSISTENT=1)
    assert gl.plan(a, b, stage=stage).steps[0].grid[0] < 140
    assert_product(gl.matmul(a, b, stage=stage), a, b)


@pytest.mark.parametrize("serial", [0, 1])
def test_a_batch_splits_k(serial):
    a, b, c = whole_numbers((3, 9, 40), (3, 40, 6), (3, 9, 6))
    stage = small("registers").variant(SERIAL_SPLIT=serial)
    assert gl.plan(a, b, c, stage=stage, split_k=3).split_k == 3
    assert_product(gl.matmul(a, b, c, stage=stage, split_k=3), a, b, c)


def test_any_strides_and_nothing_else_is_written():
    a, b, before = whole_numbers((4, 6, 3, 10), (5, 3, 7), (7, 8, 6, 4))
    x = gl.to_gpu(a)[::-2, :, :, 1::2].T  # 5×3×6×2, with the batch varying slowest in no array
    x, a = x[:, :, ::-1], a[::-2, :, :, 1::2].T[:, :, ::-1]
    b = b[:, :, :4].reshape(5, 3, 2, 2)
    whole, window = gl.to_gpu(before), np.s_[5:0:-1, 1:7:2, :, 1:3]
    assert_product(gl.matmul(x, b, whole[window], out=whole[window]), a, b, before[window])
    after = gl.to_host(whole)
    after[window] = before[window]
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "folded"),
    [
        ((6, 8, 16), (16, 8), True),
        ((2, 3, 1, 16), (1, 16, 8), True),
        ((8, 16), (6, 16, 1), True),
        ((8, 16), (6, 16, 8), False),
    ],
)
def test_a_batch_that_is_one_plain_product_is_folded(a_shape, b_shape, folded):
    a, b = whole_numbers(a_shape, b_shape)
    assert ("BATCH_DIMS" not in gl.plan(a, b, stage=small("registers")).defines) == folded
    assert_product(gl.matmul(a, b, stage=small("registers")), a, b)


def test_an_epilogue_sees_the_rows_of_each_matrix():
    a, b = whole_numbers((3, 4, 8), (8, 4))
    d = gl.matmul(a, b, stage=small("registers").variant(epilogue="x + row"))
    assert_product(d, a, b, np.arange(4)[:, None])


@pytest.mark.parametrize("type", ["f32", "int32"])
def test_semirings_take_batches(type):
    a, b = whole_numbers((2, 1, 5, 40), (3, 40, 4), type=type)
    expected = (a[..., None] + b[:, None]).min(-2)
    np.testing.assert_array_equal(gl.semiring_matmul(a, b, "min_plus"), expected)


def test_an_overflow_in_the_last_product_is_found():
    a, b = whole_numbers((3, 2, 4), (3, 4, 2), type="int8")
    c = np.zeros((3, 2, 2), np.int32)
    a[2], b[2], c[2, 1, 1] = 1, 1, 2**31 - 5
    assert_product(gl.matmul(a, b, c), a, b, c)
    c[2, 1, 1] += 1
    with pytest.raises(OverflowError):
        gl.matmul(a, b, c)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"b": np.ones((3, 5, 2), "f4")}, r"batch shapes \(2,\) and \(3,\) do not broadcast"),
        ({"b": np.ones(4, "f4")}, "a is 2×3×5 and b is a vector of 4"),
        ({"c": np.ones((3, 3, 2), "f4")}, r"does not broadcast to \(2, 3, 2\)"),
        ({"out": np.ones((3, 2), "f4")}, r"the result's is \(2, 3, 2\)"),
        ({"out": np.broadcast_to(np.ones((3, 2), "f4"), (2, 3, 2))}, "share memory"),
        (
            {"out": np.lib.stride_tricks.as_strided(np.ones(99, "f4"), (2, 3, 2), (20, 8, 4))},
            "share memory",
        ),
        ({"stage": "naive"}, "stage naive takes no batch. These do: registers"),
    ],
)
def test_bad_batches_name_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gl.matmul(**{"a": np.ones((2, 3, 5), "f4"), "b": np.ones((2, 5, 2), "f4")} | arguments)


def test_sums_along_k_are_for_matrices():
    with pytest.raises(ValueError, match="a must be a matrix"):
        gl.matmul_reduce_k(*whole_numbers((2, 3, 5), (5, 2)))


@pytest.mark.parametrize("axes", [(0, 1, 3, 2), (0, 2, 1, 3), (3, 2, 1, 0), (2, 0, 3, 1)], ids=str)
def test_a_host_batch_is_copied_in_its_own_order(axes):
    """As k is, in q @ k.swapaxes(-1, -2). Putting it in C order would take longer than the rest."""
    a = np.random.default_rng(0).standard_normal((2, 3, 5, 8), np.float32)
    b = np.ascontiguousarray(a.swapaxes(-1, -2).transpose(axes)).transpose(np.argsort(axes))
    copy = runtime.copy_operand(b, runtime.get_backend())
    assert copy.strides == b.strides
    assert str(gl.plan(a, b)) == str(gl.plan(a, copy))
    gl.check(gl.matmul(a, b), a, b)
