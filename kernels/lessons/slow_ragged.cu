// Each thread computes 8×8 elements of D, and skips the rows that lie past the end of A.
// Launch with 16×16 threads a block and one block for each 128×128 tile of D.
// N must be a multiple of 128, and K of 16. Lesson 13 finds out why it is slow.

constexpr int SIDE = 16, TM = 8, TN = 8, TILE = 128, BK = SIDE;

extern "C" __global__ void __launch_bounds__(SIDE* SIDE, 2)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[TILE][BK];
  __shared__ float b_tile[BK][TILE];

  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * TILE + y, left = blockIdx.x * TILE + x;
  const int end = min(m, top + TILE);  // this thread's rows lie SIDE apart, from top to here

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = 0; i < TM; ++i)
      a_tile[y + i * SIDE][x] = a[size_t(min(top + i * SIDE, m - 1)) * k + k0 + x];
    for (int j = 0; j < TN; ++j) b_tile[y][x + j * SIDE] = b[size_t(k0 + y) * n + left + j * SIDE];
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < BK; ++step)
      for (int i = 0; top + i * SIDE < end; ++i)
        for (int j = 0; j < TN; ++j)
          acc[i][j] += a_tile[y + i * SIDE][step] * b_tile[step][x + j * SIDE];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  for (int i = 0; i < TM; ++i)
    for (int j = 0; j < TN; ++j)
      if (top + i * SIDE < m) d[size_t(top + i * SIDE) * n + left + j * SIDE] = acc[i][j];
}
