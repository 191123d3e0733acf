// R×R interleaved sums a thread. The next tiles wait in registers. Any size; 256 threads.
constexpr int SIDE = 16 * R, DEPTH = 16;

extern "C" __global__ void __launch_bounds__(256)
    gemm(int m, int n, int k, const REAL* a, const REAL* b, REAL* c) {
  __shared__ REAL as[SIDE][DEPTH + 1], bs[DEPTH][SIDE];
  const int x = threadIdx.x & 15, y = threadIdx.x >> 4;
  const int row = blockIdx.y * SIDE + y, col = blockIdx.x * SIDE + x;
  REAL next_a[R], next_b[R], sum[R][R] = {};
  auto fetch = [&](int at) {
#pragma unroll
    for (int i = 0; i < R; i++) {
      next_a[i] = row + 16 * i < m && at + x < k ? a[size_t(row + 16 * i) * k + at + x] : 0;
      next_b[i] = col + 16 * i < n && at + y < k ? b[size_t(at + y) * n + col + 16 * i] : 0;
    }
  };
  if (AHEAD) fetch(0);
  for (int at = 0; at < k; at += DEPTH) {
    if (!AHEAD) fetch(at);
#pragma unroll
    for (int i = 0; i < R; i++) as[y + 16 * i][x] = next_a[i], bs[y][x + 16 * i] = next_b[i];
    __syncthreads();
    if (AHEAD) fetch(at + DEPTH);
#pragma unroll
    for (int d = 0; d < DEPTH; d++)
#pragma unroll
      for (int e = 0; e < R * R; e++)
        sum[e / R][e % R] += as[y + e / R * 16][d] * bs[d][x + e % R * 16];
    __syncthreads();
  }
#pragma unroll
  for (int e = 0; e < R * R; e++) {
    const int i = row + e / R * 16, j = col + e % R * 16;
    if (i < m && j < n) c[size_t(i) * n + j] = sum[e / R][e % R];
  }
}
