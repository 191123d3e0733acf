// ABᵀ by mma.sync, in WARPS warps of 32×64 sums that one more warp feeds by TMA. Tiles divide all.
#include "boxes.cuh"
#include "mma_types.cuh"

constexpr int BM = 16 * WARPS, BN = 128, STAGE = (BM + BN) * 128;

extern "C" __global__ void __launch_bounds__(32 * WARPS + 32)
    gemm(int m, int n, int k, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, Sum* c) {
  __shared__ Barrier filled[STAGES], drained[STAGES];
  char* const pool = aligned_shared();
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, steps = k * BYTES / 128;
  if (threadIdx.x < STAGES) filled[threadIdx.x].init(1), drained[threadIdx.x].init(32 * WARPS);
  fence_async_proxy();
  __syncthreads();
  if (warp == WARPS) {
    for (int step = 0; lane == 0 && step < steps; step++) {
      const int s = step % STAGES;
      if (step >= STAGES) drained[s].wait((step / STAGES - 1) & 1);
      filled[s].arrive_and_expect(STAGE);
      tma_load(pool + s * STAGE, a, step * 128 / BYTES, blockIdx.y * BM, filled[s]);
      tma_load(pool + s * STAGE + BM * 128, b, step * 128 / BYTES, blockIdx.x * BN, filled[s]);
    }
    return;
  }
  const int y = warp / 2 * 32, x = warp % 2 * 64;
  Sum sum[2][8][4] = {};
  for (int step = 0; step < steps; step++) {
    const char* tile = pool + step % STAGES * STAGE;
    filled[step % STAGES].wait(step / STAGES & 1);
#pragma unroll
    for (int q = 0; q < 8; q += 2) {
      unsigned fa[2][4], fb[4];
      for (int i = 0; i < 2; i++)
        ldmatrix(fa[i], tile + swizzled(y + 16 * i + lane % 16, q + lane / 16));
#pragma unroll
      for (int j = 0; j < 4; j++) {
        ldmatrix(fb, tile + swizzled(BM + x + 16 * j + lane / 16 * 8 + lane % 8, q + lane / 8 % 2));
        for (int e = 0; e < 4; e++) MMA(sum[e / 2][2 * j + e % 2], fa[e / 2], fb + e % 2 * 2);
      }
    }
    drained[step % STAGES].arrive();
  }
  c += size_t(blockIdx.y * BM + y + lane / 4) * n + blockIdx.x * BN + x + lane % 4 * 2;
#pragma unroll
  for (int e = 0; e < 32; e++) {
    const Sum* s = sum[e % 4 / 2][e / 4] + e % 2 * 2;
    *(SumPair*)(c + e % 4 * 8 * n + e / 4 * 8) = {s[0], s[1]};
  }
}
