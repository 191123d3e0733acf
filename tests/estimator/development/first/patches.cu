// A PATCH×PATCH square of sums for each of 16×16 threads, in f64, or in half2 or dp4a with
// neighbours along K packed in a word. B has K contiguous. The sides are multiples of the tile's.
#include <cuda_fp16.h>

constexpr int SIDE = 16 * PATCH, BK = 16;

__device__ double add_product(double sum, double x, double y) { return sum + x * y; }
__device__ half2 add_product(half2 sum, half2 x, half2 y) { return __hfma2(x, y, sum); }
__device__ int add_product(int sum, int x, int y) { return __dp4a(x, y, sum); }
__device__ half total(half2 sum) { return sum.x + sum.y; }
template <class Sum>
__device__ Sum total(Sum sum) {
  return sum;
}

extern "C" __global__ void __launch_bounds__(256)
    gemm(const IN* a, const IN* b, OUT* d, int m, int n, int k) {
  __shared__ WORD a_tile[SIDE][BK + 1], b_tile[SIDE][BK + 1];
  const int x = threadIdx.x, y = threadIdx.y, words = k / (sizeof(WORD) / sizeof(IN));
  const int top = blockIdx.y * SIDE + y, left = blockIdx.x * SIDE;

  WORD acc[PATCH][PATCH] = {};
  for (int k0 = 0; k0 < words; k0 += BK) {
    for (int i = 0; i < SIDE; i += 16) {
      a_tile[y + i][x] = ((const WORD*)a)[(top + i) * words + k0 + x];
      b_tile[y + i][x] = ((const WORD*)b)[(left + y + i) * words + k0 + x];
    }
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < BK; ++step)
      for (int i = 0; i < PATCH; ++i)
        for (int j = 0; j < PATCH; ++j)
          acc[i][j] = add_product(acc[i][j], a_tile[y + 16 * i][step], b_tile[x + 16 * j][step]);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < PATCH; ++i)
#pragma unroll
    for (int j = 0; j < PATCH; ++j) d[(top + 16 * i) * n + left + x + 16 * j] = total(acc[i][j]);
}
