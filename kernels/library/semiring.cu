// The loop of register_tiles.cuh, with its multiply and its add swapped for two other operators.
#include "operators.cuh"
#include "scheduler.cuh"
#include "tropical.cuh"

#ifdef HAS_OPERATORS
#include "semiring_operators.cuh"  // these three functions, written from a gl.Semiring
#else
__device__ Acc semiring_zero() { return HIGHEST; }
__device__ Acc semiring_multiply(Acc a, Acc b) { return plus(a, b); }
__device__ Acc semiring_add(Acc acc, Acc x) { return minimum(acc, x); }
#endif
#ifndef BM  // matmul passes its own macros, so only gl.load ever sees these defaults
constexpr int BM = 128, BN = 128, BK = 8, WM = 32, WN = 64, TM = 8, TN = 8, BLOCKS_PER_SM = 1;
constexpr int TROPICAL = 0;  // +1 for min-plus's shortcut, and -1 for max-plus's
#endif

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, tm = TM, tn = TN;
  static constexpr int padding = 16 / sizeof(Acc);
};

struct Semiring : MultiplyAdd<Config> {
  static constexpr int UNROLL = TYPE == F32 ? 4 : 2;  // the other types' steps are long
  __device__ static Acc zero() { return semiring_zero(); }
  __device__ static Acc step(Acc acc, Acc a, Acc b) {
    return semiring_add(acc, semiring_multiply(a, b));
  }
};

using Output = Epilogue<Config>;
using Kernel = Pick<TROPICAL != 0, RegisterTileGemm<Config, Semiring, Scheduler<Config>, Output>,
                    TropicalGemm<Config, Semiring, TROPICAL, Scheduler<Config>, Output>>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES);
