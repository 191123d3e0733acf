// ABᵀ by wgmma, with A passed through ldmatrix into registers. Thread 0 drives TMA. Any M and N.
#define B_K_MAJOR 1
#include "boxes.cuh"
#include "../../headers/wgmma.cuh"

constexpr int ROWS = 64 * GROUPS, STAGE = (ROWS + BN) * 128, DEPTH = 128 / sizeof(In);

extern "C" __global__ void __launch_bounds__(128 * GROUPS)
    gemm(int m, int n, int k, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, Acc* c) {
  __shared__ Barrier landed[SLOTS];
  char* const pool = aligned_shared();
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, steps = (k + DEPTH - 1) / DEPTH;
  if (threadIdx.x < SLOTS) landed[threadIdx.x].init(1);
  fence_async_proxy();
  Acc sum[BN / 2] = {};
  for (int step = 1 - SLOTS; step < steps; step++) {
    __syncthreads();
    if (const int next = step + SLOTS - 1, s = next % SLOTS; threadIdx.x == 0 && next < steps) {
      landed[s].arrive_and_expect(STAGE);
      tma_load(pool + s * STAGE, a, next * DEPTH, blockIdx.y * ROWS, landed[s]);
      tma_load(pool + s * STAGE + ROWS * 128, b, next * DEPTH, blockIdx.x * BN, landed[s]);
    }
    if (step < 0) continue;
    landed[step % SLOTS].wait(step / SLOTS & 1);
    const char* tile = pool + step % SLOTS * STAGE;
    Fragment<true> fa[4];
#pragma unroll
    for (int d = 0; d < 4; d++)
      ldmatrix(fa[d].r, tile + swizzled(16 * warp + lane % 16, 2 * d + lane / 16));
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < 4; d++) wgmma(sum, fa[d], describe(tile + ROWS * 128 + 32 * d), 1);
    wgmma_commit();
    wgmma_wait<0>();
  }
  accumulator_is_ready(sum);
#pragma unroll
  for (int e = 0; e < BN / 2; e++) {
    const int row = blockIdx.y * ROWS + 16 * warp + lane / 4 + e / 2 % 2 * 8;
    const int col = blockIdx.x * BN + e / 4 * 8 + lane % 4 * 2 + e % 2;
    if (row < m && col < n) c[size_t(row) * n + col] = sum[e];
  }
}
