"""What the model knows of L1, L2 and DRAM, each on a kernel that shows one thing."""

import numpy as np
import pytest
from test_estimate import kernel_from

import gemmlab as gl
from gemmlab.simulator.memory.allocations import allocate

N = 8192
LARGE = np.broadcast_to(np.float32(0), (N, N))


def dram_bytes(report):
    return report.busy["DRAM"] * report.seconds


def test_rasterisation_saves_reads_of_dram(tmp_path):
    body = """const int band = blockIdx.x / (64 * rows), place = blockIdx.x % (64 * rows);
      a += size_t(band * rows + place % rows) << 18, b += size_t(place / rows) << 18;
      float sum = 0;
      for (int i = threadIdx.x; i < 1 << 18; i += 1024) sum += a[i].x * b[i].y;
      c[blockIdx.x * 1024 + threadIdx.x] = sum;"""
    kernel = kernel_from(tmp_path, "const float4* a, const float4* b, float* c, int rows", body)
    plain, banded = (
        gl.estimate(kernel, LARGE, LARGE, LARGE, rows, grid=4096, block=1024, gpu="h100")
        for rows in (1, 16)
    )
    # A wave of 264 blocks reads 4 + 64 tiles, or 16 + 17.
    assert 1.6 < dram_bytes(plain) / dram_bytes(banded) < 2.5


@pytest.mark.parametrize("arrays_before", [0, 1 << 12, 1 << 13])  # which raise its address
def test_a_copy_that_lands_across_sectors_fetches_them_twice(tmp_path, arrays_before):
    for _ in range(arrays_before):
        allocate(0)
    body = """__shared__ int4 tile[40];
      const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x + shift);
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(x + threadIdx.x));"""
    kernel = kernel_from(tmp_path, "const int4* x, int shift", body)
    reports = [gl.estimate(kernel, LARGE, n, grid=1, block=32, gpu="h100") for n in (0, 1, 2)]
    assert [each.counters["l2_load_sectors"] for each in reports] == [16, 32, 16]


@pytest.mark.parametrize(("stride", "cycles"), [(3600, 14.1), (4000, 11.1), (4100, 8.0)])
def test_scattered_loads_that_hit_l1_wait_for_its_tags(tmp_path, stride, cycles):
    """`cycles` is what an H100 took for each load, with lanes `stride` bytes apart."""
    body = """x += threadIdx.x % 32 * words;
      float sum = 0;
      for (int i = 0; i < trips; ++i) sum += x[i & zero];
      y[threadIdx.x] = sum;"""
    kernel = kernel_from(tmp_path, "const float* x, float* y, int words, int trips, int zero", body)
    report = gl.estimate(kernel, LARGE, LARGE, stride // 4, 4096, 0, grid=1, block=1024, gpu="h100")
    assert report.seconds * 1.976e9 / (4096 * 32) == pytest.approx(cycles, rel=0.05)
