// thread_tiles.cu for int8: the tiles hold 32-bit words, each with four neighbours along K.
// A, B and the int32 result D are all row-major, and the sides may have any length.
// Launch with 16×16 threads a block and one block for each BM×BN tile of D.

constexpr int TM = 8, TN = 8;
constexpr int SIDE = 16;  // a thread's rows lie SIDE apart, and so do its columns
constexpr int BM = SIDE * TM, BN = SIDE * TN, BK = SIDE;  // BK counts words

// A word of four elements that lie `stride` apart. Only `count` of them exist; the rest are zero.
__device__ int pack(const signed char* first, size_t stride, int count) {
  unsigned word = 0;
  for (int i = 0; i < 4; ++i)
    if (i < count) word |= unsigned(first[i * stride] & 0xff) << 8 * i;
  return word;
}

extern "C" __global__ void __launch_bounds__(SIDE* SIDE, 2)
    gemm(const signed char* a, const signed char* b, int* d, int m, int n, int k) {
  __shared__ int a_tile[BM][BK];
  __shared__ int b_tile[BK][BN];

  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * BM + y, left = blockIdx.x * BN + x;  // this thread's first element

  int acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += 4 * BK) {
    for (int i = 0; i < TM; ++i) {
      const int row = top + i * SIDE, depth = k0 + 4 * x;
      a_tile[y + i * SIDE][x] = row < m ? pack(&a[size_t(row) * k + depth], 1, k - depth) : 0;
    }
    for (int j = 0; j < TN; ++j) {
      const int col = left + j * SIDE, depth = k0 + 4 * y;
      b_tile[y][x + j * SIDE] = col < n ? pack(&b[size_t(depth) * n + col], n, k - depth) : 0;
    }
    __syncthreads();  // the tiles are whole before anyone reads them

#pragma unroll
    for (int step = 0; step < BK; ++step) {
      int a_column[TM], b_row[TN];
      for (int i = 0; i < TM; ++i) a_column[i] = a_tile[y + i * SIDE][step];
      for (int j = 0; j < TN; ++j) b_row[j] = b_tile[step][x + j * SIDE];
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) acc[i][j] = __dp4a(a_column[i], b_row[j], acc[i][j]);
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
