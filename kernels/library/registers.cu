// The loop of register_tiles.cuh, with an ordinary multiply and add.
#include "params.cuh"
#include "register_tiles.cuh"
#include "scheduler.cuh"

#ifndef BM  // matmul passes its own macros, so only gl.load ever sees these defaults
constexpr int BM = 128, BN = 128, BK = 8, WM = 32, WN = 64, TM = 8, TN = 8, BLOCKS_PER_SM = 1;
#endif

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, tm = TM, tn = TN;
  static constexpr int padding = 16 / sizeof(Acc);  // elements after each row of a shared tile
};
using Output = Epilogue<Config, EPILOGUE>;
using Kernel = RegisterTileGemm<Config, MultiplyAdd<Config>, Scheduler<Config>, Output>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES);
