// One product for each blockIdx.z, and 2×2 sums a thread in float2. 2·TILE divides all sides.
extern "C" __global__ void gemm(int m, int n, int k, const float* a, const float* b, float* c) {
  __shared__ float2 as[2 * TILE][TILE], bs[2 * TILE][TILE];
  const size_t z = blockIdx.z;
  const int x = SWAPPED ? threadIdx.y : threadIdx.x, y = SWAPPED ? threadIdx.x : threadIdx.y;
  const int row = 2 * (blockIdx.y * TILE + y), col = 2 * (blockIdx.x * TILE + x);
  a += z * m * k, b += z * k * n, c += z * m * n;
  float2 sum[2] = {};
  for (int at = 0; at < k; at += 2 * TILE) {
    for (int r = 0; r < 2; r++) {
      as[2 * y + r][x] = *(const float2*)&a[(row + r) * k + at + 2 * x];
      bs[2 * y + r][x] = *(const float2*)&b[(at + 2 * y + r) * n + col];
    }
    __syncthreads();
    for (int i = 0; i < TILE; i++) {
      const float2 even = bs[2 * i][x], odd = bs[2 * i + 1][x];
      for (int r = 0; r < 2; r++) {
        const float2 v = as[2 * y + r][i];
        sum[r].x += v.x * even.x + v.y * odd.x;
        sum[r].y += v.x * even.y + v.y * odd.y;
      }
    }
    __syncthreads();
  }
  for (int r = 0; r < 2; r++) *(float2*)&c[(row + r) * n + col] = sum[r];
}
