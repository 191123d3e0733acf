// Persistent bf16 ABᵀ: a producer warpgroup, two consumers, and stmatrix and TMA on the way out.
#define TYPE BF16
#define B_K_MAJOR 1
#include <cuda_bf16.h>
#include "boxes.cuh"
#include "../../headers/wgmma.cuh"

constexpr int STAGE = (128 + BN) * 128;

extern "C" __global__ void __launch_bounds__(384)
    gemm(int m, int n, int k, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, const __grid_constant__ TensorMap c) {
  __shared__ Barrier filled[SLOTS], drained[SLOTS];
  char* const pool = aligned_shared();
  const int down = (m + 127) / 128, tiles = down * ((n + BN - 1) / BN);
  const int group = threadIdx.x / 128, t = threadIdx.x % 128;
  if (threadIdx.x < SLOTS) filled[t].init(1), drained[t].init(2);
  fence_async_proxy();
  __syncthreads();
  int s = 0, phase = 0;
  auto advance = [&] {
    if (++s == SLOTS) s = 0, phase ^= 1;
  };
  if (group == 0) {
    for (int tile = blockIdx.x; t == 0 && tile < tiles; tile += gridDim.x)
      for (int at = 0; at < k; at += 64, advance()) {
        drained[s].wait(phase ^ 1);
        filled[s].arrive_and_expect(STAGE);
        tma_load(pool + s * STAGE, a, at, tile % down * 128, filled[s]);
        tma_load(pool + s * STAGE + 16384, b, at, tile / down * BN, filled[s]);
      }
    return;
  }
  char* const out = pool + SLOTS * STAGE + (group - 1) * BN * 128;
  auto sync_group = [&] { asm volatile("bar.sync %0, 128;" ::"r"(group) : "memory"); };
  float sum[BN / 2] = {};
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    for (int at = 0; at < k; at += 64, advance()) {
      filled[s].wait(phase);
      const char* stage = pool + s * STAGE;
      wgmma_fence();
#pragma unroll
      for (int d = 0; d < 128; d += 32)
        wgmma(sum, describe(stage + (group - 1) * 8192 + d), describe(stage + 16384 + d),
              at + d > 0);
      wgmma_commit();
      wgmma_wait<0>();
      sync_group();
      if (t == 0) drained[s].arrive();
    }
    accumulator_is_ready(sum);
    if (t == 0) wait_for_stores<0>();
    sync_group();
#pragma unroll
    for (int j = 0; j < BN / 16; j++) {
      unsigned packed[4];
      for (int r = 0; r < 4; r++) {
        const __nv_bfloat162 pair =
            __floats2bfloat162_rn(sum[8 * j + 2 * r], sum[8 * j + 2 * r + 1]);
        packed[r] = *(const unsigned*)&pair;
      }
      stmatrix(out + j / 4 * 8192 + swizzled(t / 32 * 16 + t % 16, j % 4 * 2 + t % 32 / 16),
               packed);
    }
    fence_async_proxy();
    sync_group();
    for (int j = 0; t == 0 && j < BN / 64; j++)
      store_box(c, tile / down * BN + 64 * j, tile % down * 128 + (group - 1) * 64, out + j * 8192);
  }
  if (t == 0) wait_for_stores<0>();
}
