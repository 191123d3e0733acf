// C = alpha·AB + beta·C from global memory, with a strip of WIDE fragments to a warp.
#include "wmma_types.cuh"

extern "C" __global__ void gemm(int m, int n, int k, const Stored* a, const Stored* b, Sum* c,
                                float alpha, float beta) {
  const int col = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 16 * WIDE;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
  if (row >= m || col >= n) return;
  fragment<matrix_a, 16, 16, STEP, Operand, row_major> fa;
  fragment<matrix_b, 16, 16, STEP, Operand, row_major> fb;
  SumFragment sum[WIDE], old;
  for (auto& f : sum) fill_fragment(f, 0);
  for (int at = 0; at < k; at += STEP) {
    load(fa, a + row * k + at, k);
#pragma unroll
    for (int j = 0; j < WIDE; j++) {
      load(fb, b + at * n + col + 16 * j, n);
      mma_sync(sum[j], fa, fb, sum[j]);
    }
  }
#pragma unroll
  for (int j = 0; j < WIDE; j++) {
    Sum* out = c + row * n + col + 16 * j;
    load_matrix_sync(old, out, n, mem_row_major);
    for (int i = 0; i < old.num_elements; i++) old.x[i] = alpha * sum[j].x[i] + beta * old.x[i];
    store_matrix_sync(out, old, n, mem_row_major);
  }
}
