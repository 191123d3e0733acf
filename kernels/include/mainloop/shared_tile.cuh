// Two ways to lay an EXTENT×DEPTH tile of an operand in shared memory without bank conflicts, and
// the fragments that are read from it. Either way keeps the order that the operand has in global
// memory: ROWS rows of WIDTH neighbours. So if the operand is K-major, a row runs along K.
#pragma once
#include "ptx.cuh"
#include "types.cuh"

template <int EXTENT, int DEPTH, bool IS_K_MAJOR, class T>
struct TileShape {
  using Value = T;
  static constexpr bool K_MAJOR = IS_K_MAJOR;
  static constexpr int ROWS = K_MAJOR ? EXTENT : DEPTH, WIDTH = K_MAJOR ? DEPTH : EXTENT;
};

// Padding after each row makes the next one start in other banks.
template <int EXTENT, int DEPTH, bool K_MAJOR, class T, int PADDING>
struct PaddedTile : TileShape<EXTENT, DEPTH, K_MAJOR, T> {
  static_assert(PADDING * sizeof(T) % 16 == 0, "padding must be a multiple of a copy's 16 bytes");
  static constexpr int LD = PaddedTile::WIDTH + PADDING;
  T elements[PaddedTile::ROWS * LD];

  // The address of element `along` of row `row + down`.
  __device__ T* in_line(int row, int along, int down = 0) {
    return elements + (row + down) * LD + along;
  }
};

// No padding. The tile is cut into panels SPAN bytes wide, and each row of a panel has its 16-byte
// chunks in another order. Eight rows then keep the same chunk in eight different sets of banks.
template <int EXTENT, int DEPTH, bool K_MAJOR, class T = half, int SPAN = 128>
struct SwizzledTile : TileShape<EXTENT, DEPTH, K_MAJOR, T> {
  static constexpr int PANEL_WIDTH = SPAN / sizeof(T), PANEL_BYTES = SwizzledTile::ROWS * SPAN;
  static constexpr int PANELS = ceil_div(SwizzledTile::WIDTH, PANEL_WIDTH);
  static_assert(128 % SPAN == 0 && SPAN >= 16, "a panel is 16, 32, 64 or 128 bytes wide");
  char bytes[PANELS * PANEL_BYTES];

  // The pattern repeats every eight rows. Passing a constant as `down` shows the compiler that.
  __device__ T* in_line(unsigned row, unsigned along, int down = 0) {
    const int panel = along / PANEL_WIDTH, byte = along % PANEL_WIDTH * sizeof(T);
    const int first = row + down % 8, twist = (first & 7) * SPAN / 128 * 16;
    char* const place = bytes + (panel * PANEL_BYTES + first * SPAN + (byte ^ twist));
    return reinterpret_cast<T*>(place + down / 8 * 8 * SPAN);
  }
};

// The element at depth k in row `mn` of A's tile, or in column `mn` of B's. Constant parts of
// either may be passed apart, and then cost no register.
template <class SharedTile>
__device__ auto* element(SharedTile& tile, int mn, int k, int more_mn = 0, int more_k = 0) {
  return SharedTile::K_MAJOR ? tile.in_line(mn, k + more_k, more_mn)
                             : tile.in_line(k, mn + more_mn, more_k);
}

// A fragment: 16 rows of A, or 16 columns of B, 32 bytes deep, in four registers of each lane.
// Each register is a quarter of it, in which lane l holds word l % 4 of row (or column) l / 4.
// An instruction takes all four quarters of A, but only 8 columns of B. So that the registers of
// one instruction are neighbours, A's quarters go down first, and B's go along K first.
template <class T, bool IS_A>
struct Fragment {
  static constexpr int DEPTH = 32 / sizeof(T);
  unsigned r[4];

  __device__ static int mn_of(int quarter) { return 8 * (IS_A ? quarter % 2 : quarter / 2); }
  __device__ static int k_of(int quarter) { return DEPTH / 2 * (IS_A ? quarter / 2 : quarter % 2); }

  // Loads the fragment at depth k that comes `index` fragments after row (or column) `mn`.
  template <class SharedTile>
  __device__ void load(SharedTile& tile, int mn, int k, int index = 0) {
    const int lane = threadIdx.x % 32, quarter = lane / 8, row = lane % 8;
    auto at = [&](int quarter, int down, int deep) {
      return element(tile, mn + mn_of(quarter) + down, k_of(quarter) + deep, 16 * index, k);
    };
    if constexpr (SharedTile::K_MAJOR) {
      ldmatrix(r, at(quarter, row, 0));
    } else if constexpr (sizeof(T) == 2) {
      ldmatrix_transposed(r, at(quarter, 0, row));
    } else {  // ldmatrix transposes only 16-bit elements
      static_assert(SharedTile::K_MAJOR || sizeof(T) == 4, "int8 operands must be K-major");
      for (int i = 0; i < 4; ++i) r[i] = *reinterpret_cast<unsigned*>(at(i, lane / 4, lane % 4));
    }
  }

  __device__ Fragment rounded_to_tf32() const {
    Fragment rounded;
    for (int i = 0; i < 4; ++i) rounded.r[i] = round_to_tf32(__uint_as_float(r[i]));
    return rounded;
  }
};
