// int8 on the ordinary arithmetic units: the loop of registers.cu, run on 32-bit words that each
// hold four neighbours along K. Both operands are K-major, with K padded to a multiple of four.

#ifdef TYPE
enum class Types { INT8 } constexpr ASKED_FOR = Types::TYPE;  // no other type compiles
#undef TYPE
#endif
#define TYPE INT32
#ifndef B_K_MAJOR
#define B_K_MAJOR 1
#endif
#define OWN_KERNEL
#include "registers.cu"

static_assert(A_K_MAJOR && B_K_MAJOR, "a word must hold four neighbours along K");

struct DotProductOfFour : MultiplyAdd {
  __device__ static int step(int sum, int a, int b) { return __dp4a(a, b, sum); }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(Params p) {
  // From here on K is counted in words.
  p.k = ceil_div(p.k, 4);
  p.k_per_slice /= 4;
  p.a.pitch /= 4;
  p.b.pitch /= 4;
  register_tile_gemm<DotProductOfFour>(p);
}
