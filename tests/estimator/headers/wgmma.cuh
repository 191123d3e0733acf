// wgmma (sm_90a): four warps add a 64×BN product, 32 bytes deep, to their accumulators, and do
// not wait for it. B stays in shared memory. Define BN as a macro before including this file.
#pragma once
#include "ptx.cuh"
#include "swizzled_tile.cuh"
#include "wgmma_operands.cuh"

#ifndef A_K_MAJOR
#define A_K_MAJOR 1
#endif
#ifndef B_K_MAJOR
#define B_K_MAJOR 0
#endif

template <bool IS_A>
struct Fragment {
  unsigned r[4];
};

static_assert(BN % 16 == 0 && BN <= 256, "BN must be a multiple of 16, and at most 256");

// Tells wgmma where the rows (or columns) from `mn` on, at depth k, lie in a swizzled tile.
template <class SharedTile>
__device__ unsigned long long descriptor(SharedTile& tile, int mn, int k) {
  constexpr unsigned TO_NEXT_PANEL = SharedTile::K_MAJOR ? 16 : SharedTile::PANEL_BYTES;
  constexpr unsigned long long TO_NEXT_8_LINES = 8 * 128, SWIZZLE_128_BYTES = 1;
  // The constant comes last, so that each further k costs one addition.
  const unsigned start = shared_address(element(tile, mn, 0)) & 0x3ffff;
  const unsigned deeper = (element(tile, 0, k) - element(tile, 0, 0)) * sizeof(In);
  const unsigned low = start / 16 + (deeper / 16 | TO_NEXT_PANEL / 16 << 16);
  return low | TO_NEXT_8_LINES / 16 << 32 | SWIZZLE_128_BYTES << 62;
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

// The instruction's text. Only the 16-bit types can be transposed on their way from shared memory.
#if TYPE == INT8
#define ACC_KIND "+r"
#define DEPTH_AND_TYPES "k32.s32.s8.s8"
#define SIGNS ""
#else
#define ACC_KIND "+f"
#define SIGNS ", 1, 1"
#if TYPE == F16
#define DEPTH_AND_TYPES "k16.f32.f16.f16"
#elif TYPE == BF16
#define DEPTH_AND_TYPES "k16.f32.bf16.bf16"
#else
#define DEPTH_AND_TYPES "k8.f32.tf32.tf32"
#endif
#endif

#if TYPE == F16 || TYPE == BF16
#define TRANSPOSE_0 ", 1"
#define TRANSPOSE_1 ", 0"
#else
#define TRANSPOSE_0 ""
#define TRANSPOSE_1 ""
#endif

// Two levels each, so that BN and the layouts turn into their values first.
#define PASTE_VALUES(x, y) x##y
#define PASTE(x, y) PASTE_VALUES(x, y)
#define QUOTE_VALUE(x) #x
#define QUOTE(x) QUOTE_VALUE(x)

#define WGMMA(A_OPERAND, TRANSPOSE_A)                                                          \
  asm volatile(                                                                                \
      "{ .reg .pred keep;\nsetp.ne.b32 keep, %6, 0;\n"                                         \
      "wgmma.mma_async.sync.aligned.m64n" QUOTE(BN) DEPTH_AND_TYPES                            \
      " {" PASTE(NAMES_, BN) "}, " A_OPERAND                                                   \
                             ", %5, keep" SIGNS TRANSPOSE_A PASTE(TRANSPOSE_, B_K_MAJOR) "; }" \
      : "+r"(r.r[0]), "+r"(r.r[1]), "+r"(r.r[2]), "+r"(r.r[3]), "+l"(a), "+l"(b), "+r"(keep),  \
        PASTE(VALUES_, BN)::"memory")

// acc = a·b + (keep ? acc : 0). Warp w of the four holds rows 16w to 16w + 15, as BN / 8
// accumulators of mma.sync side by side.
__device__ inline void wgmma(Acc (&acc)[BN / 2], unsigned long long a, unsigned long long b,
                             int keep) {
  Fragment<true> r{};
  WGMMA("%4", PASTE(TRANSPOSE_, A_K_MAJOR));
}

// The same, with each warp's 16 rows of A in registers.
__device__ inline void wgmma(Acc (&acc)[BN / 2], Fragment<true>& r, unsigned long long b,
                             int keep) {
  unsigned long long a = 0;
  WGMMA("{%0, %1, %2, %3}", "");
}

// Keeps the work that makes a fragment above the next wgmma_fence, where it delays no product.
__device__ inline void fragment_is_ready(Fragment<true>& fragment) {
#pragma unroll
  for (unsigned& r : fragment.r) asm volatile("" : "+r"(r)::"memory");
}

// The compiler does not know that wgmma_wait fills the accumulator. This keeps its uses below it.
__device__ inline void accumulator_is_ready(Acc (&acc)[BN / 2]) {
#pragma unroll
  for (Acc& value : acc) asm volatile("" : ACC_KIND(value)::"memory");
}
