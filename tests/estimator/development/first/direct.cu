// One thread for each element of D, straight from global memory, in blocks of any shape.
// With B_K_MAJOR, neighbouring threads read B a whole line apart.

extern "C" __global__ void gemm(const REAL* a, const REAL* b, REAL* d, int m, int n, int k) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m || col >= n) return;

  REAL sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[B_K_MAJOR ? col * k + i : i * n + col];
  d[row * n + col] = sum;
}
