// A matrix times a vector. LANES threads share a row, and add up their sums with shuffles.
// Each load brings WIDTH elements. M is a multiple of a block's rows, and K of WIDTH.

struct alignas(4 * WIDTH) Run {
  float at[WIDTH];
};

extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  const int row = (blockIdx.y * blockDim.x + threadIdx.x) / LANES, lane = threadIdx.x % LANES;

  float sum = 0;
  for (int i = lane * WIDTH; i < k; i += LANES * WIDTH) {
    const Run x = *(const Run*)&a[row * k + i], y = *(const Run*)&b[i];
    for (int j = 0; j < WIDTH; ++j) sum += x.at[j] * y.at[j];
  }
  for (int apart = LANES / 2; apart > 0; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
  if (lane == 0) d[row] = sum;
}
