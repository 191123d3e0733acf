// Blog-style WMMA straight from global memory: 32x8x16 tiles, with both kinds of accumulator.
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;

// Every matrix is column-major, and every side is a whole number of tiles.
extern "C" __global__ void wmma_tall_half(const half* A, const half* B, float* C, half* D, int M,
                                          int N, int K, float alpha, float beta) {
  int tileM = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 32;
  int tileN = (blockIdx.y * blockDim.y + threadIdx.y) * 8;
  if (tileM >= M || tileN >= N) return;

  fragment<matrix_a, 32, 8, 16, half, col_major> a;
  fragment<matrix_b, 32, 8, 16, half, col_major> b;
  fragment<accumulator, 32, 8, 16, float> wide, old;
  fragment<accumulator, 32, 8, 16, half> narrow;
  fill_fragment(wide, 0.0f);
  fill_fragment(narrow, __float2half(0.25f));

  for (int k = 0; k < K; k += 16) {
    load_matrix_sync(a, A + k * M + tileM, M);
    load_matrix_sync(b, B + tileN * K + k, K);
    mma_sync(wide, a, b, wide);
    for (int i = 0; i < a.num_elements; i++) a.x[i] = __habs(a.x[i]);
    mma_sync(narrow, a, b, narrow);
  }

  load_matrix_sync(old, C + tileN * M + tileM, M, mem_col_major);
  for (int i = 0; i < old.num_elements; i++) old.x[i] = alpha * wide.x[i] + beta * old.x[i];
  store_matrix_sync(C + tileN * M + tileM, old, M, mem_col_major);
  for (int i = 0; i < narrow.num_elements; i++) narrow.x[i] = __hmax(narrow.x[i], half(-1));
  store_matrix_sync(D + tileN * M + tileM, narrow, M, mem_col_major);
}
