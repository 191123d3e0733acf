// A warp makes ROWS×32 sums and passes A round by shuffles. ROWS divides M, and 32 divides N and K.
extern "C" __global__ void gemm(int m, int n, int k, const float* a, const float* b, float* c) {
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) >> 5, lane = threadIdx.x & 31;
  const int row = warp / (n / 32) * ROWS, col = warp % (n / 32) * 32 + lane;
  if (row >= m) return;
  float sum[ROWS] = {};
  for (int base = 0; base < k; base += 32) {
    float mine[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; r++) mine[r] = a[(row + r) * k + base + lane];
#pragma unroll 8
    for (int i = 0; i < 32; i++) {
      const float y = b[(base + i) * n + col];
#pragma unroll
      for (int r = 0; r < ROWS; r++) sum[r] += __shfl_sync(~0u, mine[r], i) * y;
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++) c[(row + r) * n + col] = sum[r];
}
