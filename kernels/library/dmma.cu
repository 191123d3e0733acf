// f64 on tensor cores with mma.sync, where each lane loads its own elements of the fragments.
// mma_m picks the instruction: 8 for m8n8k4, or 16 for Hopper's m16n8k4.
#include "pipeline.cuh"
#include "scheduler.cuh"

template <class Config>
struct Warp : WarpTile<Config> {
  // Half a warp reads four elements from each of four rows at once, hence a padding of four.
  using ATile = PaddedTile<Config::bm, Config::bk, Config::a_k_major, double, 4>;
  using BTile = PaddedTile<Config::bn, Config::bk, Config::b_k_major, double, 4>;
  static_assert(Config::format == F64, "TYPE must be F64");
  static_assert(Config::mma_m == 8 || Config::mma_m == 16, "MMA_M must be 8 or 16");

  static constexpr int STEP_K = 4, ROWS = Config::wm / 8, COLS = Config::wn / 8;
  double a[2][ROWS], b[2][COLS];
  double acc[ROWS][COLS][2] = {};

  // Lane l holds the element at depth l % 4 of row l / 4 of A, and of column l / 4 of B.
  __device__ void load(int set, ATile& a_tile, BTile& b_tile, int k) {
    const int mn = threadIdx.x % 32 / 4, depth = k + threadIdx.x % 4;
    for (int i = 0; i < ROWS; ++i) a[set][i] = *element(a_tile, this->top() + 8 * i + mn, depth);
    for (int j = 0; j < COLS; ++j) b[set][j] = *element(b_tile, this->left() + 8 * j + mn, depth);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int i = 0; i < ROWS; i += Config::mma_m / 8) {
#pragma unroll
      for (int j = 0; j < COLS; ++j) {
        if constexpr (Config::mma_m == 8) {
          mma_m8n8k4_f64(acc[i][j], a[set][i], b[set][j]);
        } else {
          mma_m16n8k4_f64(acc[i][j], acc[i + 1][j], a[set][i], a[set][i + 1], b[set][j]);
        }
      }
    }
  }

  __device__ void to_staging(Staging<double, Config::wn>& staging, int row) const {
    for (int j = 0; j < COLS; ++j) {
      staging.put(0, 8 * j, acc[row / 8][j][0], acc[row / 8][j][1]);
      staging.put(8, 8 * j, acc[row / 8 + 1][j][0], acc[row / 8 + 1][j][1]);
    }
  }
};

// ---- The instance. matmul passes its own macros, so only gl.load ever sees these defaults.
#ifndef TYPE
#define TYPE F64
#endif
#ifndef BM
constexpr int BM = 64, BN = 64, BK = 16, WM = 32, WN = 32, STAGES = 3;
constexpr int BLOCKS_PER_SM = 1, MMA_M = 8, STREAM_K = 0;
#endif
#include "params.cuh"

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, stages = STAGES, mma_m = MMA_M;
  static constexpr bool stream_k = STREAM_K;
};
using Output = Epilogue<Config, EPILOGUE>;
using Kernel = PipelinedGemm<Config, Warp<Config>, Scheduler<Config>, Output>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES, {"stages", Kernel::NUM_STAGES});
