"""Files as people write them, in programs/, load with no edit and run right on either back end."""

import math
import struct
from pathlib import Path

import numpy as np
import pytest

import gemmlab as gl

PROGRAMS = Path(__file__).with_name("programs")
slow = pytest.mark.release  # each compiles libcu++ several times, or more of it


def load(name, **settings):
    return gl.load(PROGRAMS / name, **settings)


def normal(*shape, dtype="f4"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def test_a_first_program():
    a, b, c = normal(300), normal(301)[1:], np.empty(300, "f4")
    kernel = load("vector_add.cu").get_function("vectorAdd")
    kernel(gl.In(a), gl.In(b), gl.Out(c), 300, grid=2, block=256)
    assert np.array_equal(c, a + b)


@slow
def test_host_classes_and_a_launcher_with_the_kernels_name():
    x, out = normal(20, 35), np.empty((35, 20), "f4")
    kernel = load("transpose.cu").get_function("transpose")
    kernel(gl.Out(out), gl.In(x), 20, 35, grid=(3, 2), block=(16, 16))
    assert np.array_equal(out, x.T)


@slow
def test_a_reduction_over_types_and_operators():
    module = load("reduce.cu")
    for name, x, wanted in (
        ("reduce<int, 64>", np.arange(200, dtype="i4"), 19900),
        ("reduce<double, 64, Max>", -np.arange(3.0, 203), -3),
    ):
        out = np.empty(1, x.dtype)
        module.get_function(name)(gl.In(x), gl.Out(out), 200, block=64)
        assert out[0] == wanted


@slow
def test_a_filter_in_constant_memory():
    module, x, weights, out = load("convolution.cu"), normal(50), normal(5), np.empty(50, "f4")
    gl.memcpy_htod(module.get_global("c_filter")[0], weights)
    module.get_function("convolve")(gl.Out(out), gl.In(x), 50, grid=2, block=32)
    np.testing.assert_allclose(out, np.correlate(x, weights, "same"), atol=1e-5)


@slow
def test_thrust_and_an_unnamed_namespace():
    data, counts = np.random.default_rng(0).integers(0, 256, 999, "u1"), np.zeros(16, "u4")
    kernel = load("histogram.cu").get_function("histogram")
    kernel(gl.In(data), gl.InOut(counts), 999, grid=2, block=64)
    assert np.array_equal(counts, np.bincount(data // 16))


@slow
def test_structs_with_members_for_the_host():
    places, out = normal(8, 3), np.empty(8, "f4")
    kernel = load("nbody.cu").get_function("potential")
    kernel(gl.In(places), gl.Out(out), struct.pack("if", 8, 0.5), block=8)
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    np.testing.assert_allclose(out, (1 / (distances + 0.5)).sum(1), rtol=1e-5)


@slow
def test_kernels_and_launchers_from_one_macro():
    module, x, out = load("activations.cu"), normal(40, dtype="f2"), np.empty(40, "f2")
    exact = x.astype("f8")
    for name, wanted in {
        "relu": np.maximum(exact, 0),
        "gelu": exact * (1 + np.vectorize(math.erf)(exact / math.sqrt(2))) / 2,
        "silu": exact / (1 + np.exp(-exact)),
    }.items():
        module.get_function(f"{name}_kernel")(gl.In(x), gl.Out(out), 40, block=64)
        np.testing.assert_allclose(out, wanted, rtol=1e-3, atol=1e-6)
    module.get_function("clear")(gl.Out(out), block=40)
    assert not out.any()


@slow
def test_a_softmax_with_cub():
    x = normal(3, 50)
    wanted = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    load("softmax.cu").get_function("softmax<64>")(gl.InOut(x), 50, grid=3, block=64)
    np.testing.assert_allclose(x, wanted, rtol=1e-5)


@slow
def test_tensor_cores_beside_cublas():
    module, (a, b), d = (
        load("hgemm_wmma.cu"),
        gl.operands(32, 48, 64, "f16"),
        gl.empty((32, 48), "f4"),
    )
    module.get_function("hgemm")(gl.In(a), gl.In(b), d, 32, 48, 64, grid=(3, 2), block=32)
    gl.check(d, a, b)
    assert "helper_cuda.h was not found" in module.log
    assert "cublas" not in module.build.warnings


@slow
def test_the_drivers_own_tensor_map():
    x, out = np.arange(16 * 32, dtype="i4").reshape(16, 32), np.empty((16, 32), "i4")
    kernel = load("tma_copy.cu").get_function("negate")
    kernel(gl.tensor_map(gl.to_gpu(x), (8, 32)), gl.Out(out), grid=2, block=32)
    assert np.array_equal(out, -x)


@slow
def test_cpp20():
    x, slopes = np.arange(4.0), np.empty(4)
    kernel = load("concepts.cu", options=["-std=c++20"]).get_function("polynomial<double>")
    kernel(gl.InOut(x), gl.Out(slopes), block=4)
    assert (x.tolist(), slopes.tolist()) == ([10, 8, 14, 28], [-3, 1, 5, 9])


@pytest.mark.parametrize(
    "file, name",
    [
        ("kernels/1_naive.cuh", "sgemm_naive"),
        pytest.param("kernels/2_tiled.cuh", "sgemm_tiled<16, 16, 4>", marks=slow),
        pytest.param("runner.cu", "sgemm_tiled<SIDE, SIDE, 8>", marks=slow),
    ],
)
def test_a_repository_of_sgemms(file, name):
    (a, b), c = gl.operands(20, 30, 19), normal(20, 30)
    kernel, d = load(f"sgemm/{file}").get_function(name), gl.to_gpu(c)
    args = 20, 30, 19, 2, gl.to_gpu(a), gl.to_gpu(b), 0.5, d
    report = gl.profile(kernel, *args, grid=(2, 2), block=(16, 16))
    gl.check(d, a, b, c, alpha=2, beta=0.5)
    assert "C[row * N + col] = alpha * sum" in str(report)
    big = np.empty((1024, 1024), "f4")
    args = 1024, 1024, 1024, 1, big, big, 0, big
    assert gl.estimate(kernel, *args, grid=(64, 64), block=(16, 16), gpu="h100").seconds > 1e-5


@slow
def test_a_library_with_its_own_folders_and_nvcc_options():
    folder = PROGRAMS / "project/include"
    options = f"-O3 -gencode arch=compute_80,code=sm_80 -I '{folder}' -DSCALE=3 -Xcompiler -fPIC"
    module = load("project/src/gemv.cu", options=options)
    a, x = gl.operands(5, 1, 70, "int8")
    kernel = module.get_function("linalg::detail::gemv<linalg::Policy<16, int>, int8_t>")
    y = np.empty((5, 1), "i4")
    kernel(gl.In(a), gl.In(x), gl.Out(y), 70, grid=5, block=16)
    gl.check(y, a, x, alpha=3)


@pytest.mark.parametrize(
    "scalar, dtype",
    [("at::Half", np.float16), pytest.param("c10::BFloat16", gl.bfloat16, marks=slow)],
)
def test_a_pytorch_extension(scalar, dtype):
    module = load("extension/rms_norm_kernel.cu")
    kernel = module.get_function(f"ops::rms_norm_kernel<{scalar}>")
    x, weight, out = normal(3, 50, dtype=dtype), normal(50, dtype=dtype), np.empty((3, 50), dtype)
    kernel(gl.Out(out), gl.In(x), gl.In(weight), 1e-6, 50, grid=3, block=32)
    exact = x.astype("f8")
    wanted = exact / np.sqrt((exact**2).mean(1, keepdims=True)) * weight.astype("f8")
    np.testing.assert_allclose(out.astype("f8"), wanted, rtol=2e-3 if dtype is np.float16 else 1e-2)
    with pytest.raises(TypeError, match=r"input` points to \w+16, but the array holds float32"):
        kernel(gl.Out(out), gl.In(normal(3, 50)), gl.In(weight), 1e-6, 50, block=32)


@slow
def test_a_pytorch_extension_with_accessors():
    kernel = load("extension/scatter_kernel.cu").get_function("scatter_rows<float>")
    rows, targets = np.arange(48, dtype="f4").reshape(6, 8), np.array([2, 0, 2, 1])
    out, view = np.zeros((3, 3), "f4"), gl.to_gpu(rows).T[::2, 1:4]
    kernel(view, gl.In(targets), gl.InOut(out), block=8)
    gl.profile(kernel, view, gl.In(targets), gl.InOut(out), block=8)
    assert np.array_equal(out, 2 * np.eye(3)[:, targets] @ rows.T[::2, 1:4])
    with pytest.raises(TypeError, match=r"rows` has 2 axes, but the array's shape is \(3,\)"):
        kernel(view[0], gl.In(targets), gl.InOut(out), block=8)


def test_ptx_written_by_hand():
    kernel, x, y = load("saxpy.ptx").get_function("saxpy"), normal(32), np.ones(32, "f4")
    kernel(2.0, gl.In(x), gl.InOut(y), 32, block=64)
    np.testing.assert_allclose(y, 2 * x + 1, atol=1e-6)
    assert "ld.f32 u, [from];" in str(gl.profile(kernel, 2.0, gl.In(x), gl.In(y), 32, block=32))
    with pytest.raises(gl.KernelError, match=r"saxpy\.ptx:23"):
        gl.profile(kernel, 2.0, gl.In(x[:8]), gl.In(y), 32, block=32)
