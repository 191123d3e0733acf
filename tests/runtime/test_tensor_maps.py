"""These run on a Hopper GPU where there is one, and on the simulator otherwise."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab import runtime

SOURCE = r"""
struct alignas(64) Map { char bytes[128]; };

// Copies the box at (x, y) to `out`, as it lies in shared memory.
__device__ void fetch(const Map* map, unsigned char* out, int x, int y, int bytes) {
  __shared__ alignas(1024) unsigned char tile[4096];
  __shared__ alignas(8) unsigned long long full;
  const unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&full);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes));
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(map), "r"(x), "r"(y), "r"(barrier)
               : "memory");
  asm volatile("{ .reg .pred done; WAIT: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
               " @!done bra WAIT; }" ::"r"(barrier) : "memory");
  for (int i = 0; i < bytes; ++i) out[i] = tile[i];
}
__global__ void by_value(const __grid_constant__ Map map, unsigned char* out, int x, int y, int n) {
  fetch(&map, out, x, y, n);
}
__global__ void by_pointer(const Map* map, unsigned char* out, int x, int y, int n) {
  fetch(map, out, x, y, n);
}
__global__ void no_map(float* x, int n) {}
"""
VALUES = np.arange(24 * 64, dtype=np.float32).reshape(24, 64)


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "fetch.cu"
    path.write_text(SOURCE)
    return gl.load(path)


def fetched(kernel, array, box, corner, swizzle=0):
    out = np.empty(np.prod(box), array.dtype)
    kernel(gl.tensor_map(array, box, swizzle), gl.Out(out), *corner, out.nbytes, block=1)
    return out


@pytest.mark.parametrize("name", ["by_value", "by_pointer"])
def test_a_box_arrives_with_zeros_past_the_edge(module, name):
    view = gl.to_gpu(VALUES)[2:22, 4:40]
    got = fetched(module.get_function(name), view, (4, 8), (32, 18))
    assert np.array_equal(got.reshape(4, 8), np.pad(VALUES[20:22, 36:40], ((0, 2), (0, 4))))


def test_the_box_follows_the_shape_of_a_column_major_array(module):
    got = fetched(module.get_function("by_value"), gl.to_gpu(VALUES.T), (8, 4), (16, 3))
    assert np.array_equal(got.reshape(4, 8), VALUES[3:7, 16:24])


@pytest.mark.parametrize("shape, box", [((64, 1), (8, 1)), ((1, 64), (1, 8))])
def test_a_single_row_or_column_has_a_map(module, shape, box):
    got = fetched(module.get_function("by_value"), gl.to_gpu(VALUES[0].reshape(shape)), box, (8, 0))
    assert np.array_equal(got, VALUES[0, 8:16])


def test_the_swizzle_permutes_chunks_by_their_row(module):
    got = fetched(module.get_function("by_value"), gl.to_gpu(VALUES), (8, 32), (0, 0), 128)
    row, chunk = np.indices((8, 8))
    assert np.array_equal(got.reshape(8, 8, 4)[row, chunk ^ row].reshape(8, 32), VALUES[:8, :32])


@pytest.mark.parametrize("dtype", [np.int8, np.float16, gl.bfloat16, np.int32, np.float64])
def test_elements_of_every_width(module, dtype):
    values = (VALUES % 100).astype(dtype)
    got = fetched(module.get_function("by_value"), gl.to_gpu(values), (2, 16), (16, 1))
    assert np.array_equal(got.reshape(2, 16), values[1:3, 16:32])


@pytest.mark.parametrize("name", ["by_value", "by_pointer"])
def test_a_map_follows_its_array_to_the_simulator(module, name):
    report = gl.profile(fetched, module.get_function(name), gl.to_gpu(VALUES), (2, 4), (4, 1))
    assert np.array_equal(report.result.reshape(2, 4), VALUES[1:3, 4:8])


def test_an_estimate_takes_the_map_of_a_host_array():
    kernel, big = gl.load("wgmma_plain.cu").get_function("gemm"), np.empty((512, 512), np.float16)
    tiles = gl.tensor_map(big, (128, 64), 128)
    args = tiles, tiles, big, 512, 512, 512
    assert gl.estimate(kernel, *args, grid=(4, 4), block=256, gpu="h100").seconds > 0
    with pytest.raises(TypeError, match=r"a_map` has a tensor map of a host array.*gl.to_gpu"):
        kernel(*args, grid=(4, 4), block=256)


@pytest.mark.parametrize(
    "view, box, swizzle, message",
    [
        (np.s_[:], (8,), 0, r"box \(8,\) needs a side for each axis"),
        (np.s_[:], (300, 8), 0, "1 to 256"),
        (np.s_[:], (8, 6), 0, "axis 1 the box has 6 float32 elements, 24 bytes.*multiple of 16"),
        (np.s_[:], (8, 64), 128, "swizzle of 128 bytes allows 32 at most"),
        (np.s_[:], (8, 4), 16, "0, 32, 64 or 128"),
        (np.s_[:, 1:], (8, 4), 0, "starts 4 bytes past a multiple of 16"),
        (np.s_[:, ::2], (8, 4), 0, "first or last axis to be contiguous"),
        (np.s_[:0], (8, 4), 0, "none of them empty"),
    ],
)
def test_a_map_that_tma_cannot_follow_is_refused(view, box, swizzle, message):
    with pytest.raises(ValueError, match=message):
        gl.tensor_map(gl.to_gpu(VALUES)[view], box, swizzle)


def test_an_odd_leading_dimension_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"axis 0 is 252 bytes.*pad the leading dimension"):
        gl.tensor_map(gl.to_gpu(VALUES[:, :63]), (8, 4))


def test_a_map_and_an_array_are_not_taken_for_each_other(module):
    array = gl.to_gpu(VALUES)
    tiles = gl.tensor_map(array, (8, 4))
    with runtime.trace() as launches:
        with pytest.raises(TypeError, match=r"`float\* x` is no CUtensorMap"):
            module.get_function("no_map")(tiles, 1, block=1)
        with pytest.raises(TypeError, match=r"is a struct: pass a gl.tensor_map"):
            module.get_function("by_value")(array, array, 0, 0, 128, block=1)
    assert not launches
