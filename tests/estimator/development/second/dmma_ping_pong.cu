// f64 ABᵀ on tensor cores, with two buffers that cp.async fills. 16 divides K; M and N are free.
#include "../../headers/ptx.cuh"

constexpr int SIDE = 16 * F;

extern "C" __global__ void __launch_bounds__(128)
    gemm(int m, int n, int k, const double* a, const double* b, double* c) {
  __shared__ __align__(16) double as[2][SIDE][16 + PAD], bs[2][SIDE][16 + PAD];
  const int top = blockIdx.y * SIDE, left = blockIdx.x * SIDE, member = threadIdx.x % 4;
  const int group = threadIdx.x % 32 / 4, y = threadIdx.x / 64 * 8 * F,
            x = threadIdx.x / 32 % 2 * 8 * F;
  auto request = [&](int at, int side) {
    for (int r = threadIdx.x / 8, q = threadIdx.x % 8 * 2; r < SIDE; r += 16) {
      copy_async(&as[side][r][q], a + size_t(min(top + r, m - 1)) * k + at + q);
      copy_async(&bs[side][r][q], b + size_t(min(left + r, n - 1)) * k + at + q);
    }
  };
  double sum[F][F][2] = {};
  request(0, 0);
  commit_copies();
  for (int at = 0, side = 0; at < k; at += 16, side ^= 1) {
    if (at + 16 < k) request(at + 16, side ^ 1);
    commit_copies();
    wait_for_copies<IN_FLIGHT>();
    __syncthreads();
#pragma unroll
    for (int d = 0; d < 16; d += 4)
#pragma unroll
      for (int e = 0; e < F * F / 2; e++) {
        const int i = e / F * 2, j = e % F;
        mma_m16n8k4_f64(sum[i][j], sum[i + 1][j], as[side][y + 8 * i + group][d + member],
                        as[side][y + 8 * i + 8 + group][d + member],
                        bs[side][x + 8 * j + group][d + member]);
      }
    __syncthreads();
  }
#pragma unroll
  for (int e = 0; e < F * F * 2; e++) {
    const int i = e / 2 / F, j = e / 2 % F;
    const int row = top + y + 8 * i + group, col = left + x + 8 * j + 2 * member + e % 2;
    if (row < m && col < n) c[size_t(row) * n + col] = sum[i][j][e % 2];
  }
}
