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
  const size_t row = blockIdx.y * TILE + y;
  const size_t col = blockIdx.x * TILE + x;

  float sum = 0;
  for (int k0 = 0; k0 < k; k0 += TILE) {
    // Threads past the edge of D cannot leave early: the others need them to load.
    a_tile[y][x] = row < m && k0 + x < k ? a[row * k + k0 + x] : 0;
    b_tile[y][x] = col < n && k0 + y < k ? b[size_t(k0 + y) * n + col] : 0;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }
  if (row < m && col < n) d[row * n + col] = sum;
}
