// 32×8 threads transpose a 32×32 tile: directly, or STAGED in shared memory with some PAD.

extern "C" __global__ void transpose(const float* from, float* to, int m, int n) {
  __shared__ float tile[32][32 + PAD];
  const int x = threadIdx.x, top = blockIdx.y * 32, left = blockIdx.x * 32;

  for (int y = threadIdx.y; y < 32; y += 8)
    if (top + y < m && left + x < n)
      (STAGED ? tile[y][x] : to[(left + x) * m + top + y]) = from[(top + y) * n + left + x];
  if (!STAGED) return;
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8)
    if (left + y < n && top + x < m) to[(left + y) * m + top + x] = tile[x][y];
}
