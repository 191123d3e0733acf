// ABᵀ by clusters of two blocks side by side, which may MULTICAST half of A each. Tiles divide all.
#define B_K_MAJOR 1
#include "boxes.cuh"
#include "../../headers/wgmma.cuh"

constexpr int STAGE = (128 + BN) * 128, DEPTH = 128 / sizeof(In);

__device__ void meet() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(288)
    gemm(int m, int n, int k, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, float* c) {
  __shared__ Barrier filled[SLOTS], drained[SLOTS];
  char* const pool = aligned_shared();
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, rank = blockIdx.x % 2;
  const int top = blockIdx.y * 128, left = blockIdx.x * BN, steps = k / DEPTH;
  if (threadIdx.x < SLOTS) filled[lane].init(1), drained[lane].init(MULTICAST ? 16 : 8);
  publish_barriers();
  meet();
  if (warp == 8) {
    for (int step = 0; lane == 0 && step < steps; step++) {
      const int s = step % SLOTS, at = step * DEPTH;
      char* stage = pool + s * STAGE;
      drained[s].wait(~(step / SLOTS) & 1);
      filled[s].arrive_and_expect(STAGE);
      if (MULTICAST)
        tma_load_multicast(stage + rank * 8192, a, at, top + 64 * rank, filled[s], 3);
      else
        for (int h = 0; h < 2; h++) tma_load(stage + h * 8192, a, at, top + 64 * h, filled[s]);
      tma_load(stage + 16384, b, at, left, filled[s]);
    }
    __syncwarp();
  } else {
    float sum[BN / 2] = {};
    for (int step = 0; step < steps; step++) {
      const char* stage = pool + step % SLOTS * STAGE;
      filled[step % SLOTS].wait(step / SLOTS & 1);
      wgmma_fence();
#pragma unroll
      for (int d = 0; d < 128; d += 32)
        wgmma(sum, describe(stage + warp / 4 * 8192 + d), describe(stage + 16384 + d), 1);
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0 && lane < 1 + MULTICAST)
        drained[(step - 1) % SLOTS].arrive_in_block(rank ^ lane);
    }
    wgmma_wait<0>();
    accumulator_is_ready(sum);
    c += size_t(top + 16 * warp + lane / 4) * n + left + lane % 4 * 2;
#pragma unroll
    for (int e = 0; e < BN / 4; e++)
      *(float2*)(c + e % 2 * 8 * n + e / 2 * 8) = {sum[2 * e], sum[2 * e + 1]};
  }
  meet();  // neither block may leave while the other can still signal it
}
