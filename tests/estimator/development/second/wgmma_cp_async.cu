// ABᵀ by wgmma with no TMA: cp.async fills the swizzled tiles. Tiles divide all sides.
#define B_K_MAJOR 1
#include "boxes.cuh"
#include "../../headers/wgmma.cuh"

constexpr int ROWS = 64 * GROUPS, STAGE = (ROWS + BN) * 128;

extern "C" __global__ void __launch_bounds__(128 * GROUPS)
    gemm(int m, int n, int k, const In* a, const In* b, Acc* c) {
  char* const pool = aligned_shared();
  const size_t pitch = k * sizeof(In);
  const int line = threadIdx.x / 8, q = threadIdx.x % 8, steps = pitch / 128;
  const char* pa = (const char*)a + (blockIdx.y * ROWS + line) * pitch + 16 * q;
  const char* pb = (const char*)b + (blockIdx.x * BN + line) * pitch + 16 * q;
  auto request = [&](int step) {
    char* to = pool + step % SLOTS * STAGE + swizzled(line, q);
    if (step < steps) {
      for (int r = 0; r < ROWS; r += 16 * GROUPS) copy_async(to + r * 128, pa + r * pitch);
      for (int r = 0; r < BN; r += 16 * GROUPS) copy_async(to + (ROWS + r) * 128, pb + r * pitch);
    }
    pa += 128, pb += 128;
    commit_copies();
  };
  for (int s = 0; s < SLOTS - 1; s++) request(s);
  Acc sum[BN / 2] = {};
  for (int step = 0; step < steps; step++) {
    request(step + SLOTS - 1);
    wait_for_copies<SLOTS - 1>();
    fence_async_proxy();
    __syncthreads();
    const char* tile = pool + step % SLOTS * STAGE;
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < 128; d += 32)
      wgmma(sum, describe(tile + threadIdx.x / 128 * 8192 + d), describe(tile + ROWS * 128 + d), 1);
    wgmma_commit();
    wgmma_wait<0>();
    __syncthreads();
  }
  accumulator_is_ready(sum);
  c += size_t(blockIdx.y * ROWS + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * n +
       blockIdx.x * BN + threadIdx.x % 4 * 2;
#pragma unroll
  for (int e = 0; e < BN / 2; e++) c[e / 2 % 2 * 8 * n + e / 4 * 8 + e % 2] = sum[e];
}
