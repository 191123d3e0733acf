// wgmma (sm_90a): four warps add a 64×N product, 32 bytes deep, to their accumulators, and do not
// wait for it. B stays in shared memory.
#pragma once
#include "shared_tile.cuh"
#include "wgmma_operands.cuh"

// What wgmma is told of an operand: these bits when it runs, and the rest in its own spelling.
template <class T, bool K_MAJOR>
struct Descriptor {
  unsigned long long bits;
};

// Tells wgmma where the rows (or columns) from `mn` on, at depth k, lie in a swizzled tile.
template <class SharedTile, class T = typename SharedTile::Value>
__device__ Descriptor<T, SharedTile::K_MAJOR> descriptor(SharedTile& tile, int mn, int k) {
  constexpr unsigned TO_NEXT_PANEL = SharedTile::K_MAJOR ? 16 : SharedTile::PANEL_BYTES;
  constexpr unsigned long long TO_NEXT_8_ROWS = 8 * 128, SWIZZLE_128_BYTES = 1;
  static_assert(SharedTile::PANEL_WIDTH * sizeof(T) == 128,
                "only the 128-byte swizzle is described");
  // The constant comes last, so that each further k costs one addition.
  const unsigned start = shared_address(element(tile, mn, 0)) & 0x3ffff;
  const unsigned deeper = (element(tile, 0, k) - element(tile, 0, 0)) * sizeof(T);
  const unsigned low = start / 16 + (deeper / 16 | TO_NEXT_PANEL / 16 << 16);
  return {low | TO_NEXT_8_ROWS / 16 << 32 | SWIZZLE_128_BYTES << 62};
}

// Comes before the first wgmma that uses registers which other instructions have touched.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a group: the products started since the last call.
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING groups are still running.
template <int PENDING>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The instruction, if the accumulator is N columns wide. Floats end in a sign for each operand, and
// 16-bit floats also say which operands to transpose on their way from shared memory.
#define WGMMA(N, FLAG_A, FLAG_B, VALUES, DEPTH_AND_TYPES, A_OPERAND, ENDING)              \
  if constexpr (2 * COUNT == N)                                                           \
    asm volatile(                                                                         \
        "{ .reg .pred keep;\nsetp.ne.b32 keep, %6, 0;\n"                                  \
        "wgmma.mma_async.sync.aligned.m64n" #N DEPTH_AND_TYPES                            \
        " {" COLUMNS_##N(NAMES) "}, " A_OPERAND ", %5, keep" ENDING(FLAG_A, FLAG_B) "; }" \
        : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]), "+l"(a.bits), "+l"(b.bits),     \
          "+r"(keep)COLUMNS_##N(VALUES)                                                   \
        : "n"(int(!A_BY_K)), "n"(int(!B_BY_K))                                            \
        : "memory");
#define SIGNS(a, b) ", 1, 1"
#define SIGNS_AND_TRANSPOSES(a, b) ", 1, 1, %" #a ", %" #b
#define NO_ENDING(a, b) ""

// acc = a·b + (keep ? acc : 0). Warp w of the four holds rows 16w to 16w + 15, as N / 8
// accumulators of mma.sync side by side.
template <class Acc, int COUNT, class T, class U, bool A_BY_K, bool B_BY_K>
__device__ void wgmma(Acc (&acc)[COUNT], Descriptor<T, A_BY_K> a, Descriptor<U, B_BY_K> b,
                      int keep) {
  static_assert(COUNT % (sizeof(T) == 2 ? 4 : 8) == 0 && COUNT >= 8 && COUNT <= 128,
                "BN must be a multiple of 16 (of 8 for 16-bit types), from 16 to 256");
  static_assert((A_BY_K && B_BY_K) || sizeof(T) == 2, "wgmma transposes only 16-bit elements");
  static_assert(IS_SAME<T, U> || (IS_FP8<T> && IS_FP8<U>), "only the two fp8 formats can be mixed");
  unsigned r[4] = {};
  if constexpr (IS_SAME<T, half>) {
    EACH_WIDTH(WGMMA, FLOATS, "k16.f32.f16.f16", "%4", SIGNS_AND_TRANSPOSES)
  } else if constexpr (IS_SAME<T, nv_bfloat16>) {
    EACH_WIDTH(WGMMA, FLOATS, "k16.f32.bf16.bf16", "%4", SIGNS_AND_TRANSPOSES)
  } else if constexpr (IS_SAME<T, float>) {
    EACH_WIDTH(WGMMA, FLOATS, "k8.f32.tf32.tf32", "%4", SIGNS)
  } else if constexpr (IS_SAME<T, e4m3> && IS_SAME<U, e4m3>) {
    EACH_WIDTH(WGMMA, FLOATS, "k32.f32.e4m3.e4m3", "%4", SIGNS)
  } else if constexpr (IS_SAME<T, e4m3>) {
    EACH_WIDTH(WGMMA, FLOATS, "k32.f32.e4m3.e5m2", "%4", SIGNS)
  } else if constexpr (IS_SAME<U, e4m3>) {
    EACH_WIDTH(WGMMA, FLOATS, "k32.f32.e5m2.e4m3", "%4", SIGNS)
  } else if constexpr (IS_SAME<T, e5m2>) {
    EACH_WIDTH(WGMMA, FLOATS, "k32.f32.e5m2.e5m2", "%4", SIGNS)
  } else {
    static_assert(IS_SAME<T, signed char>, "TYPE must be F16, BF16, TF32, TF32X3, INT8 or fp8");
    EACH_WIDTH(WGMMA, INTS, "k32.s32.s8.s8", "%4", NO_ENDING)
  }
}

// The same for tf32, with each warp's 16 rows of A in registers.
template <int COUNT, bool A_BY_K = true, bool B_BY_K = true>
__device__ void wgmma(float (&acc)[COUNT], unsigned (&r)[4], Descriptor<float, true> b, int keep) {
  static_assert(COUNT % 8 == 0 && COUNT <= 128, "BN must be a multiple of 16, and at most 256");
  Descriptor<float, true> a = {};
  EACH_WIDTH(WGMMA, FLOATS, "k8.f32.tf32.tf32", "{%0, %1, %2, %3}", SIGNS)
}

// Keeps the work that makes a fragment above the next wgmma_fence, where it delays no product.
__device__ inline void fragment_is_ready(unsigned (&fragment)[4]) {
  for (unsigned& r : fragment) asm volatile("" : "+r"(r)::"memory");
}

// The compiler does not know that wgmma_wait fills the accumulator. This keeps its uses below it.
template <class Acc, int COUNT>
__device__ void accumulator_is_ready(Acc (&acc)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {  // a range-based loop can leave the array in local memory
    if constexpr (IS_SAME<Acc, float>) asm volatile("" : "+f"(acc[i])::"memory");
    if constexpr (IS_SAME<Acc, int>) asm volatile("" : "+r"(acc[i])::"memory");
  }
}
