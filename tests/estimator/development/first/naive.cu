// D = A·B with one thread for each element of D. All three matrices are row-major.
// Launch with 32×32 threads a block and one block for each 32×32 tile of D.

extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  // size_t, because row * k overflows an int in a large matrix.
  const size_t row = blockIdx.y * blockDim.x + threadIdx.x;
  const size_t col = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= m || col >= n) return;  // blocks on the edge hang over it

  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[size_t(i) * n + col];
  d[row * n + col] = sum;
}
