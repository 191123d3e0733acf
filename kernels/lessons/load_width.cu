// int8 on tensor cores, reading B with loads of B_LOAD bytes: 1, 2, 4, 8 or 16.
// B is row-major, or column-major with B_K_MAJOR. Its leading dimension, ldb, must be a multiple
// of B_LOAD. A and D are row-major, and K is a multiple of 16.
// Launch with 256 threads a block and one block for each 128×128 tile of D.
#include <mma.h>

#include "types.cuh"
using namespace nvcuda::wmma;

#ifndef B_LOAD
#define B_LOAD 16
#endif
#ifndef B_K_MAJOR
#define B_K_MAJOR 0
#endif

constexpr int BM = 128, BN = 128, BK = 64, WM = 64, WN = 32, THREADS = 256;

// ROWS rows of COLS bytes, cut into panels as wide as a fragment. Two rows of padding make
// neighbouring panels start in different banks.
template <int ROWS, int COLS>
struct alignas(32) Panels {
  signed char bytes[COLS / 16][ROWS + 2][16];

  __device__ signed char* at(int row, int col) { return &bytes[col / 16][row][col % 16]; }
};

// What one load of BYTES bytes brings. The compiler takes its alignment on trust.
template <int BYTES>
struct Bits {
  Vector<int, BYTES / 4> words;
};
template <>
struct Bits<2> {
  short two_bytes;
};
template <>
struct Bits<1> {
  char byte;
};

// Moves a thread's share of a tile from global to shared memory, in loads of LOAD bytes.
template <int ROWS, int COLS, int LOAD>
struct Loader {
  static constexpr int PER_ROW = COLS / LOAD, APART = THREADS / PER_ROW;
  const int row = threadIdx.x / PER_ROW, col = threadIdx.x % PER_ROW * LOAD;
  Bits<LOAD> held[ROWS / APART];

  __device__ void load(const signed char* corner, size_t ld, int rows_left, int cols_left) {
    const signed char* from = corner + row * ld + col;
#pragma unroll
    for (int i = 0; i < ROWS / APART; ++i, from += APART * ld) {
      held[i] = {};
      if (row + i * APART < rows_left && col < cols_left)
        held[i] = *reinterpret_cast<const Bits<LOAD>*>(from);
    }
  }

  __device__ void store(Panels<ROWS, COLS>& tile) const {
#pragma unroll
    for (int i = 0; i < ROWS / APART; ++i)
      *reinterpret_cast<Bits<LOAD>*>(tile.at(row + i * APART, col)) = held[i];
  }
};

#if B_K_MAJOR
constexpr int B_ROWS = BN, B_COLS = BK;
using BOrder = col_major;
#else
constexpr int B_ROWS = BK, B_COLS = BN;
using BOrder = row_major;
#endif

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    gemm(const signed char* a, const signed char* b, int* d, int m, int n, int k, size_t ldb) {
  __shared__ Panels<BM, BK> a_tile;
  __shared__ Panels<B_ROWS, B_COLS> b_tile;
  __shared__ __align__(32) int results[THREADS / 32][16][16];

  const int top = blockIdx.y * BM, left = blockIdx.x * BN, warp = threadIdx.x / 32;
  const int warp_top = warp / (BN / WN) * WM, warp_left = warp % (BN / WN) * WN;
  Loader<BM, BK, 16> a_loader;
  Loader<B_ROWS, B_COLS, B_LOAD> b_loader;
  auto fetch = [&](int k0) {
    a_loader.load(a + size_t(top) * k + k0, k, m - top, k - k0);
    if (B_K_MAJOR) b_loader.load(b + left * ldb + k0, ldb, n - left, k - k0);
    if (!B_K_MAJOR) b_loader.load(b + k0 * ldb + left, ldb, k - k0, n - left);
  };

  fragment<accumulator, 16, 16, 16, int> acc[WM / 16][WN / 16];
  for (auto& row : acc)
    for (auto& each : row) fill_fragment(each, 0);

  fetch(0);
  for (int k0 = 0; k0 < k; k0 += BK) {
    a_loader.store(a_tile);
    b_loader.store(b_tile);
    __syncthreads();  // the tiles are whole before anyone reads them
    fetch(k0 + BK);   // the next ones travel while these are multiplied

#pragma unroll
    for (int step = 0; step < BK; step += 16) {
      fragment<matrix_a, 16, 16, 16, signed char, row_major> x[WM / 16];
      fragment<matrix_b, 16, 16, 16, signed char, BOrder> y;
#pragma unroll
      for (int i = 0; i < WM / 16; ++i)
        load_matrix_sync(x[i], a_tile.at(warp_top + 16 * i, step), 16);
#pragma unroll
      for (int j = 0; j < WN / 16; ++j) {
        const int col = warp_left + 16 * j;
        load_matrix_sync(y, B_K_MAJOR ? b_tile.at(col, step) : b_tile.at(step, col), 16);
#pragma unroll
        for (int i = 0; i < WM / 16; ++i) mma_sync(acc[i][j], x[i], y, acc[i][j]);
      }
    }
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  // D's rows may be misaligned too, so results pass through shared memory and leave one by one.
#pragma unroll
  for (int piece = 0; piece < WM * WN / 256; ++piece) {
    const int i = piece / (WN / 16), j = piece % (WN / 16);
    store_matrix_sync(&results[warp][0][0], acc[i][j], 16, mem_row_major);
    __syncwarp();  // the piece is whole
    for (int id = threadIdx.x % 32; id < 256; id += 32) {
      const int row = top + warp_top + 16 * i + id / 16, col = left + warp_left + 16 * j + id % 16;
      if (row < m && col < n) d[size_t(row) * n + col] = results[warp][id / 16][id % 16];
    }
    __syncwarp();  // every lane has read before the next piece arrives
  }
}
