// Four warps, each with PARTS×PARTS fragments that come straight from global memory.
// All is row-major. M and N are multiples of 32 × PARTS, and K of 16.
#include <mma.h>
using namespace nvcuda::wmma;

extern "C" __global__ void gemm(const half* a, const half* b, float* d, int m, int n, int k) {
  const int warp = threadIdx.x / 32;
  const int top = (2 * blockIdx.y + warp / 2) * 16 * PARTS;
  const int left = (2 * blockIdx.x + warp % 2) * 16 * PARTS;

  fragment<matrix_a, 16, 16, 16, half, row_major> x[PARTS];
  fragment<matrix_b, 16, 16, 16, half, row_major> y[PARTS];
  fragment<accumulator, 16, 16, 16, float> acc[PARTS * PARTS];
  for (auto& each : acc) fill_fragment(each, 0);
  for (int k0 = 0; k0 < k; k0 += 16) {
#pragma unroll
    for (int i = 0; i < PARTS; ++i) {
      load_matrix_sync(x[i], a + (top + 16 * i) * k + k0, k);
      load_matrix_sync(y[i], b + k0 * n + left + 16 * i, n);
    }
#pragma unroll
    for (int i = 0; i < PARTS * PARTS; ++i) mma_sync(acc[i], x[i / PARTS], y[i % PARTS], acc[i]);
  }
#pragma unroll
  for (int i = 0; i < PARTS * PARTS; ++i)
    store_matrix_sync(d + (top + i / PARTS * 16) * n + left + i % PARTS * 16, acc[i], n,
                      mem_row_major);
}
