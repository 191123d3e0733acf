// A block copies a tile of A and a tile of B to shared memory, and all its threads reuse them.
// Launch with TILE×TILE threads a block and one block for each TILE×TILE tile of D.

#ifndef TILE
#define TILE 32
#endif

extern "C" __global__ void __launch_bounds__(TILE* TILE)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[TILE][TILE];
  __shared__ float b_tile[TILE][TILE];

  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

  // This thread's element of each first tile. Threads past the edge of D cannot leave early,
  // because the others need them to load. They repeat the last row or column, and store nothing.
  a += size_t(min(row, m - 1)) * k + x;
  b += size_t(y) * n + min(col, n - 1);

  float sum = 0;
  for (int k_left = k; k_left > 0; k_left -= TILE, a += TILE, b += size_t(TILE) * n) {
    a_tile[y][x] = x < k_left ? *a : 0;
    b_tile[y][x] = y < k_left ? *b : 0;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }
  if (row < m && col < n) d[size_t(row) * n + col] = sum;
}
