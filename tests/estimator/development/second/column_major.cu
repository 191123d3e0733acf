// Column-major DGEMM in a grid-stride loop. A thread makes COLS sums, and COLS divides N.
extern "C" __global__ void gemm(int m, int n, int k, const double* __restrict__ a,
                                const double* __restrict__ b, double* __restrict__ c) {
  const int jobs = m * (n / COLS);
  for (int job = blockIdx.x * blockDim.x + threadIdx.x; job < jobs; job += gridDim.x * blockDim.x) {
    const int i = job % m, j = job / m * COLS;
    const double *pa = a + i, *pb = b + size_t(j) * k;
    double sum[COLS] = {};
    for (const double* end = pb + k; pb != end; ++pb, pa += m) {
      const double x = *pa;
#pragma unroll
      for (int q = 0; q < COLS; q++) sum[q] = fma(x, pb[q * k], sum[q]);
    }
#pragma unroll
    for (int q = 0; q < COLS; q++) c[size_t(j + q) * m + i] = sum[q];
  }
}
