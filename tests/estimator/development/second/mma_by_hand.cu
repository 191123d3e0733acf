// ABᵀ with fragments read word by word from global memory. If SPLIT, blockIdx.z adds a slice of K.
#include "mma_types.cuh"

extern "C" __global__ void __launch_bounds__(128)
    gemm(int m, int n, int k, const unsigned* a, const unsigned* b, Sum* c) {
  const int words = k * BYTES / 4, slice = words / gridDim.z;
  const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const int row = blockIdx.y * 16 * FM + group, col = (blockIdx.x * 4 + threadIdx.x / 32) * 8 * FN;
  a += row * words + blockIdx.z * slice + member;
  b += (col + group) * words + blockIdx.z * slice + member;
  Sum sum[FM][FN][4] = {};
  for (int done = 0; done < slice; done += 8, a += 8, b += 8) {
#pragma unroll
    for (int i = 0; i < FM; i++) {
      const unsigned* p = a + 16 * i * words;
      const unsigned fa[] = {p[0], p[8 * words], p[4], p[8 * words + 4]};
#pragma unroll
      for (int j = 0; j < FN; j++) {
        const unsigned fb[] = {__ldg(b + 8 * j * words), __ldg(b + 8 * j * words + 4)};
        MMA(sum[i][j], fa, fb);
      }
    }
  }
#pragma unroll
  for (int e = 0; e < FM * FN * 4; e++) {
    const int i = e / 4 / FN, j = e / 4 % FN, r = e % 4;
    Sum* out = c + (row + 16 * i + r / 2 * 8) * n + col + 8 * j + 2 * member + r % 2;
    if (SPLIT)
      atomicAdd(out, sum[i][j][r]);
    else
      *out = sum[i][j][r];
  }
}
