// SGEMM whose tiles come and go by TMA, which also minds the edges. A thread has ROWS×4 sums.
#include "boxes.cuh"

constexpr int BM = 16 * ROWS, BN = 64, BK = 32, FLOATS = (BM + BN) * BK;

extern "C" __global__ void __launch_bounds__(256)
    gemm(int m, int n, int k, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, const __grid_constant__ TensorMap c) {
  __shared__ Barrier landed[BUFFERS];
  float* const pool = (float*)aligned_shared();
  const int x = threadIdx.x % 16 * 4, y = threadIdx.x / 16 * ROWS, steps = (k + BK - 1) / BK;
  auto request = [&](int step) {
    const int slot = step % BUFFERS;
    landed[slot].arrive_and_expect(4 * FLOATS);
    tma_load(pool + slot * FLOATS, a, step * BK, blockIdx.y * BM, landed[slot]);
    tma_load(pool + slot * FLOATS + BM * BK, b, blockIdx.x * BN, step * BK, landed[slot]);
  };
  if (threadIdx.x == 0) {
    for (Barrier& each : landed) each.init(1);
    fence_async_proxy();
    for (int s = 0; s < BUFFERS - 1 && s < steps; s++) request(s);
  }
  __syncthreads();
  float4 sum[ROWS] = {};
  for (int step = 0; step < steps; step++) {
    if (threadIdx.x == 0 && step + BUFFERS - 1 < steps) request(step + BUFFERS - 1);
    landed[step % BUFFERS].wait(step / BUFFERS & 1);
    const float *as = pool + step % BUFFERS * FLOATS, *bs = as + BM * BK;
#pragma unroll 8
    for (int d = 0; d < BK; d++) {
      const float4 v = *(const float4*)&bs[d * BN + x];
#pragma unroll
      for (int r = 0; r < ROWS; r++) {
        const float u = as[(y + r) * BK + d];
        sum[r].x += u * v.x, sum[r].y += u * v.y, sum[r].z += u * v.z, sum[r].w += u * v.w;
      }
    }
    __syncthreads();
  }
  for (int r = 0; r < ROWS; r++) *(float4*)&pool[(y + r) * BN + x] = sum[r];
  fence_async_proxy();
  __syncthreads();
  if (threadIdx.x == 0) {
    store_box(c, blockIdx.x * BN, blockIdx.y * BM, pool);
    wait_for_stores<0>();
  }
}
