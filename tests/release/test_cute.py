"""GEMMs in CuTe, on CUTLASS's packaged headers, load with no edit and run right."""

import numpy as np
import pytest

import gemmlab as gl

pytestmark = pytest.mark.release


def test_cuda_cores(load_cute):
    kernel = load_cute("sgemm.cu").get_function("sgemm<Block, Threads, float>")
    (a, b), d = gl.operands(64, 96, 40, "f32", "nt"), gl.empty((64, 96), "f4")
    kernel(None, None, gl.In(a), gl.In(b), d, 64, 96, 40, grid=(2, 3), block=64)
    gl.check(d, a, b)


def test_ampere(load_cute):
    kernel = load_cute("ampere.cu").get_function("ampere::gemm<ampere::Config<64, cute::half_t>>")
    (a, b), d = gl.operands(128, 64, 96, "f16", "nt"), gl.empty((128, 64), "f4")
    args = gl.to_gpu(a), gl.to_gpu(b), d, 128, 64, 96
    kernel(*args, grid=(2, 1), block=128)
    gl.check(d, a, b)

    report = gl.profile(kernel, *args, grid=(2, 1), block=128)
    counters = report.counters
    assert counters["shared_load_wavefronts"] == counters["ideal_shared_load_wavefronts"] > 0
    assert "copy(fetch_a" in str(report)
    big, out = np.empty((2048, 2048), "f2"), np.empty((2048, 2048), "f4")
    args = big, big, out, 2048, 2048, 2048
    assert 1e-5 < gl.estimate(kernel, *args, grid=(32, 32), block=128, gpu="h100").seconds < 1e-3


def test_hopper(load_cute):
    kernel = load_cute("hopper.cu").get_function("hgemm")
    (a, b), d = gl.operands(128, 64, 200, "f16", "nt"), gl.empty((128, 64), "f4")
    maps = (gl.tensor_map(gl.to_gpu(x), (64, 64), swizzle=128) for x in (a, b))
    kernel(*maps, d, 128, 64, 200, grid=(2, 1), block=128)
    gl.check(d, a, b)
