// pipeline.cuh's loop for a grid whose last wave would leave SMs idle. That wave's tiles are cut in
// two at depth p.k_per_slice. Their short ends get extra blocks, which the idle SMs take.
#pragma once
#include "pipeline.cuh"

#ifndef CUT_LAST_WAVE
#define CUT_LAST_WAVE 0
#endif

// Two warps share each part of a cut tile. The first to finish leaves its sums in memory, and the
// second adds them to its own and returns true. Either order gives the same bits.
template <int ROWS, int COLS>
__device__ bool join(const Params& p, int place, Acc (&acc)[ROWS][COLS][2]) {
  int* const arrivals = p.turns + (place * THREADS + threadIdx.x) / 32 * 2;
  int* const stored = arrivals + 1;
  const bool leads = threadIdx.x % 32 == 0;
  const bool is_second = __shfl_sync(0xffffffff, leads ? atomicAdd(arrivals, 1) : 0, 0);
  while (is_second && !load_acquire(stored)) {  // the first is running, so this wait is short
  }

  Acc* const mine = p.partial + size_t(place) * BM * BN + 2 * threadIdx.x;
#pragma unroll
  for (int i = 0; i < ROWS * COLS; ++i) {
    Acc(&pair)[2] = acc[i / COLS][i % COLS];
    if (is_second) {
      const Vector<Acc, 2> other = load_vector<2>(mine + i * 2 * THREADS);
      pair[0] += other.at[0], pair[1] += other.at[1];
    } else {
      store_vector<2>(mine + i * 2 * THREADS, {pair[0], pair[1]});
    }
  }
  __syncwarp();  // every lane has stored before one of them says so
  if (leads && !is_second) store_release(stored, 1);
  return is_second;
}

template <class Warp>
__device__ void gemm_with_cut_last_wave(const Params& p) {
  const int tiles = ceil_div(p.m, BM) * ceil_div(p.n, BN), cut_tiles = gridDim.x - tiles;
  const bool is_end = blockIdx.x >= tiles;
  Tile tile = find_tile<BM, BN>(p, is_end ? blockIdx.x - cut_tiles : blockIdx.x, is_end);
  const int place = tile.index - (tiles - cut_tiles);  // in the last wave, if not negative
  if (place < 0) tile.k_end = p.k;

  Warp warp;
  main_loop(p, tile, warp);
  if (place < 0 || join(p, place, warp.acc)) store_warp_tile(p, tile, warp);
}
