// The loop of registers.cu with its multiply and its add swapped for two other operators.

#include "operators.cuh"
#define OWN_KERNEL
#include "registers.cu"

#ifdef HAS_OPERATORS
#include "semiring_operators.cuh"  // these three functions, written from a gl.Semiring
#else
__device__ Acc semiring_zero() { return HIGHEST; }
__device__ Acc semiring_multiply(Acc a, Acc b) { return plus(a, b); }
__device__ Acc semiring_add(Acc acc, Acc x) { return minimum(acc, x); }
#endif

struct Semiring : MultiplyAdd {
  static constexpr int UNROLL = TYPE == F32 ? 4 : 2;  // the other types' steps are long
  __device__ static Acc zero() { return semiring_zero(); }
  __device__ static Acc step(Acc acc, Acc a, Acc b) {
    return semiring_add(acc, semiring_multiply(a, b));
  }
};

#if TROPICAL && TYPE == F32  // TROPICAL is +1 for min-plus and -1 for max-plus
#include "float_bits.cuh"
#elif TROPICAL
// The checks for an integer infinity cost several instructions a step, and Hopper can add and
// compare in one. So a block first bets that its values are small, with a stand-in for infinity
// that cannot overflow. If it meets a large value, it does its tile again with the checks.
struct SmallIntegers {
  static constexpr int SIGN = TROPICAL, LIMIT = 1 << 28, FAR = SIGN * (4 * LIMIT - 1);
  static constexpr int UNROLL = BK;
  unsigned seen = 0;  // a small value plus LIMIT has no bit from 2·LIMIT up

  __device__ bool met_large_value() const { return seen >= 2 * LIMIT; }
  __device__ static int zero() { return FAR; }
  __device__ int prepare(int x) {
    if (x == semiring_zero()) return FAR;
    seen |= unsigned(x) + LIMIT;
    return x;
  }
  __device__ static int step(int acc, int a, int b) {
    return SIGN > 0 ? __viaddmin_s32(a, b, acc) : __viaddmax_s32(a, b, acc);
  }
  // Two small values sum to at most 2·LIMIT, and anything with FAR to more.
  __device__ static void restore(int& acc) {
    if (SIGN * acc > 2 * LIMIT) acc = semiring_zero();
  }
};

__device__ inline void tropical_loop(const Params& p, const Tile& tile, ThreadTile& thread) {
  SmallIntegers quick;
  thread.fill(quick.zero());
  main_loop(p, tile, thread, quick);
  if (__syncthreads_or(quick.met_large_value())) {
    Semiring exact;
    thread.fill(exact.zero());
    main_loop(p, tile, thread, exact);
  } else {
#pragma unroll
    for (int i = 0; i < TM * TN; ++i) SmallIntegers::restore(thread.acc[i / TN][i % TN]);
  }
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(const Params p) {
#if TROPICAL
  const Tile tile = find_tile<BM, BN>(p, blockIdx.x, blockIdx.y);
  ThreadTile thread;
  tropical_loop(p, tile, thread);
  store_tile(p, tile, thread);
#else
  register_tile_gemm<Semiring>(p);
#endif
}
