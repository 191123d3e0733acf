"""These run on the GPU where there is one, and on the simulator otherwise."""

import ctypes
import re
import struct

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime, simulator

SOURCE = """
#include <cuda_fp16.h>
using Real = float;
struct Pair { int first; float second; };
struct alignas(64) Wide { int values[16]; };

__global__ void scale(const Real* __restrict__ x, float* y, int n, float alpha) {
  if (threadIdx.x < n) y[threadIdx.x] = alpha * x[threadIdx.x];
}
__global__ void scalars(double* out, bool flag, double d, unsigned char byte, long long big,
                        half h, unsigned word, Pair pair) {
  double all[] = {1. * flag, d, 1. * byte, 1. * big, __half2float(h), 1. * word,
                  1. * pair.first, pair.second};
  for (int i = 0; i < 8; ++i) out[i] = all[i];
}
__global__ void aligned(const __grid_constant__ Wide wide, int* out, char c) {
  *out = wide.values[15] + c;
}
__global__ void __launch_bounds__(64) last_word(int* out, int words) {
  extern __shared__ int dynamic[];
  if (threadIdx.x == 0) dynamic[words - 1] = 7;
  __syncthreads();
  if (threadIdx.x == 1) *out = dynamic[words - 1];
}
__global__ void copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }
"""
ONE_WARP = {"grid": 1, "block": 32}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("launching") / "kernels.cu"
    path.write_text(SOURCE)
    return gl.load(path)


@pytest.fixture
def x():
    return gl.to_gpu(np.arange(8, dtype=np.float32))


@pytest.mark.parametrize("n, alpha", [(6, 2), (6, 2.0), (np.int32(6), np.float32(2))])
def test_a_kernel_runs_and_leaves_the_rest_poisoned(module, x, n, alpha):
    y = gl.empty(8, np.float32)
    module.get_function("scale")(x, y, n, alpha, grid=(1, 1), block=(32, 1, 1))
    np.testing.assert_array_equal(y.get(), [0, 2, 4, 6, 8, 10, np.nan, np.nan])


def test_addresses_serve_as_pointers(module, x):
    y = gl.empty(4, np.float32)
    module.get_function("scale")(np.uintp(x[4:].ptr), y.gpudata, 4, 1, **ONE_WARP)
    assert y.get().tolist() == [4, 5, 6, 7]


class Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int), ("second", ctypes.c_float))


@pytest.mark.parametrize(
    "pair", [Pair(-3, 0.5), struct.pack("if", -3, 0.5), np.array([(-3, 0.5)], "i4,f4")[0]]
)
def test_every_scalar_and_struct_arrives(module, pair):
    out, values = gl.empty(8, np.float64), [True, 0.1, 200, -(2**40), 1.5, 2**32 - 1]
    module.get_function("scalars")(out, *values, pair, grid=1, block=1)
    assert out.get().tolist() == [*values, -3, 0.5]


def test_an_aligned_struct_may_come_first(module):
    out = gl.empty(1, np.int32)
    module.get_function("aligned")(np.arange(16, dtype=np.int32), out, 100, grid=1, block=1)
    assert out.get()[0] == 115


def test_all_of_shared_memory_is_there_without_asking(module):
    kernel, limit = module.get_function("last_word"), module.backend.device.shared_per_block
    for shared in (limit, 64, limit - 4):
        out = gl.empty(1, np.int32)
        kernel(out, shared // 4, shared=shared, **ONE_WARP)
        assert out.get()[0] == 7
    with pytest.raises(ValueError, match=f"do not fit the {limit}"):
        kernel(out, 1, shared=limit + 1, **ONE_WARP)


@pytest.mark.parametrize(
    "index, value, error, message",
    [
        (0, np.zeros(8, np.float32), TypeError, "x` takes a device array.*gl.to_gpu"),
        (0, 8, TypeError, "x` takes a device array, not 8"),
        (1, [1.0], TypeError, "y` takes a device array, not a list"),
        (2, 8.0, TypeError, "`int n` takes an integer, not 8.0"),
        (2, np.int64(8), TypeError, "`int n` takes int32 .* not int64"),
        (2, np.float32(8), TypeError, "`int n` takes int32 .* not float32"),
        (2, 2**31, ValueError, "`int n` holds -2147483648 to 2147483647"),
        (3, np.float64(1), TypeError, "`float alpha` takes float32 .* not float64"),
        (3, np.int32(1), TypeError, "`float alpha` takes float32 .* not int32"),
        (3, 1e39, ValueError, "`float alpha` .* cannot hold"),
        (3, "2", TypeError, "`float alpha` takes a number, not a str"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(module, x, index, value, error, message):
    args = [x, x, 8, 1.0]
    args[index] = value
    with runtime.trace() as launches, pytest.raises(error, match=message):
        module.get_function("scale")(*args, **ONE_WARP)
    assert not launches


def test_counts_element_types_and_struct_sizes_are_checked(module, x):
    scale, copy = module.get_function("scale"), module.get_function("copy")
    with pytest.raises(TypeError, match=r"scale\(x, y, n, alpha\) takes 4 arguments, but 3"):
        scale(x, x, 8, **ONE_WARP)
    with pytest.raises(TypeError, match="x` points to float32, but the array holds float64"):
        scale(gl.empty(8, np.float64), x, 8, 1, **ONE_WARP)
    with pytest.raises(TypeError, match="from` points to int32, but the array holds float32"):
        copy(x, gl.empty(8, np.int32), grid=1, block=8)
    with pytest.raises(TypeError, match="wide` is a struct of 64 bytes, but 60"):
        module.get_function("aligned")(bytes(60), None, 0, **ONE_WARP)


def test_an_int_pointer_takes_packed_bytes(module):
    out = gl.empty(1, np.int32)
    module.get_function("copy")(gl.to_gpu(np.int8([1, 2, 3, 4])), out, grid=1, block=1)
    assert out.get()[0] == 0x04030201


@pytest.mark.parametrize(
    "grid, block, error, message",
    [
        ((1, 65536), 32, ValueError, "grid.y must be 1 to 65535"),
        (0, 32, ValueError, "grid.x must be 1 to"),
        (1, (64, 32), ValueError, "2048 threads, but __launch_bounds__ allows 64"),
        (1, (1, 1, 1, 1), ValueError, "one to three sides"),
        ((64 / 32, 1), 32, TypeError, "divide with //"),
    ],
)
def test_an_impossible_geometry_is_refused(module, grid, block, error, message):
    with pytest.raises(error, match=message):
        module.get_function("last_word")(None, 1, grid=grid, block=block)


def test_a_prepared_launch_works_on_scratch_memory_and_is_traced(module):
    kernel, backend, out = module.get_function("copy"), module.backend, gl.empty(4, np.int32)
    scratch = backend.scratch(16, None)
    backend.write(scratch.address, np.int32([1, 2, 3, 4]).view(np.uint8))
    backend.zero(scratch.address + 4, 8, None)
    launch = kernel.prepare(1, 4)
    with runtime.trace() as outer, runtime.trace() as inner:
        launch([struct.pack("Q", scratch.address), struct.pack("Q", out.ptr)], None)
    assert out.get().tolist() == [1, 0, 0, 4]
    assert outer == inner == [runtime.Launch(kernel, (1, 1, 1), (4, 1, 1), 0)]


def test_the_simulator_takes_any_device_array_and_keeps_overlaps(module):
    data = gl.to_gpu(np.arange(12, dtype=np.int32))
    with runtime.simulating():
        module.get_function("copy")(data[1:9], data[5:], grid=1, block=4)
    assert data.get().tolist() == [0, 1, 2, 3, 4, 1, 2, 3, 4, 9, 10, 11]


@pytest.mark.parametrize(
    ("file", "sides"),
    [("naive.cu", (4096, 4096, 4096)), ("tiled.cu", (2048,) * 3), ("naive.cu", (8192, 8192, 1))],
)
def test_too_much_for_the_simulator_is_refused_with_a_size_that_runs(file, sides):
    kernel = gl.load(file, backend="sim").get_function("gemm")

    def run(m, n, k):
        block = (32, 32) if k > 1 else (4, 4)  # which makes too many blocks
        with runtime.simulating():
            a, b = (gl.to_gpu(np.ones(shape, "f4")) for shape in ((m, k), (k, n)))
            d = gl.empty((m, n), np.float32)
        kernel(a, b, d, m, n, k, grid=(n // block[0], m // block[1]), block=block)
        return d.get()

    with pytest.raises(simulator.TooLarge, match="some seconds, try m = ") as caught:
        run(*sides)
    m, n, k = map(int, re.findall(r"\b[mnk] = (\d+)", str(caught.value)))
    assert min(m, n) >= 256
    assert (run(m, n, k) == k).all()


def test_no_size_is_suggested_that_would_not_help():
    error = simulator.TooLarge(40)
    runtime.suggest_size(error, k=1)
    assert str(error).endswith("try 1/320 of the work.")


def test_registers_are_counted_for_whole_sets_of_four_warps(cuda_file):
    source = """
        __global__ void __maxnreg__(200) hungry(float* x, int trips) {
          float r[180];
          #pragma unroll
          for (int i = 0; i < 180; ++i) r[i] = x[i];
          for (int trip = 0; trip < trips; ++trip) {
            #pragma unroll
            for (int i = 0; i < 180; ++i) r[i] = r[i] * r[(i + 7) % 180] + 1;
          }
          #pragma unroll
          for (int i = 0; i < 180; ++i) x[180 + i * blockDim.x + threadIdx.x] = r[i];
        }
    """
    kernel = gl.load(cuda_file(source)).get_function("hungry")
    assert 168 < kernel.registers <= 200
    x = gl.to_gpu(np.ones(180 * 289, np.float32))
    with pytest.raises(ValueError, match="four warps at a time, which makes 384"):
        kernel(x, 0, grid=1, block=288)
    kernel(x, 0, grid=1, block=256)


@pytest.mark.parametrize("half, dtype", [("half", np.float16), ("__nv_bfloat16", gl.bfloat16)])
@pytest.mark.parametrize("integer, bits", [("short", np.int16), ("unsigned short", np.uint16)])
def test_16_bit_integers_carry_halves_and_the_reverse(cuda_file, half, dtype, integer, bits):
    source = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n" + "".join(
        f"__global__ void {name}({kind}* x, {kind} last) {{ x[0] = x[1]; x[1] = last; }}"
        for name, kind in (("halves", half), ("integers", integer))
    )
    module, values = gl.load(cuda_file(source)), np.array([1, -2, 3], dtype)
    for name, given in ("halves", values.view(bits)), ("integers", values):
        x = gl.to_gpu(given[:2])
        module.get_function(name)(x, given[2], block=1)
        assert x.get().view(dtype).tolist() == [-2, 3]
    other = gl.bfloat16 if dtype is np.float16 else np.float16
    with pytest.raises(TypeError, match="but the array holds"):
        module.get_function("halves")(gl.empty(2, other), 1.0, block=1)
