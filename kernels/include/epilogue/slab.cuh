// Tensor cores leave each lane with scattered pairs of results. A warp passes them through shared
// memory, 16 rows at a time, so that neighbouring lanes store neighbouring elements of D.
#pragma once
#include "epilogue.cuh"

template <int WIDTH>
struct alignas(32) Slab {
  static constexpr int PITCH = WIDTH + 8;  // the gap puts a fragment's rows in different banks
  Acc values[16][PITCH];

  // One 8×8 piece of an accumulator: lane l holds two neighbours in row l / 4.
  __device__ void put(int top, int left, Acc first, Acc second) {
    const int lane = threadIdx.x % 32;
    store_vector<2>(&values[top + lane / 4][left + lane % 4 * 2], {first, second});
  }

  // Stores the slab with its first element at (top, left) of D.
  __device__ void store(const Params& p, const Tile& tile, int top, int left) const {
    constexpr int PER_ROW = WIDTH / RUN, COUNT = 16 * PER_ROW / 32;
    Run<RUN> runs[COUNT];
    __syncwarp();  // every lane has put its values
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const unsigned id = i * 32 + threadIdx.x % 32;
      const int row = id / PER_ROW, col = id % PER_ROW * RUN;
      runs[i] = {top + row, left + col, load_vector<RUN>(&values[row][col])};
    }
    __syncwarp();  // every lane has read before the slab is filled again
    store_runs(p, tile, runs);
  }
};
