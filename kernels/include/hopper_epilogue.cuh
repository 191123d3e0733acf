// How a consumer warp of hopper.cu stores its 16×BN part of a tile. Each warp has its own staging
// area, so that warps never wait for each other.
#pragma once
#include "hopper_ptx.cuh"
#include "slab.cuh"

#if PARALLEL_SPLIT
using Stored = Acc;
#else
using Stored = Out;
#endif

constexpr int BOX_COLS = 128 / sizeof(Stored);  // a box is 16 rows of 128 bytes, swizzled

union alignas(1024) Staging {
  char boxes[STORE_BOXES][16 * 128];
  Slab<32> slab;
  Slab<16> narrow_slab;
};

// Pair `index` of a lane's accumulator: two neighbours in a row, as they are to be stored.
__device__ inline Vector<Stored, 2> finished_pair(const Params& p, const Acc (&acc)[BN / 2],
                                                  int index, int top, int left) {
  const int lane = threadIdx.x % 32;
  const Run<2> run = {top + index % 2 * 8 + lane / 4,
                      left + index / 2 * 8 + lane % 4 * 2,
                      {acc[2 * index], acc[2 * index + 1]}};
#if PARALLEL_SPLIT
  return run.values;
#else
  return apply_epilogue(p, run);
#endif
}

// The quick way: leave boxes for the copy engine, and start on the next tile while it stores them.
__device__ inline void store_with_tma(const Params& p, const Tile& tile, const TensorMap& map,
                                      Staging& staging, const Acc (&acc)[BN / 2], int top) {
  constexpr int BOXES = BN / BOX_COLS, PAIRS = BOX_COLS / 4;
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < BOXES; ++i) {
    Vector<Stored, 2> pairs[PAIRS];
#pragma unroll
    for (int j = 0; j < PAIRS; ++j) pairs[j] = finished_pair(p, acc, i * PAIRS + j, top, tile.col);

    if (lane == 0) i == 0 ? wait_for_stores<0>() : wait_for_stores<STORE_BOXES - 1>();
    __syncwarp();  // the copy engine has read what the box held before
    char* const box = staging.boxes[i % STORE_BOXES];
    auto place = [&](int row, int col) {
      return box + row * 128 + (col * sizeof(Stored) ^ row % 8 * 16);
    };
    if constexpr (sizeof(Stored) == 2) {
#pragma unroll
      for (int j = 0; j < PAIRS; j += 4)
        stmatrix(place(lane % 16, j * 4 + lane / 16 * 8),
                 reinterpret_cast<const unsigned (&)[4]>(pairs[j]));
    } else {
#pragma unroll
      for (int j = 0; j < PAIRS; ++j)
        store_vector(
            reinterpret_cast<Stored*>(place(j % 2 * 8 + lane / 4, j / 2 * 8 + lane % 4 * 2)),
            pairs[j]);
    }
    fence_async_proxy();
    __syncwarp();  // the box is whole
    if (lane == 0) tma_store(map, tile.col + i * BOX_COLS, top, tile.slice, box);
  }
}

template <int WIDTH>
__device__ void store_slab(const Params& p, const Tile& tile, Slab<WIDTH>& slab,
                           const Acc (&acc)[BN / 2], int top, int left) {
#pragma unroll
  for (int j = 0; j < WIDTH / 4; ++j)
    slab.put(j % 2 * 8, j / 2 * 8, acc[left / 2 + 2 * j], acc[left / 2 + 2 * j + 1]);
  slab.store(p, tile, top, tile.col + left);
}

// The way that always works: TMA cannot store rows that are no whole number of 16-byte chunks.
__device__ inline void store_with_threads(const Params& p, const Tile& tile, Staging& staging,
                                          const Acc (&acc)[BN / 2], int top) {
#pragma unroll
  for (int left = 0; left + 32 <= BN; left += 32) store_slab(p, tile, staging.slab, acc, top, left);
  if constexpr (BN % 32 != 0) store_slab(p, tile, staging.narrow_slab, acc, top, BN - 16);
}
