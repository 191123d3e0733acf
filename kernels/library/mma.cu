// Tensor cores with mma.sync, fed by ldmatrix from swizzled tiles: f16, bf16, tf32, int8, fp8.
// Every type's instruction is 16×8 and 32 bytes deep, so one Warp serves them all. The loop that
// drives it is in pipeline.cuh.
#include "mma_fp8.cuh"
#include "pipeline.cuh"
#include "scheduler.cuh"

// acc += a·b for 16 rows of A and the left (side 0) or right (side 1) 8 columns of B.
template <int FORMAT, class Acc, class In>
__device__ void mma(Acc (&acc)[4], const Fragment<In, true>& a, const Fragment<In, false>& b,
                    int side) {
  static_assert(F16 <= FORMAT && FORMAT <= INT8, "TYPE must be F16, BF16, TF32, TF32X3 or INT8");
  if constexpr (FORMAT == F16) mma_m16n8k16_f16(acc, a.r, b.r + 2 * side);
  if constexpr (FORMAT == BF16) mma_m16n8k16_bf16(acc, a.r, b.r + 2 * side);
  if constexpr (FORMAT == INT8) mma_m16n8k32_int8(acc, a.r, b.r + 2 * side);
  if constexpr (FORMAT == TF32)
    mma_m16n8k8_tf32(acc, a.rounded_to_tf32().r, b.rounded_to_tf32().r + 2 * side);
  if constexpr (FORMAT == TF32X3) mma_3xtf32(acc, a, b, side);
}

template <class Config>
struct Warp : WarpTile<Config> {
  using In = typename Config::In;
  // Panels are the widest power of two that divides a row, up to the 128 bytes of all the banks.
  template <int EXTENT, bool K_MAJOR, int BYTES = (K_MAJOR ? Config::bk : EXTENT) * sizeof(In)>
  using Layout = SwizzledTile<EXTENT, Config::bk, K_MAJOR, In, smaller(BYTES & -BYTES, 128)>;
  using ATile = Layout<Config::bm, Config::a_k_major>;
  using BTile = Layout<Config::bn, Config::b_k_major>;

  static constexpr int STEP_K = 32 / sizeof(In), ROWS = Config::wm / 16, COLS = Config::wn / 8;
  Fragment<In, true> a[2][ROWS];
  Fragment<In, false> b[2][COLS / 2];
  typename Config::Acc acc[ROWS][COLS][4] = {};

  __device__ void load(int set, ATile& a_tile, BTile& b_tile, int k) {
    for (int i = 0; i < ROWS; ++i) a[set][i].load(a_tile, this->top(), k, i);
    for (int j = 0; j < COLS / 2; ++j) b[set][j].load(b_tile, this->left(), k, j);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int j = 0; j < COLS; ++j) {
#pragma unroll
      for (int m = 0; m < ROWS; ++m) {
        const int i = j % 2 ? ROWS - 1 - m : m;  // to and fro: each reuses one of the last's inputs
        mma<Config::format>(acc[i][j], a[set][i], b[set][j / 2], j % 2);
      }
    }
  }

  __device__ void to_staging(Staging<typename Config::Acc, Config::wn>& staging, int row) const {
    for (int j = 0; j < COLS; ++j) {
      staging.put(0, 8 * j, acc[row / 16][j][0], acc[row / 16][j][1]);
      staging.put(8, 8 * j, acc[row / 16][j][2], acc[row / 16][j][3]);
    }
  }
};

// ---- The instance. matmul passes its own macros, so only gl.load ever sees these defaults.
#ifndef TYPE
#define TYPE F16
#endif
#ifndef BM
constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, STAGES = 3;
constexpr int BLOCKS_PER_SM = 1, PERSISTENT = 0;
#endif
#include "params.cuh"
// To fuse an epilogue of your own, define it here. epilogue.cuh says how.

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, stages = STAGES;
  static constexpr bool persistent = PERSISTENT;
};
using Output = Epilogue<Config, EPILOGUE>;
using AnyWarp = Pick<IS_FP8<In>, Warp<Config>, Fp8Warp<Config, Warp<Config>>>;  // false, true
using Kernel = PipelinedGemm<Config, AnyWarp, Scheduler<Config>, Output>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES, {"stages", Kernel::NUM_STAGES});
