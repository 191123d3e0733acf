// 32×32 shared tiles, with B's transposed. With no PAD, it has bank conflicts: in the loads if
// LOADS_ACROSS, and otherwise in the stores. B has K contiguous. The sides are multiples of 32.

extern "C" __global__ void gemm(const REAL* a, const REAL* b, REAL* d, int m, int n, int k) {
  __shared__ REAL a_tile[32][32], b_tile[32][32 + PAD];
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * 32, left = blockIdx.x * 32;

  REAL sum = 0;
  for (int k0 = 0; k0 < k; k0 += 32) {
    a_tile[y][x] = a[(top + y) * k + k0 + x];
    (LOADS_ACROSS ? b_tile[y][x] : b_tile[x][y]) = b[(left + y) * k + k0 + x];
    __syncthreads();
    for (int i = 0; i < 32; ++i) sum += a_tile[y][i] * (LOADS_ACROSS ? b_tile[x][i] : b_tile[i][x]);
    __syncthreads();
  }
  d[(top + y) * n + left + x] = sum;
}
