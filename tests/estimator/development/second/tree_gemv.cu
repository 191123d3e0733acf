// A matrix times a vector (N is 1), with a block to a row. TREE picks how the block sums up.
#include <cuda_fp16.h>

extern "C" __global__ void gemm(int m, int n, int k, const half* a, const half* x, float* c) {
  __shared__ float partial[1024];
  const unsigned t = threadIdx.x;
  const half2* row = (const half2*)(a + size_t(blockIdx.y) * k);
  float sum = 0;
  for (int i = t; i < k / 2; i += blockDim.x) {
    const float2 u = __half22float2(row[i]), v = __half22float2(((const half2*)x)[i]);
    sum += u.x * v.x + u.y * v.y;
  }
#if TREE == 2
  for (int apart = 16; apart; apart /= 2) sum += __shfl_down_sync(~0u, sum, apart);
  if (t % 32 == 0) partial[t / 32] = sum;
  __syncthreads();
  if (t == 0)
    for (int w = 1; w < blockDim.x / 32; w++) partial[0] += partial[w];
#else
  partial[t] = sum;
  for (unsigned apart = 1; apart < blockDim.x; apart *= 2) {
    __syncthreads();
    if (TREE == 0 && t % (2 * apart) == 0) partial[t] += partial[t + apart];
    if (TREE == 1 && 2 * apart * t < blockDim.x)
      partial[2 * apart * t] += partial[2 * apart * t + apart];
  }
#endif
  if (t == 0) c[blockIdx.y] = partial[0];
}
