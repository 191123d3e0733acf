// A whole f64 GEMM from mma.m8n8k4, fed straight from global memory. Needs Ampere (sm_80).
// A and D are row-major, B has K contiguous, and the sides may have any length.
// Launch with one warp a block and one block for each WM×WN tile of D.
#include "ptx.cuh"

#ifndef WM
constexpr int WM = 32, WN = 32;
#endif
constexpr int ROWS = WM / 8, COLS = WN / 8;
static_assert(WM % 8 == 0 && WN % 8 == 0, "a warp tile's sides must be multiples of 8");

// An element of A, or of B's transpose, or zero past an edge. A lane out there cannot
// leave, because the instruction needs all 32.
__device__ double element(const double* x, size_t row, int rows, int depth, int k) {
  return row < rows && depth < k ? x[row * k + depth] : 0;
}

extern "C" __global__ void gemm(const double* a, const double* b, double* d, int m, int n, int k) {
  const int groupID = threadIdx.x / 4, threadID_in_group = threadIdx.x % 4;
  const size_t top = blockIdx.y * WM, left = blockIdx.x * WN;

  double acc[ROWS][COLS][2] = {};
  for (int k0 = 0; k0 < k; k0 += 4) {
    const int depth = k0 + threadID_in_group;
    double a_part[ROWS], b_part[COLS];
    for (int i = 0; i < ROWS; ++i) a_part[i] = element(a, top + 8 * i + groupID, m, depth, k);
    for (int j = 0; j < COLS; ++j) b_part[j] = element(b, left + 8 * j + groupID, n, depth, k);
    for (int i = 0; i < ROWS; ++i)
      for (int j = 0; j < COLS; ++j) mma_m8n8k4_f64(acc[i][j], a_part[i], b_part[j]);
  }

#pragma unroll
  for (int part = 0; part < ROWS * COLS; ++part) {
    const int i = part / COLS, j = part % COLS;
    const size_t row = top + 8 * i + groupID, col = left + 8 * j + 2 * threadID_in_group;
    if (row < m && col < n) d[row * n + col] = acc[i][j][0];
    if (row < m && col + 1 < n) d[row * n + col + 1] = acc[i][j][1];
  }
}
