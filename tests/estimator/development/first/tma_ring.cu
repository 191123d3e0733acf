// wgmma behind a ring of TMA copies, with GROUPS warpgroups of 64×BN sums each. If SPECIALISED, one
// more warp asks for the tiles, and the products of one tile overlap the wait for the next.
// All is f16, and B has K contiguous. N is even. Launch with 1024 spare bytes of shared memory.

#define TYPE F16
#define B_K_MAJOR 1
#include "../../headers/hopper_ptx.cuh"
#include "../../headers/wgmma.cuh"

constexpr int BM = 64 * GROUPS, BK = 64;

struct Stage {
  SwizzledTile<BM, BK, true> a;
  SwizzledTile<BN, BK, true> b;
};
extern __shared__ char memory[];

extern "C" __global__ void __launch_bounds__(128 * GROUPS + 32 * SPECIALISED)
    gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map, half* d,
         int m, int n, int k) {
  Stage* const ring = (Stage*)(memory + -shared_address(memory) % 1024);
  __shared__ Barrier full[STAGES], empty[STAGES];
  const int top = blockIdx.y * BM, left = blockIdx.x * BN, tiles = (k + BK - 1) / BK;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  auto fetch = [&](int t) {
    full[t % STAGES].arrive_and_expect(sizeof(Stage));
    tma_load(&ring[t % STAGES].a, a_map, t * BK, top, full[t % STAGES]);
    tma_load(&ring[t % STAGES].b, b_map, t * BK, left, full[t % STAGES]);
  };

  if (threadIdx.x == 0) {
    for (int i = 0; i < STAGES; ++i) full[i].init(1), empty[i].init(128 * GROUPS);
    publish_barriers();
  }
  __syncthreads();
  if (SPECIALISED && warp == 4 * GROUPS) {
    if (lane == 0)
      for (int t = 0; t < tiles; ++t) {
        empty[t % STAGES].wait(t / STAGES % 2 ^ 1);
        fetch(t);
      }
    return;
  }
  if (!SPECIALISED && threadIdx.x == 0)
    for (int t = 0; t < min(STAGES, tiles); ++t) fetch(t);

  float acc[BN / 2] = {};
  for (int t = 0; t < tiles; ++t) {
    Stage& stage = ring[t % STAGES];
    full[t % STAGES].wait(t / STAGES % 2);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < BK; i += 16)
      wgmma(acc, descriptor(stage.a, warp / 4 * 64, i), descriptor(stage.b, 0, i), true);
    wgmma_commit();
    wgmma_wait<SPECIALISED>();
    if (SPECIALISED) {
      if (t > 0) empty[(t - 1) % STAGES].arrive();
    } else {
      __syncthreads();
      if (threadIdx.x == 0 && t + STAGES < tiles) fetch(t + STAGES);
    }
  }
  wgmma_wait<0>();
  accumulator_is_ready(acc);

#pragma unroll
  for (int pair = 0; pair < BN / 4; ++pair) {
    const int row = top + 16 * warp + pair % 2 * 8 + lane / 4;
    const int col = left + pair / 2 * 8 + lane % 4 * 2;
    if (row < m && col < n)
      *(half2*)&d[row * n + col] = __floats2half2_rn(acc[2 * pair], acc[2 * pair + 1]);
  }
}
