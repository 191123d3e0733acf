// An EXTENT×DEPTH tile of an operand in shared memory, laid out as TMA and wgmma expect.
#pragma once
#include "types.cuh"

template <int EXTENT, int DEPTH, bool IS_K_MAJOR>
struct TileShape {
  static constexpr bool K_MAJOR = IS_K_MAJOR;
  static constexpr int LINES = K_MAJOR ? EXTENT : DEPTH, WIDTH = K_MAJOR ? DEPTH : EXTENT;
};

// The tile is cut into panels SPAN bytes wide, and each line of a panel has its 16-byte
// chunks in another order. Eight lines then keep the same chunk in eight different sets of banks.
template <int EXTENT, int DEPTH, bool K_MAJOR, int SPAN = 128>
struct SwizzledTile : TileShape<EXTENT, DEPTH, K_MAJOR> {
  static constexpr int PANEL_WIDTH = SPAN / sizeof(In), PANEL_BYTES = SwizzledTile::LINES * SPAN;
  static constexpr int PANELS = ceil_div(SwizzledTile::WIDTH, PANEL_WIDTH);
  char bytes[PANELS * PANEL_BYTES];

  // The pattern repeats every eight lines. Passing a constant as `down` shows the compiler that.
  __device__ In* in_line(unsigned line, unsigned along, int down = 0) {
    const int panel = along / PANEL_WIDTH, byte = along % PANEL_WIDTH * sizeof(In);
    const int first = line + down % 8, twist = (first & 7) * SPAN / 128 * 16;
    char* const place = bytes + (panel * PANEL_BYTES + first * SPAN + (byte ^ twist));
    return reinterpret_cast<In*>(place + down / 8 * 8 * SPAN);
  }
};

// The element at depth k in row `mn` of A's tile, or in column `mn` of B's. Constant parts of
// either may be passed apart, and then cost no register.
template <class SharedTile>
__device__ In* element(SharedTile& tile, int mn, int k, int more_mn = 0, int more_k = 0) {
  return SharedTile::K_MAJOR ? tile.in_line(mn, k + more_k, more_mn)
                             : tile.in_line(k, mn + more_mn, more_k);
}
