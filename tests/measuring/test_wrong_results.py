"""Wrong results that lie close to right ones. Each test has the right one too."""

import numpy as np
import pytest
from arithmetic import KINDS, awkward, exact, failure, h100_sum, simt_sums, to_tf32

import gemmlab as gl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SEEDS = range(3)


def fresh(shape, dtype):
    return gl.to_host(gl.empty(shape, dtype))


def test_a_kernel_launched_with_its_result_first():
    kernel = gl.load("coalesced.cu").get_function("gemm")
    a, b = map(gl.to_gpu, gl.operands(64, 64, 64))
    d = gl.to_gpu(fresh((64, 64), np.float32))  # the simulator would object to reading `empty`
    kernel(d, a, b, 64, 64, 64, grid=(2, 2), block=(32, 32))
    assert "never written" in str(failure(d, a, b))

    a, b = map(gl.to_gpu, gl.operands(64, 64, 64))
    kernel(a, b, d, 64, 64, 64, grid=(2, 2), block=(32, 32))
    assert gl.check(d, a, b)


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_real_nan_passes_and_fresh_memory_does_not(type):
    a, b = gl.operands(6, 5, 4, type)
    a[:, 0] = np.nan
    d = exact(a, b).astype(a.dtype)
    assert gl.check(d, a, b)
    assert gl.check(gl.matmul(a, b), a, b)
    assert "never written" in str(failure(fresh(d.shape, d.dtype), a, b))
    assert "of a were never written" in str(failure(d, fresh(a.shape, a.dtype), b))
    assert "of b were never written" in str(failure(d, a, fresh(b.shape, a.dtype)))
    assert "of c were never written" in str(failure(d, a, b, fresh(d.shape, a.dtype)))
    assert gl.check(d, a, b, fresh(d.shape, a.dtype), beta=0)

    sums = np.full(6, np.nan)
    assert gl.check_sums(sums, a, fresh(b.shape, a.dtype))
    for arguments in (fresh(6, sums.dtype), a), (sums, fresh(a.shape, a.dtype)):
        with pytest.raises(AssertionError, match="never written"):
            gl.check_sums(*arguments, b)


def test_fresh_memory_is_not_true():
    a = np.ones((4, 4), bool)
    assert gl.check(a, a, a, semiring="or_and")
    for arguments in (fresh((4, 4), bool), a), (a, fresh((4, 4), bool)):
        assert "never written" in str(failure(*arguments, a, semiring="or_and"))


def test_minus_one_is_an_integer_like_any_other():
    a, b = np.full((3, 1), -1, np.int8), np.ones((1, 3), np.int8)
    assert gl.check(np.full((3, 3), -1, np.int32), a, b)


@pytest.mark.parametrize(
    ("type", "narrow"),
    [
        ("f32", np.int32),
        ("f32", gl.bfloat16),
        ("f32", np.float16),
        ("f64", np.float32),
        ("f16", gl.bfloat16),
        ("int8", gl.bfloat16),
    ],
)
def test_a_narrower_result_has_to_be_asked_for(type, narrow):
    a, b = gl.operands(16, 16, 32, type)
    if narrow == np.int32:
        a /= 100  # all of D rounds to zero
    d = exact(a, b).astype(narrow)
    assert "pass out_dtype=" in str(failure(d, a, b))
    assert gl.check(d, a, b, out_dtype=narrow)
    failure(d + d.dtype.type(max(1, abs(exact(a, b)).max() / 50)), a, b, out_dtype=narrow)


def test_epilogues_sums_and_semirings_are_not_narrowed_unasked():
    a, b = gl.operands(16, 16, 32)
    d = abs(a @ b).astype(np.float16)
    failure(d, a, b, epilogue=abs)
    assert gl.check(d, a, b, epilogue=lambda x: abs(x).astype(np.float16))
    assert gl.check(a @ b > 0, a, b, epilogue=lambda x: x > 0)
    failure(a @ b > 0.1, a, b, epilogue=lambda x: x > 0)

    d = (a[:, :, None] + b).min(axis=1).astype(np.float16)
    failure(d, a, b, semiring="min_plus")
    assert gl.check(d, a, b, semiring="min_plus", out_dtype=np.float16)

    a, b = gl.operands(16, 16, 32, "f16")
    sums = a.sum(axis=1, dtype=np.float32).astype(np.float16)
    assert gl.check_sums(sums, a, b, out_dtype=np.float16)
    with pytest.raises(AssertionError, match="out_dtype"):
        gl.check_sums(sums, a, b)


def test_a_wider_result_is_held_to_its_width():
    a, b = gl.operands(16, 16, 32, "f16")
    assert gl.check(h100_sum(a, b), a, b)
    failure(h100_sum(a, b).astype(np.float16).astype(np.float32), a, b)

    a, b = gl.operands(16, 16, 32, "int8")
    assert gl.check(exact(a, b), a, b)
    failure(exact(a, b) + 0.25, a, b)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("k", [8, 6144, 65536])
def test_tf32_is_not_f32(k, seed):
    a, b = gl.operands(16, 16, k, seed=seed)
    d = to_tf32(a, 0x1000) @ to_tf32(b, 0x1000)
    assert gl.check(d, a, b, precision="tf32")
    assert gl.check(a @ b, a, b)
    assert 'precision="tf32"' in str(failure(d, a, b))
    if k <= 6144:
        assert failure(d, a, b).wrong.mean() > 0.3
        failure(d, a, b, precision="tf32x3")
        failure(np.maximum(d, 0), a, b, epilogue=lambda x: np.maximum(x, 0))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("k", [8, 64, 4096])
def test_bf16_is_not_tf32(k, seed):
    a, b = gl.operands(16, 16, k, seed=seed)
    assert gl.check(to_tf32(a) @ to_tf32(b), a, b, precision="tf32")
    d = exact(a.astype(gl.bfloat16), b.astype(gl.bfloat16)).astype(np.float32)
    assert "narrower type" in str(failure(d, a, b, precision="tf32"))


def test_f32_is_not_f64_and_f16_sums_are_not_f32():
    a, b = gl.operands(8, 8, 6144, "f64")
    failure(exact(a.astype(np.float32), b), a, b)
    a, b = gl.operands(8, 8, 6144, "f16")
    total = np.zeros((8, 8), np.float16)
    for k in range(0, 6144, 16):
        total = (total + exact(a[:, k : k + 16], b[k : k + 16])).astype(np.float16)
    failure(total, a, b)
    assert gl.check(h100_sum(a, b).astype(np.float16), a, b)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", "tf32", "tf32x3"])
@pytest.mark.parametrize("k", [8192, 65536])
def test_one_term_dropped_from_a_sum_of_ones(type, k):
    a, b = map(np.ones_like, gl.operands(9, 9, k, type))
    options = {"precision": type if "tf32" in type else None}
    d = np.full((9, 9), k, np.float32)
    assert gl.check(d, a, b, **options)
    assert "off by -1" in str(failure(d - 1, a, b, **options))
    d[4, 7] -= 1
    assert np.argwhere(failure(d, a, b, **options).wrong).tolist() == [[4, 7]]
    with pytest.raises(AssertionError, match="element 4"):
        gl.check_sums(d[:, 7], a, b, **options)


@pytest.mark.parametrize("type", ["f32", "f16"])
@pytest.mark.parametrize(("k", "scale"), [(64, 0.01), (1024, 0.02), (8192, 0.03)])
def test_a_small_product_left_out_beside_a_large_c(type, k, scale):
    a, b = (x * x.dtype.type(scale) for x in gl.operands(12, 12, k, type))
    c = np.full((12, 12), 256, np.float32)
    for d in simt_sums(a, b, c)["C and alpha first"], c + exact(a, b).astype(np.float32):
        assert gl.check(d, a, b, c)
    assert "missing" in str(failure(c, a, b, c))


def test_one_wrong_element_is_found_among_rows_that_round_badly():
    a, b = gl.operands(64, 8, 4096)
    a[:32], b[:] = np.resize(np.float32([0.7, -0.7001]), 4096), 0.3
    d = simt_sums(a, b)["2 lanes"]
    assert gl.check(d, a, b)
    d[50, 3] += 0.01
    assert np.argwhere(failure(d, a, b).wrong).tolist() == [[50, 3]]


@pytest.mark.parametrize("share", [0.97, 0.5, 0.25])
def test_exp_with_its_smallest_values_zeroed(share):
    a, b = gl.operands(64, 64, 128)
    d = np.exp(a @ b)
    assert gl.check(d, a, b, epilogue=np.exp)
    failure(np.where(d < np.quantile(d, share), 0, d), a, b, epilogue=np.exp)


@pytest.mark.parametrize("epilogue", [abs, lambda x: np.maximum(x, 0), lambda x: x.sum(axis=1)])
def test_an_epilogue_does_not_hide_small_rows(epilogue):
    a, b = gl.operands(16, 16, 32)
    a[3] *= 1e-9
    d = epilogue(a @ b)
    assert gl.check(d, a, b, epilogue=epilogue)
    d[3] = 0
    failure(d, a, b, epilogue=epilogue)


@pytest.mark.parametrize(
    "epilogue",
    [
        lambda x: 500 * x * (1 + np.tanh(0.8 * x)),
        lambda x: (x - 20) * (1 + np.tanh(x - 20)),
        lambda x: np.log(1 + np.exp(x)),
        lambda x: np.exp(x / 1000) - 1 + x,
        lambda x: np.exp(3 * x),
    ],
)
def test_epilogues_may_cancel_underflow_and_overflow(epilogue):
    a, b = gl.operands(64, 64, 128)
    assert gl.check(epilogue(a @ b), a, b, epilogue=epilogue)
    failure(epilogue(a[:, 1:] @ b[1:]), a, b, epilogue=epilogue)


def softmax(x, axis=1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.cumsum(axis).take([-1], axis)


def layer_norm(x, axis=1):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


@pytest.mark.parametrize("epilogue", [softmax, layer_norm])
@pytest.mark.parametrize(
    ("shape", "axis"), [((64, 64, 128), 1), ((9, 3, 999), 0), ((3, 2048, 2), 1)]
)
def test_epilogues_that_mix_elements(epilogue, shape, axis):
    options = {"epilogue": lambda x: epilogue(x, axis)}
    for seed in range(20):
        a, b = gl.operands(*shape, ["f32", "f16"][seed % 2], seed=seed)
        product = h100_sum(a, b) if seed % 2 else a @ b
        assert gl.check(epilogue(product, axis), a, b, **options)
        if seed < 4:
            failure(epilogue(product, 1 - axis), a, b, **options)
            failure(epilogue(product, axis) * 1.01, a, b, **options)
            failure(epilogue(product.astype(gl.bfloat16).astype(np.float32), axis), a, b, **options)


@pytest.mark.parametrize("epilogue", [softmax, layer_norm])
def test_epilogues_that_mix_two_elements(epilogue):
    for seed in range(130):
        a, b = gl.operands(1, 2, 300, seed=seed)
        assert gl.check(epilogue(a @ b), a, b, epilogue=epilogue)


@pytest.mark.parametrize("kind", KINDS)
def test_epilogues_that_mix_awkward_elements(kind):
    for k in 3, 300:
        a, b = awkward(kind, (12, 48, k), "f32", seed=1)
        for epilogue in softmax, layer_norm:
            assert gl.check(epilogue(a @ b), a, b, epilogue=epilogue)


@pytest.mark.parametrize(("k", "alpha"), [(140_000, 1), (64, 100_000), (1 << 20, 1 << 30)])
def test_a_wrapped_integer_is_not_exact(k, alpha):
    a, total = np.full((1, k), -128, np.int8), 128 * 128 * k * alpha
    wrapped = np.array([[(total + 2**31) % 2**32 - 2**31]], np.int32)
    assert "overflowed" in str(failure(wrapped, a, a.T, alpha=alpha))
    assert gl.check(np.array([[float(total)]]), a, a.T, alpha=alpha)


def test_a_wrapped_int32_semiring_is_not_exact():
    for value, k in (1 << 16, 1), (-(1 << 31), 4):
        a = np.full((1, k), value, np.int32)
        assert "overflowed" in str(failure(a @ a.T, a, a.T, semiring="plus_times"))
    a = np.int32([[2**31 - 1, 2**31 - 1, 5]])
    b = np.int32([[2**31 - 1], [1 - 2**31], [1]])
    assert gl.check(np.int32([[5]]), a, b, semiring="plus_times")


def test_with_alpha_zero_a_and_b_are_not_read():
    a, b = gl.operands(5, 7, 3)
    a[0], b, c = np.nan, fresh(b.shape, b.dtype), np.ones((5, 7), np.float32)
    assert repr(gl.check(2 * c, a, b, c, alpha=0, beta=2)) == "Correct: 5×7×3 f32"
    assert gl.check(0 * c, a, b, alpha=0)
    failure(np.where(np.isnan(a[:, :1]), np.nan, 2 * c), a, b, c, alpha=0, beta=2)


@pytest.mark.parametrize("type", ["f16", "f32", "tf32", "f64", "int32"])
def test_big_endian_arrays_are_checked(type):
    a, b = gl.operands(5, 7, 3, type)
    options = {"int32": {"semiring": "max_plus"}, "tf32": {"precision": type}}.get(type, {})
    d = (a[:, :, None] + b).max(axis=1) if type == "int32" else exact(a, b).astype(a.dtype)
    d, wrong, swapped = (x.astype(x.dtype.newbyteorder(">")) for x in (d, d[::-1], a))
    assert gl.check(d, swapped, b, **options).error == gl.check(d, a, b, **options).error
    failure(wrong, swapped, b, **options)
    if type != "int32":
        assert gl.check(2 * d, swapped, b, d, **options)
        assert gl.check_sums(a.sum(axis=1, dtype=float).astype(">f8"), swapped, b)


def test_a_complex_result_is_refused():
    a, b = gl.operands(5, 7, 3)
    with pytest.raises(TypeError, match="real numbers"):
        gl.check(a @ b + 1j, a, b)
