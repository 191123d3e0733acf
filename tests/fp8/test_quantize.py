"""`quantize` means what it says, and its kernel gives numpy's bits."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime


def awkward(shape, dtype, order="C"):
    """Magnitudes far apart, with a row of zeros and one of subnormals."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 12, shape)
    if x.ndim > 1 and x.shape[-2] > 4:
        x[..., 1, :], x[..., 2, :] = 0, x[..., 2, :] * 1e-42
        x[..., 3, :3] = -0.0, 448, -57344
    return x.astype(dtype, order=order)


def assert_same_bits(x, type, block, device=None):
    on_host = gl.quantize(x, type, block)
    on_device = gl.quantize(gl.to_gpu(x) if device is None else device, type, block)
    for ours, theirs in zip(map(gl.to_host, on_device), on_host, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_array_equal(*(y.view(f"u{y.itemsize}") for y in (ours, theirs)))


@pytest.mark.parametrize(
    ("shape", "dtype", "order", "type", "block"),
    [
        ((37, 264), gl.bfloat16, "C", "e4m3", (1, 128)),
        ((136, 130), np.float16, "F", "e4m3", (128, 128)),
        ((9, 131), np.float32, "C", "e5m2", (1, 128)),
        ((6, 1000), np.float32, "C", "e4m3", (1, None)),
        ((150, 24), gl.bfloat16, "C", "e5m2", (128, 1)),
        ((21, 5), np.float64, "C", "e4m3", (None, 1)),
        ((130, 136), gl.bfloat16, "C", "e4m3", None),
        ((12, 60), np.float32, "C", "e4m3", (3, 20)),
        ((2, 3, 8, 64), np.float16, "C", "e4m3", (1, 32)),
        ((300,), np.float32, "C", "e4m3", (1, 128)),
    ],
)
def test_the_kernel_gives_the_bits_of_the_host(shape, dtype, order, type, block):
    x = awkward(shape, dtype, order)
    assert_same_bits(x, type, block)
    x[(0,) * x.ndim], x[(-1,) * x.ndim] = -np.nan, -np.inf
    assert_same_bits(x, type, block)


@pytest.mark.parametrize("gpu", ["t4", "rtx4090"])
def test_gpus_with_and_without_the_instruction_round_every_f16_alike(gpu, monkeypatch):
    monkeypatch.setenv("GEMMLAB_DEVICE", gpu)
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with runtime.simulating():
        assert_same_bits(every[np.abs(every) <= 448][None, ::2], "e4m3", None)


def test_the_kernel_divides_exactly_at_every_size():
    """Multiplying by the reciprocal would round some of these the other way."""
    rng = np.random.default_rng(0)
    ties = (rng.integers(8, 16, (256, 128)) + 0.5) * 2.0 ** rng.integers(-12, 5, (256, 128))
    ties[:, 0] = 448
    x = (ties * 2 ** np.linspace(-135, 118, 256)[:, None]).astype(np.float32)
    assert_same_bits(x, "e4m3", (1, 128))
    values, scales = gl.quantize(x, "e4m3", (1, 128))
    assert ((x * (1 / scales)).astype(gl.e4m3) != values).any()


def test_views_and_stacks_of_transposes():
    x = awkward((3, 40, 48), np.float32)
    assert_same_bits(x[1, ::-2, 3:35], "e4m3", (1, 32), gl.to_gpu(x)[1, ::-2, 3:35])
    turned = x.swapaxes(1, 2)
    assert_same_bits(turned, "e4m3", (None, 1), gl.to_gpu(x).transpose((0, 2, 1)))


@pytest.mark.parametrize(("type", "most", "bits"), [("e4m3", 448, 4), (gl.e5m2, 57344, 3)])
def test_each_blocks_largest_becomes_the_formats(type, most, bits):
    x = gl.operands(4, 0, 300)[0] * np.float32([[1], [1e-20], [1e20], [0]])
    values, scales = gl.quantize(x, type, block=(1, 128))
    assert scales.shape == (4, 3) and scales.dtype == np.float32 and (scales[3] == 1).all()
    wide = values.astype(np.float32)
    assert (np.maximum.reduceat(np.abs(wide[:3]), [0, 128, 256], 1) == most).all()
    np.testing.assert_allclose(wide * scales.repeat(128, 1)[:, :300], x, rtol=2.0**-bits)


def test_a_nan_or_an_infinity_spoils_its_block_and_no_other():
    x = np.ones((3, 64), np.float32)
    x[0, 5], x[1, 6] = np.nan, np.inf
    a, a_scale = gl.quantize(x, block=(1, None))
    d = gl.matmul(a, np.ones((64, 2), gl.e4m3), a_scale=a_scale)
    assert np.isnan(d[:2].astype("f4")).all() and (d[2] == 64).all()


def test_a_quantised_layer_is_close_and_needs_no_packing():
    x, weights = gl.operands(20, 136, 272, "bf16", "nt")
    (a, a_scale), (b, b_scale) = (
        gl.quantize(x, block=(1, 128)),
        gl.quantize(weights, block=[128, 128]),
    )
    assert np.isfortran(b)
    assert "pack" not in str(gl.plan(a, b, a_scale=a_scale, b_scale=b_scale))
    d, exact = (
        gl.matmul(a, b, a_scale=a_scale, b_scale=b_scale),
        x.astype("f8") @ weights.astype("f8"),
    )
    assert np.linalg.norm(d.astype("f8") - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("shape", [(0, 128), (5, 0), (0, 3, 4)])
def test_empty_arrays(shape):
    for block in None, (1, 128), (1, None):
        assert_same_bits(np.empty(shape, np.float32), "e4m3", block)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ((8, 200), {"block": (1, 64)}, ValueError, "blocks of 64 do not divide x's 200 columns"),
        ((8, 192), {"block": (1, 96)}, ValueError, "would read as blocks of 128"),
        ((8, 8), {"block": (0, 8)}, ValueError, "at least 1"),
        ((8, 8), {"block": 128}, TypeError, r"block must be \(rows, columns\)"),
        ((8, 8), {"block": 0}, TypeError, r"block must be \(rows, columns\)"),
        ((8, 8), {"block": (1, 2, 3)}, TypeError, "block must be"),
        ((8, 8), {"block": (1, 2.0)}, TypeError, "block must be"),
        ((8, 8), {"type": "f16"}, ValueError, '"e4m3" or "e5m2"'),
        ((8, 8), {"type": "fp8"}, ValueError, '"e4m3" or "e5m2"'),
        ((), {}, ValueError, "must have sides"),
    ],
)
def test_bad_input_is_refused_by_its_cause(x, options, error, message):
    with pytest.raises(error, match=message):
        gl.quantize(np.ones(x, np.float32), **options)


def test_only_wider_floats_are_quantised():
    for dtype in np.int8, gl.e4m3:
        with pytest.raises(TypeError, match="quantize takes f64, f32, f16, bf16"):
            gl.quantize(np.ones((2, 2), dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("block", [None, (1, 128), (128, 128), (None, 1)], ids=str)
def test_a_large_host_array_gets_numpys_bits_from_the_gpu(block, order):
    x = np.asarray(gl.operands(1100, 0, 1000, "f16")[0], order=order)
    with runtime.trace() as launches:
        found = gl.quantize(x, "e4m3", block)
    with runtime.simulating():
        expected = gl.quantize(x, "e4m3", block)
    assert launches
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.strides, ours.tobytes()) == (theirs.strides, theirs.tobytes())
