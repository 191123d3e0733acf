// Each thread computes 8×4 elements of D. The tiles are deep, so the block meets few barriers.
// Launch with 8×4 threads a block and one block for each 32×32 tile of D.
// M and N must be multiples of 32, and K of BK. Lesson 13 finds out why it is slow.

#ifndef BK
#define BK 128
#endif

constexpr int TM = 8, TN = 4, TILE = 32, THREADS = 32;

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[TILE][BK + 4];  // padded against bank conflicts
  __shared__ float b_tile[BK][TILE];

  const int x = threadIdx.x, y = threadIdx.y;
  const size_t top = blockIdx.y * TILE, left = blockIdx.x * TILE;

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (unsigned i = y * 8 + x; i < TILE * BK; i += THREADS)
      a_tile[i / BK][i % BK] = a[(top + i / BK) * k + k0 + i % BK];
    for (unsigned i = y * 8 + x; i < BK * TILE; i += THREADS)
      b_tile[i / TILE][i % TILE] = b[size_t(k0 + i / TILE) * n + left + i % TILE];
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < BK; ++step)
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) acc[i][j] += a_tile[y + i * 4][step] * b_tile[step][x + j * 8];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  for (int i = 0; i < TM; ++i)
    for (int j = 0; j < TN; ++j) d[(top + y + i * 4) * n + left + x + j * 8] = acc[i][j];
}
