// Sums along K of 16 rows of A or 16 columns of B, from the fragments that pass through registers.
#pragma once
#include "epilogue.cuh"
#include "fragment.cuh"

struct KSums {
  float sum[2] = {};  // this lane's share of rows (or columns) lane / 4 and lane / 4 + 8

  template <bool IS_A>
  __device__ void add(const Fragment<IS_A>& fragment) {
    constexpr int PER_REGISTER = 4 / sizeof(In);
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      const auto elements = bit_cast<Vector<In, PER_REGISTER>>(fragment.r[quarter]);
#pragma unroll
      for (int i = 0; i < PER_REGISTER; ++i)
        sum[fragment.mn_of(quarter) / 8] += float(elements.at[i]);
    }
  }

  // Four neighbouring lanes hold shares of the same row. They meet once, after the main loop.
  __device__ void store(const Params& p, const Tile& tile, int first) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float total = sum[i];
      total += __shfl_xor_sync(0xffffffff, total, 1);
      total += __shfl_xor_sync(0xffffffff, total, 2);
      if (lane % 4 == 0) store_sum(p, tile, first + 8 * i + lane / 4, total);
    }
  }
};
