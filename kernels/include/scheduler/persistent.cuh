// pipeline.cuh's loop for blocks that stay on their SMs and take tile after tile. The ring never
// runs empty: while one tile's last stages are multiplied, it fills with the next tile's first.
// K is not split, and is at least as deep as the ring. The slabs lie after the ring.
#pragma once
#include "pipeline.cuh"

#ifndef PERSISTENT
#define PERSISTENT 0
#endif

template <class Warp>
__device__ void persistent_gemm(const Params& p) {
  Slab<WN>* const slabs = reinterpret_cast<Slab<WN>*>(shared().stages + STAGES);
  const unsigned tiles = ceil_div(p.m, BM) * ceil_div(p.n, BN);
  Ring ring = start_ring(p, find_tile<BM, BN>(p, blockIdx.x, 0));

  for (unsigned index = blockIdx.x; index < tiles; index += gridDim.x) {
    Warp warp;
    warp.load(0, shared().stages[ring.reading], 0);
    // In the second part the copies have moved on. One loop with a test for that would be slower.
    int turns = ceil_div(p.k, BK) - (STAGES - 1);
#pragma unroll 1
    for (int part = 0; part < 2; ++part, turns = STAGES - 1) {
      if (part == 1 && index + gridDim.x < tiles) {
        const Tile next = find_tile<BM, BN>(p, index + gridDim.x, 0);
        ring.a = {p.a, next.row, p.m, next};
        ring.b = {p.b, next.col, p.n, next};
      }
#pragma unroll 1
      for (; turns > 0; --turns) multiply_stage(ring, warp);
    }
    store_warp_tile(p, find_tile<BM, BN>(p, index, 0), warp, slabs);
  }
  wait_for_copies<0>();
}
