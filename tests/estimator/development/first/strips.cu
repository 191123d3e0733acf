// Each thread sums a column of TM elements of a 64×64 tile. With ROLLED, the loop over them is not
// unrolled, so the sums live in local memory. The sides are multiples of 64.

constexpr int SIDE = 64, BK = 16, THREADS = SIDE * SIDE / TM;

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(const REAL* a, const REAL* b, REAL* d, int m, int n, int k) {
  __shared__ REAL a_tile[SIDE][BK], b_tile[BK][SIDE];
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE * TM;
  const int top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;

  REAL acc[TM] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = threadIdx.x; i < SIDE * BK; i += THREADS) {
      a_tile[i / BK][i % BK] = a[(top + i / BK) * k + k0 + i % BK];
      b_tile[i / SIDE][i % SIDE] = b[(k0 + i / SIDE) * n + left + i % SIDE];
    }
    __syncthreads();
    for (int step = 0; step < BK; ++step) {
      const REAL right = b_tile[step][x];
#pragma unroll(ROLLED ? 1 : TM)
      for (int i = 0; i < TM; ++i) acc[i] += a_tile[y + i][step] * right;
    }
    __syncthreads();
  }
  for (int i = 0; i < TM; ++i) d[(top + y + i) * n + left + x] = acc[i];
}
