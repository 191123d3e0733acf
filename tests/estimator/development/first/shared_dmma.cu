// f64 on tensor cores from shared tiles, with m16n8k4 if TALL and otherwise m8n8k4.
// Four warps share a 64×64 tile. B has K contiguous. M and N are multiples of 64, and K of 16.
#include "../../headers/ptx.cuh"

extern "C" __global__ void __launch_bounds__(128)
    gemm(const double* a, const double* b, double* d, int m, int n, int k) {
  __shared__ double a_tile[64][16 + PAD], b_tile[64][16 + PAD];
  const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const int top = threadIdx.x / 64 * 32, left = threadIdx.x / 32 % 2 * 32;

  double acc[4][4][2] = {};
  for (int k0 = 0; k0 < k; k0 += 16) {
#pragma unroll
    for (int first = 0; first < 64; first += 8) {
      const int line = first + threadIdx.x / 16, along = threadIdx.x % 16;
      a_tile[line][along] = a[(blockIdx.y * 64 + line) * k + k0 + along];
      b_tile[line][along] = b[(blockIdx.x * 64 + line) * k + k0 + along];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < 16; step += 4) {
      double x[4], y[4];
      for (int i = 0; i < 4; ++i) {
        x[i] = a_tile[top + 8 * i + group][step + member];
        y[i] = b_tile[left + 8 * i + group][step + member];
      }
      for (int i = 0; i < 4; i += 1 + TALL)
        for (int j = 0; j < 4; ++j)
#if TALL
          mma_m16n8k4_f64(acc[i][j], acc[i + 1][j], x[i], x[i + 1], y[j]);
#else
          mma_m8n8k4_f64(acc[i][j], x[i], y[j]);
#endif
    }
    __syncthreads();
  }

  d += (blockIdx.y * 64 + top + group) * n + blockIdx.x * 64 + left + 2 * member;
#pragma unroll
  for (int i = 0; i < 32; ++i)
    d[i / 8 * 8 * n + i / 2 % 4 * 8 + i % 2] = acc[i / 8][i / 2 % 4][i % 2];
}
