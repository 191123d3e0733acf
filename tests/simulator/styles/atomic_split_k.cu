// K split within and across blocks, and joined by atomics of every type.
// The inputs are small integers, so that every order of summing gives the same result.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ void atomic_max(float* address, float value) {
  int seen = __float_as_int(-1e30f), expected;
  do {
    expected = seen;
    seen =
        atomicCAS((int*)address, expected, __float_as_int(fmaxf(value, __int_as_float(expected))));
  } while (seen != expected);
}

// Blocks are 32 columns by 3 slices of K; the grid is rows by further slices.
extern "C" __global__ void atomic_split_k(const float* a, const float* b, float* c, half* c_half,
                                          __nv_bfloat16* c_brain, half2* row_sums, double* squares,
                                          float* peaks, int* stats, unsigned long long* checksum,
                                          int n, int k) {
  __shared__ float partial[32];
  __shared__ int negatives;
  const int row = blockIdx.x, col = threadIdx.x;
  if (threadIdx.y == 0) partial[col] = 0;
  if (threadIdx.y == 1 && col == 0) negatives = 0;
  __syncthreads();

  if (col < n) {
    for (int i = blockIdx.y * blockDim.y + threadIdx.y; i < k; i += gridDim.y * blockDim.y) {
      float term = a[row * k + i] * b[i * n + col];
      atomicAdd(&partial[col], term);
      if (term < 0) atomicAdd_block(&negatives, 1);
    }
  }
  __syncthreads();
  if (threadIdx.y != 0 || col >= n) return;

  const float value = partial[col];
  atomicAdd(c + row * n + col, value);
  atomicAdd(c_half + row * n + col, __float2half(value));
  atomicAdd(c_brain + row * n + col, __float2bfloat16(value));
  atomicAdd(row_sums + row, __floats2half2_rn(value, 1.f));
  atomicAdd(squares, double(value) * value);
  atomic_max(peaks + row, value);
  atomicMin(stats, int(value));
  atomicMax(stats + 1, int(value));
  atomicOr(stats + 2, 1 << (int(value) & 15));
  atomicXor(stats + 3, int(value) * (col + 1));
  if (col == 0) atomicSub(stats + 4, negatives);
  atomicAdd(checksum, (unsigned long long)(long long)value << 29);
}
