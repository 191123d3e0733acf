// Each thread computes 4×4 elements of D. Both tiles have one row for each step along K.
// Launch with 16×16 threads a block and one block for each 64×64 tile of D.
// M and N must be multiples of 64, and K of 32. Lesson 13 finds out why it is slow.

constexpr int SIDE = 16, TM = 4, TN = 4, TILE = 64, BK = 32;

extern "C" __global__ void __launch_bounds__(SIDE* SIDE)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[BK][TILE];
  __shared__ float b_tile[BK][TILE];

  const int x = threadIdx.x, y = threadIdx.y;
  const size_t top = blockIdx.y * TILE, left = blockIdx.x * TILE;

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int first = 0; first < TILE * BK; first += SIDE * SIDE) {
      const unsigned i = first + y * SIDE + x;  // neighbouring lanes load neighbouring elements
      a_tile[i % BK][i / BK] = a[(top + i / BK) * k + k0 + i % BK];
      b_tile[i / TILE][i % TILE] = b[size_t(k0 + i / TILE) * n + left + i % TILE];
    }
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < BK; ++step)
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j)
          acc[i][j] += a_tile[step][y + i * SIDE] * b_tile[step][x + j * SIDE];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  for (int i = 0; i < TM; ++i)
    for (int j = 0; j < TN; ++j) d[(top + y + i * SIDE) * n + left + x + j * SIDE] = acc[i][j];
}
