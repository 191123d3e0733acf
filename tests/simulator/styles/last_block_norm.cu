// Divides the product by its Frobenius norm in one launch: the last block to finish does the work.
__device__ unsigned tickets = 0;

// One block of 64 threads a row.
extern "C" __global__ void last_block_norm(const float* a, const float* b, float* c,
                                           volatile float* row_squares, int n, int k) {
  __shared__ volatile float tree[64];
  __shared__ bool last;
  const unsigned t = threadIdx.x, row = blockIdx.x;

  float value = 0;
  if (t < n) {
    for (int i = 0; i < k; i++) value += a[row * k + i] * b[i * n + t];
    c[row * n + t] = value;
  }
  tree[t] = value * value;
  __threadfence();
  const int positives = __syncthreads_count(value > 0);

  if (t < 32) {
    for (unsigned reach = 32; reach > 0; reach >>= 1) {
      if (t < reach) tree[t] = tree[t] + tree[t + reach];
      __syncwarp();
    }
  }
  if (t == 0) {
    printf("row %2u: %d positive, first is %+.3f\n", row, positives, value);
    row_squares[row] = tree[0];
    __threadfence();
    last = atomicInc(&tickets, gridDim.x - 1) == gridDim.x - 1;  // wraps to 0 for the next launch
    __threadfence();
  }
  __syncthreads();
  if (!last) return;

  float squares = 0;
  for (unsigned r = 0; r < gridDim.x; r++) squares += row_squares[r];
  for (unsigned i = t; i < gridDim.x * n; i += blockDim.x) c[i] = __ldcg(c + i) * rsqrtf(squares);
  if (t == 0)
    printf("%s %.2e over %lld values (%#06x, 100%%)%c\n", "norm", sqrtf(squares),
           (long long)gridDim.x * n, n, '!');
}
