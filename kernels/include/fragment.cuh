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

  template <class SharedTile>
  __device__ void load(SharedTile& tile, int mn, int k) {
    const int lane = threadIdx.x % 32, quarter = lane / 8, line = lane % 8;
    if constexpr (SharedTile::K_MAJOR) {
      ldmatrix(r, element(tile, mn + mn_of(quarter) + line, k + k_of(quarter)));
    } else if constexpr (sizeof(In) == 2) {
      ldmatrix_transposed(r, element(tile, mn + mn_of(quarter), k + k_of(quarter) + line));
    } else {
      static_assert(SharedTile::K_MAJOR || sizeof(In) == 4, "int8 operands must be K-major");
#pragma unroll
      for (int i = 0; i < 4; ++i)  // ldmatrix transposes only 16-bit elements
        r[i] = *reinterpret_cast<unsigned*>(
            element(tile, mn + mn_of(i) + lane / 4, k + k_of(i) + lane % 4));
    }
  }

  __device__ Fragment rounded_to_tf32() const {
    Fragment rounded;
#pragma unroll
    for (int i = 0; i < 4; ++i) rounded.r[i] = round_to_tf32(__uint_as_float(r[i]));
    return rounded;
  }
};
