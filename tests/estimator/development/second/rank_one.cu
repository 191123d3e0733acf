// Column-major rank-1 updates: A stays in registers and only B is shared. Tiles divide all sides.
template <int N>
__device__ void axpy(float x, const float* y, float* sum) {
#pragma unroll(ROLLED ? 1 : N)
  for (int j = 0; j < N; j++) sum[j] += x * y[j];
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(int m, int n, int k, const float* a, const float* b, float* c) {
  __shared__ float bs[16][COLS + 1];
  const int t = threadIdx.x;
  a += blockIdx.y * THREADS + t;
  b += size_t(blockIdx.x) * COLS * k;
  c += size_t(blockIdx.x) * COLS * m + blockIdx.y * THREADS + t;
  float sum[COLS] = {};
  for (int left = k; left > 0; left -= 16, b += 16) {
    for (int e = t; e < 16 * COLS; e += THREADS) bs[e % 16][e / 16] = b[e / 16 * k + e % 16];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 16; i++, a += m) axpy<COLS>(*a, bs[i], sum);
    __syncthreads();
  }
#pragma unroll
  for (int j = 0; j < COLS; j++, c += m) *c = sum[j];
}
