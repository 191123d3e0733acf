// 8×8 sums a thread, fed by float4, with one or two BUFFERS. A thread's columns are two runs of
// four, APART apart: 64 is free of conflicts, and 4 is not. Asking for more than two BLOCKS on an
// SM makes the sums spill. M and N are multiples of 128, and K of 8.

constexpr int SIDE = 128, BK = 8;

extern "C" __global__ void __launch_bounds__(256, BLOCKS)
    gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ __align__(16) float a_tile[BUFFERS][BK][SIDE], b_tile[BUFFERS][BK][SIDE];
  const int t = threadIdx.x, x = t % 16 * (APART == 4 ? 8 : 4), y = t / 16 * 8;
  a += (blockIdx.y * SIDE + t / 2) * k + t % 2 * 4;
  b += t / 32 * n + blockIdx.x * SIDE + t % 32 * 4;

  float4 a_next, b_next;
  auto fetch = [&](int k0) {
    a_next = *(const float4*)&a[k0];
    b_next = *(const float4*)&b[k0 * n];
  };
  if (BUFFERS == 2) fetch(0);

  float acc[8][8] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    const int now = k0 / BK % BUFFERS;
    if (BUFFERS == 1) fetch(k0);
    a_tile[now][t % 2 * 4][t / 2] = a_next.x;
    a_tile[now][t % 2 * 4 + 1][t / 2] = a_next.y;
    a_tile[now][t % 2 * 4 + 2][t / 2] = a_next.z;
    a_tile[now][t % 2 * 4 + 3][t / 2] = a_next.w;
    *(float4*)&b_tile[now][t / 32][t % 32 * 4] = b_next;
    __syncthreads();
    if (BUFFERS == 2 && k0 + BK < k) fetch(k0 + BK);
#pragma unroll
    for (int step = 0; step < BK; ++step)
#pragma unroll
      for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j)
          acc[i][j] += a_tile[now][step][y + i] * b_tile[now][step][x + j / 4 * APART + j % 4];
    if (BUFFERS == 1) __syncthreads();
  }

  d += (blockIdx.y * SIDE + y) * n + blockIdx.x * SIDE + x;
#pragma unroll
  for (int i = 0; i < 8; ++i)
#pragma unroll
    for (int j = 0; j < 8; j += 4)
      *(float4*)&d[i * n + j / 4 * APART] = {acc[i][j], acc[i][j + 1], acc[i][j + 2],
                                             acc[i][j + 3]};
}
