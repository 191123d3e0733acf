// WMMA with both kinds of reuse: a block's tiles in shared memory, a warp's fragments in registers.
// A and D are row-major, and B has K contiguous. M, N and K must be multiples of BM, BN and BK.
// Launch with 256 threads a block and one block for each BM×BN tile of D.
#include <mma.h>

#ifndef GAP  // the padding: unused elements after each row of a tile
#define GAP 8
#endif

namespace wmma = nvcuda::wmma;

constexpr int BM = 128, BN = 128, BK = 64, WM = 64, WN = 32;
constexpr int WARPS = (BM / WM) * (BN / WN), THREADS = 32 * WARPS;
constexpr int LD = BK + GAP;  // the leading dimension of a tile in shared memory

// The block copies BK elements of each row. An int4 is 16 bytes, so it carries eight at a time.
template <int TILE_ROWS>
__device__ void copy(half (&tile)[TILE_ROWS][LD], const half* from, size_t k) {
#pragma unroll
  for (int first = 0; first < TILE_ROWS * BK; first += 8 * THREADS) {
    const int row = (first + 8 * threadIdx.x) / BK, col = 8 * threadIdx.x % BK;
    *(int4*)&tile[row][col] = *(const int4*)&from[row * k + col];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(const half* a, const half* b, half* d, int m, int n, int k) {
  __shared__ __align__(32) half a_tile[BM][LD], b_tile[BN][LD];
  const size_t row = blockIdx.y * BM, col = blockIdx.x * BN;
  const int warp = threadIdx.x / 32, top = warp / (BN / WN) * WM, left = warp % (BN / WN) * WN;

  constexpr int ROWS = WM / 16, COLS = WN / 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_part[ROWS];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_part[COLS];
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> acc[ROWS][COLS];
  for (int i = 0; i < ROWS; ++i)
    for (int j = 0; j < COLS; ++j) wmma::fill_fragment(acc[i][j], 0);

  for (int k0 = 0; k0 < k; k0 += BK) {
    copy(a_tile, a + row * k + k0, k);
    copy(b_tile, b + col * k + k0, k);
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < BK; step += 16) {
      for (int i = 0; i < ROWS; ++i)
        wmma::load_matrix_sync(a_part[i], &a_tile[top + 16 * i][step], LD);
      for (int j = 0; j < COLS; ++j)
        wmma::load_matrix_sync(b_part[j], &b_tile[left + 16 * j][step], LD);
      for (int i = 0; i < ROWS; ++i)
        for (int j = 0; j < COLS; ++j) wmma::mma_sync(acc[i][j], a_part[i], b_part[j], acc[i][j]);
    }
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  __shared__ __align__(32) float sums[WARPS][16 * 16];
#pragma unroll
  for (int part = 0; part < ROWS * COLS; ++part) {
    const int i = part / COLS, j = part % COLS;
    half* const corner = d + (row + top + 16 * i) * n + col + left + 16 * j;
    wmma::store_matrix_sync(sums[warp], acc[i][j], 16, wmma::mem_row_major);
    __syncwarp();  // every lane's sums have arrived
    for (int e = threadIdx.x % 32; e < 16 * 16; e += 32)
      corner[e / 16 * n + e % 16] = sums[warp][e];
    __syncwarp();  // every lane has read them before the next fragment's arrive
  }
}
