// Tensor cores through CUDA's WMMA interface, for f16 and int8. A fragment is a 16×16 matrix that
// a warp holds between its lanes; which lane holds what is the compiler's secret.
#include <mma.h>

#ifndef TYPE  // the stage passes its own settings; these serve when the file is loaded alone
#define TYPE F16
#endif
#ifndef BM
constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, STAGES = 3, BLOCKS_PER_SM = 1;
#endif
#include "params.cuh"
#include "shared_tile.cuh"

using ATile = PaddedTile<BM, BK, A_K_MAJOR, 16 / sizeof(In)>;
using BTile = PaddedTile<BN, BK, B_K_MAJOR, 16 / sizeof(In)>;
#include "pipeline.cuh"

namespace wmma = nvcuda::wmma;
static_assert(sizeof(In) <= 2 && TYPE != BOOL, "TYPE must be F16, BF16 or INT8");

template <bool ROW_MAJOR>
struct Order {
  using Tag = wmma::row_major;
};
template <>
struct Order<false> {
  using Tag = wmma::col_major;
};

struct Warp {
  static constexpr int STEP_K = 16, ROWS = WM / 16, COLS = WN / 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, Order<A_K_MAJOR>::Tag> a[2][ROWS];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, Order<!B_K_MAJOR>::Tag> b[2][COLS];
  wmma::fragment<wmma::accumulator, 16, 16, 16, Acc> acc[ROWS][COLS];

  __device__ Warp() {
#pragma unroll
    for (int i = 0; i < ROWS * COLS; ++i) wmma::fill_fragment(acc[i / COLS][i % COLS], 0);
  }

  __device__ void load(int set, Stage& stage, int k) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
      wmma::load_matrix_sync(a[set][i], element(stage.a, warp_top() + 16 * i, k), ATile::PITCH);
#pragma unroll
    for (int j = 0; j < COLS; ++j)
      wmma::load_matrix_sync(b[set][j], element(stage.b, warp_left() + 16 * j, k), BTile::PITCH);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
#pragma unroll
      for (int j = 0; j < COLS; ++j) wmma::mma_sync(acc[i][j], a[set][i], b[set][j], acc[i][j]);
    }
  }

  __device__ void spill(Slab<WN>& slab, int row) const {
#pragma unroll
    for (int j = 0; j < COLS; ++j)
      wmma::store_matrix_sync(&slab.values[0][16 * j], acc[row / 16][j], slab.PITCH,
                              wmma::mem_row_major);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  pipelined_gemm<Warp>(p);
}
