// Tensor cores through CUDA's WMMA interface, for f16 and int8. A fragment is a 16×16 matrix that
// a warp holds between its lanes; which lane holds what is the compiler's secret.
#include <mma.h>

#include "pipeline.cuh"
#include "scheduler.cuh"

namespace wmma = nvcuda::wmma;

template <class Config>
struct Warp : WarpTile<Config> {
  using In = typename Config::In;
  using ATile = PaddedTile<Config::bm, Config::bk, Config::a_k_major, In, 16 / sizeof(In)>;
  using BTile = PaddedTile<Config::bn, Config::bk, Config::b_k_major, In, 16 / sizeof(In)>;
  using AOrder = Pick<Config::a_k_major, wmma::col_major, wmma::row_major>;
  using BOrder = Pick<Config::b_k_major, wmma::row_major, wmma::col_major>;
  static_assert(sizeof(In) <= 2 && Config::format != BOOL, "TYPE must be F16, BF16 or INT8");

  static constexpr int STEP_K = 16, ROWS = Config::wm / 16, COLS = Config::wn / 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, AOrder> a[2][ROWS];
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, BOrder> b[2][COLS];
  wmma::fragment<wmma::accumulator, 16, 16, 16, typename Config::Acc> acc[ROWS][COLS];

  __device__ Warp() {
    for (int i = 0; i < ROWS * COLS; ++i) wmma::fill_fragment(acc[i / COLS][i % COLS], 0);
  }

  __device__ void load(int set, ATile& a_tile, BTile& b_tile, int k) {
    for (int i = 0; i < ROWS; ++i)
      wmma::load_matrix_sync(a[set][i], element(a_tile, this->top() + 16 * i, k), ATile::LD);
    for (int j = 0; j < COLS; ++j)
      wmma::load_matrix_sync(b[set][j], element(b_tile, this->left() + 16 * j, k), BTile::LD);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
#pragma unroll
      for (int j = 0; j < COLS; ++j) wmma::mma_sync(acc[i][j], a[set][i], b[set][j], acc[i][j]);
    }
  }

  __device__ void to_staging(Staging<typename Config::Acc, Config::wn>& staging, int row) const {
    for (int j = 0; j < COLS; ++j)
      wmma::store_matrix_sync(&staging.values[0][16 * j], acc[row / 16][j], staging.LD,
                              wmma::mem_row_major);
  }
};

// ---- The instance. matmul passes its own macros, so only gl.load ever sees these defaults.
#ifndef TYPE
#define TYPE F16
#endif
#ifndef BM
constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, STAGES = 3, BLOCKS_PER_SM = 1;
#endif
#include "params.cuh"

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, stages = STAGES;
};
using Output = Epilogue<Config, EPILOGUE>;
using Kernel = PipelinedGemm<Config, Warp<Config>, Scheduler<Config>, Output>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES, {"stages", Kernel::NUM_STAGES});
