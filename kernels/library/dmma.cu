// f64 on tensor cores with mma.sync, where each lane loads its own elements of the fragments.
// MMA_M picks the instruction: 8 for m8n8k4, or 16 for Hopper's m16n8k4.

#ifndef TYPE  // the stage passes its own settings; these serve when the file is loaded alone
#define TYPE F64
#endif
#ifndef BM
constexpr int BM = 64, BN = 64, BK = 16, WM = 32, WN = 32, STAGES = 3, BLOCKS_PER_SM = 1, MMA_M = 8;
#endif
#include "params.cuh"
#include "shared_tile.cuh"

// Half a warp reads four elements from each of four lines at once, hence a gap of four.
using ATile = PaddedTile<BM, BK, A_K_MAJOR, 4>;
using BTile = PaddedTile<BN, BK, B_K_MAJOR, 4>;
#include "pipeline.cuh"

static_assert(TYPE == F64, "TYPE must be F64");
static_assert(MMA_M == 8 || MMA_M == 16, "MMA_M must be 8 or 16");

struct Warp {
  static constexpr int STEP_K = 4, ROWS = WM / 8, COLS = WN / 8;
  double a[2][ROWS], b[2][COLS];
  double acc[ROWS][COLS][2] = {};

  // Lane l holds the element at depth l % 4 of row l / 4 of A, and of column l / 4 of B.
  __device__ void load(int set, Stage& stage, int k) {
    const int mn = threadIdx.x % 32 / 4, depth = k + threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) a[set][i] = *element(stage.a, warp_top() + 8 * i + mn, depth);
#pragma unroll
    for (int j = 0; j < COLS; ++j) b[set][j] = *element(stage.b, warp_left() + 8 * j + mn, depth);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int i = 0; i < ROWS; i += MMA_M / 8) {
#pragma unroll
      for (int j = 0; j < COLS; ++j) {
        if constexpr (MMA_M == 8) {
          mma_m8n8k4_f64(acc[i][j], a[set][i], b[set][j]);
        } else {
          mma_m16n8k4_f64(acc[i][j], acc[i + 1][j], a[set][i], a[set][i + 1], b[set][j]);
        }
      }
    }
  }

  __device__ void spill(Slab<WN>& slab, int row) const {
#pragma unroll
    for (int j = 0; j < COLS; ++j) {
      slab.put(0, 8 * j, acc[row / 8][j][0], acc[row / 8][j][1]);
      slab.put(8, 8 * j, acc[row / 8 + 1][j][0], acc[row / 8 + 1][j][1]);
    }
  }
};

#include "last_wave.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  if constexpr (CUT_LAST_WAVE) return gemm_with_cut_last_wave<Warp>(p);
  pipelined_gemm<Warp>(p);
}
