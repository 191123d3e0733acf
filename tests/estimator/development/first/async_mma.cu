// mma.sync behind a ring of cp.async, for any type whose instruction is 32 bytes deep. With
// IMPATIENT, it waits for every copy as soon as it has asked for it. Four warps share a SIDE×SIDE
// tile. B has K contiguous. M and N are multiples of SIDE, and K of 128 bytes.
#include <cuda_fp16.h>

#include "../../headers/ptx.cuh"

constexpr int BK = 128 / sizeof(IN), ROWS = SIDE / 32, COLS = SIDE / 16;
extern __shared__ int4 ring[][2][SIDE][8];

__device__ int4* at(int t, int operand, int line, int chunk) {
  return &ring[t % STAGES][operand][line][chunk ^ line % 8];
}

extern "C" __global__ void __launch_bounds__(128)
    gemm(const IN* a, const IN* b, OUT* d, int m, int n, int k) {
  const int lane = threadIdx.x % 32, quarter = lane / 8;
  const int top = threadIdx.x / 64 * SIDE / 2, left = threadIdx.x / 32 % 2 * SIDE / 2;
  auto fetch = [&](int t) {
    if (t < k / BK)
#pragma unroll
      for (int first = 0; first < SIDE; first += 16) {
        const int line = first + threadIdx.x / 8, chunk = threadIdx.x % 8;
        const int along = t * BK + chunk * BK / 8;
        copy_async(at(t, 0, line, chunk), &a[(blockIdx.y * SIDE + line) * k + along]);
        copy_async(at(t, 1, line, chunk), &b[(blockIdx.x * SIDE + line) * k + along]);
      }
    commit_copies();
    if (IMPATIENT) wait_for_copies<0>();
  };

  OUT acc[ROWS][COLS][4] = {};
  for (int t = 0; t < STAGES - 1; ++t) fetch(t);
  for (int t = 0; t < k / BK; ++t) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();
    fetch(t + STAGES - 1);
#pragma unroll
    for (int chunk = 0; chunk < 8; chunk += 2) {
      unsigned x[ROWS][4], y[ROWS][4];
      for (int i = 0; i < ROWS; ++i) {
        ldmatrix(x[i], at(t, 0, top + 16 * i + lane % 16, chunk + quarter / 2));
        ldmatrix(y[i], at(t, 1, left + 16 * i + quarter / 2 * 8 + lane % 8, chunk + quarter % 2));
      }
      for (int i = 0; i < ROWS; ++i)
        for (int j = 0; j < COLS; ++j) MMA(acc[i][j], x[i], &y[j / 2][j % 2 * 2]);
    }
  }

  d += (blockIdx.y * SIDE + top + lane / 4) * n + blockIdx.x * SIDE + left + lane % 4 * 2;
#pragma unroll
  for (int i = 0; i < ROWS * COLS * 4; ++i) {
    const int row = i / 4 / COLS, col = i / 4 % COLS, part = i % 4;
    d[(16 * row + part / 2 * 8) * n + 8 * col + part % 2] = acc[row][col][part];
  }
}
