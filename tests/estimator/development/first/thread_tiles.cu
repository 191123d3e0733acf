// The tiled kernel with TM×TN elements of D for each thread, summed in registers.
// Launch with 16×16 threads a block and one block for each BM×BN tile of D.

#ifndef TM
#define TM 8
#endif
#ifndef TN
#define TN 8
#endif

constexpr int SIDE = 16;  // a thread's rows lie SIDE apart, and so do its columns
constexpr int BM = SIDE * TM, BN = SIDE * TN, BK = SIDE;

// The 2 leaves room for a second block on the SM, to compute while this one waits for its tiles.
extern "C" __global__ void __launch_bounds__(SIDE* SIDE, 2)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[BM][BK];
  __shared__ float b_tile[BK][BN];

  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * BM + y, left = blockIdx.x * BN + x;  // this thread's first element

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = 0; i < TM; ++i) {
      const int row = top + i * SIDE;
      a_tile[y + i * SIDE][x] = row < m && k0 + x < k ? a[size_t(row) * k + k0 + x] : 0;
    }
    for (int j = 0; j < TN; ++j) {
      const int col = left + j * SIDE;
      b_tile[y][x + j * SIDE] = col < n && k0 + y < k ? b[size_t(k0 + y) * n + col] : 0;
    }
    __syncthreads();  // the tiles are whole before anyone reads them

#pragma unroll
    for (int step = 0; step < BK; ++step) {
      float a_column[TM], b_row[TN];
      for (int i = 0; i < TM; ++i) a_column[i] = a_tile[y + i * SIDE][step];
      for (int j = 0; j < TN; ++j) b_row[j] = b_tile[step][x + j * SIDE];
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) acc[i][j] += a_column[i] * b_row[j];
    }
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

#pragma unroll
  for (int i = 0; i < TM; ++i) {
#pragma unroll
    for (int j = 0; j < TN; ++j) {
      const int row = top + i * SIDE, col = left + j * SIDE;
      if (row < m && col < n) d[size_t(row) * n + col] = acc[i][j];
    }
  }
}
