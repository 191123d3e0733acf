// HGEMM that doubles each element of A and keeps pairs of columns. Tiles divide all sides.
#include <cuda_fp16.h>

constexpr int BM = 8 * ROWS, BN = 64 * PAIRS, BK = 32;

extern "C" __global__ void __launch_bounds__(256)
    gemm(int m, int n, int k, const half* a, const half* b, half* c) {
  __shared__ half as[BM][BK];
  __shared__ half2 bs[BK][BN / 2];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const half2* b2 = reinterpret_cast<const half2*>(b) + blockIdx.x * BN / 2 + lane;
  half2* c2 = reinterpret_cast<half2*>(c) + blockIdx.x * BN / 2 + lane;
  half2 sum[ROWS][PAIRS];
  for (int e = 0; e < ROWS * PAIRS; e++) sum[e / PAIRS][e % PAIRS] = __float2half2_rn(0);
  for (int at = 0; at < k; at += BK) {
    for (int r = warp; r < BM; r += 8) as[r][lane] = a[(blockIdx.y * BM + r) * k + at + lane];
    for (int r = warp; r < BK; r += 8)
      for (int p = 0; p < PAIRS; p++) bs[r][lane + 32 * p] = b2[(at + r) * (n / 2) + 32 * p];
    __syncthreads();
#pragma unroll 8
    for (int d = 0; d < BK; d++)
#pragma unroll
      for (int r = 0; r < ROWS; r++) {
        const half2 x = __half2half2(as[warp * ROWS + r][d]);
#pragma unroll
        for (int p = 0; p < PAIRS; p++) sum[r][p] = __hfma2(x, bs[d][lane + 32 * p], sum[r][p]);
      }
    __syncthreads();
  }
#pragma unroll
  for (int e = 0; e < ROWS * PAIRS; e++)
    c2[(blockIdx.y * BM + warp * ROWS + e / PAIRS) * (n / 2) + e % PAIRS * 32] =
        sum[e / PAIRS][e % PAIRS];
}
