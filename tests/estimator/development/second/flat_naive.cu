// C = alpha·AB + beta·C, with one flat index cut into a row and a column. DOWN is uncoalesced.
extern "C" __global__ void gemm(int m, int n, int k, const float* a, const float* b, float* c,
                                float alpha, float beta) {
  size_t id = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (id >= size_t(m) * n) return;
  size_t row = DOWN ? id % m : id / n;
  size_t col = DOWN ? id / m : id % n;
#if IN_PLACE
  c[row * n + col] *= beta;
  for (size_t i = 0; i < k; i++) c[row * n + col] += alpha * a[row * k + i] * b[i * n + col];
#else
  float sum = 0;
  for (size_t i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
  c[row * n + col] = alpha * sum + beta * c[row * n + col];
#endif
}
