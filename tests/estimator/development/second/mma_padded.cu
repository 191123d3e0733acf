// Row-major HGEMM with ldmatrix on padded tiles, and stmatrix on the way out. Tiles divide all.
#include <cuda_fp16.h>
#include "../../headers/hopper_ptx.cuh"

constexpr int BM = 32 * WARPS, BN = 64;

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    gemm(int m, int n, int k, const half* a, const half* b, half* c) {
  __shared__ __align__(16) half as[BM][64 + PAD], bs[64][BN + PAD];
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 32;
  const int line = threadIdx.x / 8, q = threadIdx.x % 8 * 8;
  a += size_t(blockIdx.y) * BM * k + q;
  b += blockIdx.x * BN + q;
  float sum[2][8][4] = {};
  for (int at = 0; at < k; at += 64) {
#pragma unroll
    for (int r = 0; r < BM; r += 4 * WARPS)
      *(uint4*)&as[r + line][q] = *(const uint4*)&a[(r + line) * k + at];
#pragma unroll
    for (int r = 0; r < 64; r += 4 * WARPS)
      *(uint4*)&bs[r + line][q] = *(const uint4*)&b[(at + r + line) * n];
    __syncthreads();
#pragma unroll
    for (int d = 0; d < 64; d += 16) {
      unsigned fa[2][4], fb[4];
      for (int i = 0; i < 2; i++) ldmatrix(fa[i], &as[top + 16 * i + lane % 16][d + lane / 16 * 8]);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        ldmatrix_transposed(fb, &bs[d + lane % 16][16 * j + lane / 16 * 8]);
        for (int e = 0; e < 4; e++)
          mma_m16n8k16_f16(sum[e / 2][2 * j + e % 2], fa[e / 2], fb + e % 2 * 2);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int e = 0; e < 8; e++) {
    unsigned packed[4];
    for (int r = 0; r < 4; r++) {
      const float* s = sum[e / 4][e % 4 * 2 + r / 2] + r % 2 * 2;
      const half2 pair = __floats2half2_rn(s[0], s[1]);
      packed[r] = *(const unsigned*)&pair;
    }
    stmatrix(&as[top + e / 4 * 16 + lane % 16][e % 4 * 16 + lane / 16 * 8], packed);
  }
  __syncthreads();
  for (int r = line; r < BM; r += 4 * WARPS)
    *(uint4*)&c[size_t(blockIdx.y * BM + r) * n + blockIdx.x * BN + q] = *(uint4*)&as[r][q];
}
