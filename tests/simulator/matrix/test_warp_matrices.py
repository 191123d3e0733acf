"""mma, ldmatrix and WMMA in whole kernels: each bug beside its mended twin."""

import numpy as np
import pytest
from harness import fault, line_of, run

MMA = """
#define MMA "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%2}, {%0,%1};"
extern "C" __global__ void k(double* d, int threads) {
  double x = 0, y = 1, a = threadIdx.x / 32 + 1;
  if (threadIdx.x < threads) asm volatile(MMA : "+d"(x), "+d"(y) : "d"(a)); // mma
  d[threadIdx.x] = x + y;
}"""


def test_some_warps_may_skip_an_mma():
    d = np.zeros(96)
    run(MMA, d, 64, block=96)
    assert d.tolist() == [9] * 32 + [33] * 32 + [1] * 32


@pytest.mark.parametrize(("threads", "block"), [(48, 96), (16, 16)])
def test_part_of_a_warp_may_not(threads, block):
    message = fault(MMA, np.zeros(96), threads, block=block)
    assert "divergent mma" in message and line_of(MMA, "mma") in message


@pytest.mark.parametrize(
    ("opcode", "registers"),
    [
        ("m8n8k32.row.col.s32.s4.s4.s32", "{%0,%0}, {%0}, {%0}, {%0,%0}"),
        ("m8n8k4.row.col.f16.f16.f16.f16", "{%0,%0,%0,%0}, {%0,%0}, {%0,%0}, {%0,%0,%0,%0}"),
    ],
)
def test_an_mma_that_is_not_modelled_is_named(opcode, registers):
    source = f"""extern "C" __global__ void k(int* d) {{
      asm volatile("mma.sync.aligned.{opcode} {registers};" : "+r"(*d)); // mma
    }}"""
    message = fault(source, np.zeros(1, np.int32))
    assert "does not support" in message and opcode in message and line_of(source, "mma") in message


LDMATRIX = """
#define LDMATRIX "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
extern "C" __global__ void k(unsigned* d, int stride, int words, int sync) {
  __shared__ __align__(16) unsigned tile[256];
  for (int i = threadIdx.x; i < words; i += 64) tile[i] = i; // fill
  if (sync) __syncthreads();
  unsigned row = __cvta_generic_to_shared(tile) + threadIdx.x % 32 * stride;
  asm volatile(LDMATRIX : "=r"(d[threadIdx.x]) : "r"(row) : "memory"); // load
}"""


@pytest.mark.parametrize(("stride", "wavefronts"), [(16, 1), (32, 2), (128, 8), (144, 1)])
def test_ldmatrix_reads_eight_rows_and_ignores_the_other_addresses(stride, wavefronts):
    d = np.zeros(64, np.uint32)
    counts = run(LDMATRIX, d, stride, 256, 1, block=64, count=True)
    lane = np.arange(64) % 32
    assert np.array_equal(d, lane // 4 * stride // 4 + lane % 4)
    assert counts.totals["shared_load_wavefronts"] == 2 * wavefronts


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((24, 256, 1), "misaligned"),
        ((160, 256, 1), "out of bounds"),
        ((16, 31, 1), "uninitialised"),
        ((32, 256, 0), line_of(LDMATRIX, "fill")),
    ],
)
def test_a_bad_ldmatrix_is_reported(arguments, problem):
    message = fault(LDMATRIX, np.zeros(64, np.uint32), *arguments, block=64)
    assert problem in message and line_of(LDMATRIX, "load") in message


WMMA = """
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void k(const half* in, float* out, int offset, int stride, int step) {
  __shared__ __align__(32) half tile[16 * 72];
  for (int i = threadIdx.x; i < 16 * 72; i += 32) tile[i] = in[i];
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 1.0f);
  load_matrix_sync(a, tile + offset + threadIdx.x / 16 * step, stride); // load
  load_matrix_sync(b, in, 16);
  for (int i = 0; i < a.num_elements; ++i) a.x[i] += a.x[i];
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, 16, mem_col_major);
}"""
VALUES = np.random.default_rng(0).integers(-4, 5, 16 * 72).astype(np.float16)


@pytest.mark.parametrize(("stride", "wavefronts"), [(64, 32), (72, 4)])
def test_wmma_multiplies_and_padding_removes_its_bank_conflicts(stride, wavefronts):
    out = np.zeros((16, 16), np.float32)
    counts = run(WMMA, VALUES, out, 16, stride, 0, count=True)
    a = VALUES[: 16 * stride].reshape(16, stride)[:, 16:32]
    assert np.array_equal(out.T, 2 * a @ VALUES[:256].reshape(16, 16).T + 1)
    assert counts.totals["shared_load_wavefronts"] == wavefronts


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((8, 64, 0), "address must be a multiple of 32 bytes"),
        ((0, 68, 0), "stride (ldm) must be a multiple of 16 bytes"),
        ((0, 64, 16), "same pointer"),
        ((64, 72, 0), "out of bounds"),
    ],
)
def test_a_bad_wmma_load_is_reported(arguments, problem):
    message = fault(WMMA, VALUES, np.zeros(256, np.float32), *arguments)
    assert problem in message and line_of(WMMA, "load") in message
