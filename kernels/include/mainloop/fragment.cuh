// A fragment: 16 rows of A, or 16 columns of B, 32 bytes deep, in four registers of each lane.
// Each register is a quarter of it, in which lane l holds word l % 4 of row (or column) l / 4.
#pragma once
#include "ptx.cuh"
#include "shared_tile.cuh"

constexpr int FRAGMENT_K = 32 / sizeof(In);

// An instruction takes all four quarters of A, but only 8 columns of B. So that the registers of
// one instruction are neighbours, A's quarters go down first, and B's go along K first.
template <bool IS_A>
struct Fragment {
  unsigned r[4];

  __device__ static int mn_of(int quarter) { return 8 * (IS_A ? quarter % 2 : quarter / 2); }
  __device__ static int k_of(int quarter) {
    return FRAGMENT_K / 2 * (IS_A ? quarter / 2 : quarter % 2);
  }

  // Loads the fragment at depth k that comes `index` fragments after row (or column) `mn`.
  template <class SharedTile>
  __device__ void load(SharedTile& tile, int mn, int k, int index = 0) {
    const int lane = threadIdx.x % 32, quarter = lane / 8, line = lane % 8;
    auto at = [&](int quarter, int down, int deep) {
      return element(tile, mn + mn_of(quarter) + down, k_of(quarter) + deep, 16 * index, k);
    };
    if constexpr (SharedTile::K_MAJOR) {
      ldmatrix(r, at(quarter, line, 0));
    } else if constexpr (sizeof(In) == 2) {
      ldmatrix_transposed(r, at(quarter, 0, line));
    } else {  // ldmatrix transposes only 16-bit elements
      static_assert(SharedTile::K_MAJOR || sizeof(In) == 4, "int8 operands must be K-major");
#pragma unroll
      for (int i = 0; i < 4; ++i) r[i] = *reinterpret_cast<unsigned*>(at(i, lane / 4, lane % 4));
    }
  }

  __device__ Fragment rounded_to_tf32() const {
    Fragment rounded;
#pragma unroll
    for (int i = 0; i < 4; ++i) rounded.r[i] = round_to_tf32(__uint_as_float(r[i]));
    return rounded;
  }
};
