// Square tiles in dynamic shared memory, WIDE of them to a block. FLIP transposes the tile of B.
extern __shared__ float tiles[];

extern "C" __global__ void gemm(int m, int n, int k, const float* a, const float* b, float* c,
                                float alpha, float beta) {
  float *as = tiles, *bs = tiles + TILE * TILE;
  const int y = threadIdx.x / TILE, x = threadIdx.x % TILE;
  const int row = blockIdx.y * TILE + y, first = blockIdx.x * TILE * WIDE + x;
  float sum[WIDE] = {};
  for (int phase = 0; phase < (k + TILE - 1) / TILE; phase++) {
    as[y * TILE + x] = row < m && phase * TILE + x < k ? a[row * k + phase * TILE + x] : 0.f;
#pragma unroll
    for (int w = 0; w < WIDE; w++) {
      const int col = first + w * TILE;
      bs[FLIP ? x * TILE + y : y * TILE + x] =
          col < n && phase * TILE + y < k ? b[(phase * TILE + y) * n + col] : 0.f;
      __syncthreads();
      for (int i = 0; i < TILE; i++)
        sum[w] += as[y * TILE + i] * bs[FLIP ? x * TILE + i : i * TILE + x];
      __syncthreads();
    }
  }
#pragma unroll
  for (int w = 0; w < WIDE; w++)
    if (row < m && first + w * TILE < n) {
      float& out = c[row * n + first + w * TILE];
      out = alpha * sum[w] + beta * out;
    }
}
