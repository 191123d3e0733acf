// tcgen05 (sm_100a): one thread adds a product to sums that lie in tensor memory, and does not wait
// for it. These wrappers have run on the simulator only. BLOCKS is 2 where a pair acts together.
#pragma once
#include "hopper_ptx.cuh"

// ---- Tensor memory: 128 lanes of 512 columns of 32 bits. An address is lane << 16 | column.

// One whole warp allocates, once. The address arrives in shared memory.
template <int BLOCKS = 1>
__device__ void allocate_columns(unsigned& address, int columns) {
  asm volatile(
      "tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;\n"
      "tcgen05.relinquish_alloc_permit.cta_group::%2.sync.aligned;" ::"r"(shared_address(&address)),
      "r"(columns), "n"(BLOCKS)
      : "memory");
}

template <int BLOCKS = 1>
__device__ void free_columns(unsigned address, int columns) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(address),
               "r"(columns), "n"(BLOCKS)
               : "memory");
}

// Each thread of the warp gets eight columns of one lane, counted from the address.
__device__ inline void load_columns(float (&r)[8], unsigned address) {
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
               : "=f"(r[0]), "=f"(r[1]), "=f"(r[2]), "=f"(r[3]), "=f"(r[4]), "=f"(r[5]), "=f"(r[6]),
                 "=f"(r[7])
               : "r"(address)
               : "memory");
}

__device__ inline void wait_for_columns() {
  asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
}

// These two keep tcgen05 instructions on their own side of a barrier.
__device__ inline void fence_before_barrier() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

__device__ inline void fence_after_barrier() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

// ---- Descriptors

enum Swizzle : unsigned long long { UNSWIZZLED = 0, SWIZZLE_128 = 2, SWIZZLE_64 = 4 };

// Where an operand with K contiguous starts. Its groups of eight rows are `stride` bytes apart.
// Without a swizzle, its 16-byte chunks along K are `leading` bytes apart.
__device__ inline unsigned long long shared_descriptor(const void* start,
                                                       Swizzle swizzle = SWIZZLE_128,
                                                       unsigned long long stride = 8 * 128,
                                                       unsigned leading = 16) {
  constexpr unsigned long long VERSION = 1;
  const unsigned address = shared_address(start) & 0x3ffff;
  return address / 16 | leading / 16 << 16 | stride / 16 << 32 | VERSION << 46 | swizzle << 61;
}

// The instruction descriptor for f16 operands with K contiguous, and f32 sums.
__device__ constexpr unsigned f16_product(int m, int n) {
  constexpr unsigned D_IS_F32 = 1;
  return D_IS_F32 << 4 | n / 8 << 17 | m / 16 << 24;
}

// The same for e2m1 operands with e4m3 scales.
__device__ constexpr unsigned nvfp4_product(int m, int n) {
  constexpr unsigned E2M1 = 1;
  return E2M1 << 7 | E2M1 << 10 | n / 8 << 17 | m / 16 << 24;
}

// ---- One thread issues these. They run behind it, and a commit tells when they are done.

template <int BLOCKS = 1>
__device__ void mma_f16(unsigned sums, unsigned long long a, unsigned long long b, unsigned product,
                        bool accumulate) {
  asm volatile(
      "{ .reg .pred keep;\nsetp.ne.b32 keep, %4, 0;\n"
      "tcgen05.mma.cta_group::%5.kind::f16 [%0], %1, %2, %3, keep; }" ::"r"(sums),
      "l"(a), "l"(b), "r"(product), "r"(int(accumulate)), "n"(BLOCKS)
      : "memory");
}

// 64 deep, with a scale for each 16. The scales are in tensor memory.
__device__ inline void mma_nvfp4(unsigned sums, unsigned long long a, unsigned long long b,
                                 unsigned product, unsigned a_scales, unsigned b_scales,
                                 bool accumulate) {
  asm volatile(
      "{ .reg .pred keep;\nsetp.ne.b32 keep, %6, 0;\n"
      "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.scale_vec::4X "
      "[%0], %1, %2, %3, [%4], [%5], keep; }" ::"r"(sums),
      "l"(a), "l"(b), "r"(product), "r"(a_scales), "r"(b_scales), "r"(int(accumulate))
      : "memory");
}

// Copies 32 rows of 16 bytes into four columns, once for each 32 lanes.
__device__ inline void copy_scales(unsigned address, const void* from) {
  asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(address),
               "l"(shared_descriptor(from, UNSWIZZLED, 8 * 16))
               : "memory");
}

// The barrier gets one arrival when all that this thread has issued so far is done.
__device__ inline void commit(Barrier& done) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
                   shared_address(&done))
               : "memory");
}

// ---- A cluster of two blocks. Block 0 is the leader.

__device__ inline void commit_to_both(Barrier& done) {
  asm volatile(
      "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 "
      "[%0], %1;" ::"r"(shared_address(&done)),
      "h"((unsigned short)0b11)
      : "memory");
}

// The box lands in this block, and its bytes count on the leader's barrier.
__device__ inline void tma_load_for_pair(void* to, const TensorMap& map, int x, int y,
                                         Barrier& full) {
  asm volatile(
      "{ .reg .b32 leaders;\nmapa.shared::cluster.u32 leaders, %4, 0;\n"
      "cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [leaders]; }" ::"r"(shared_address(to)),
      "l"(&map), "r"(x), "r"(y), "r"(shared_address(&full))
      : "memory");
}

// ---- The epilogue of the lesson's kernels

// Four warps store 128 lanes of sums as the tile of a row-major D that starts at (top, left).
template <int COLUMNS>
__device__ void store_sums(unsigned sums, float* d, int top, int left, int m, int n) {
  const int first_lane = threadIdx.x / 32 % 4 * 32, row = top + first_lane + threadIdx.x % 32;
  for (int column = 0; column < COLUMNS; column += 8) {
    float values[8];
    load_columns(values, sums + (first_lane << 16) + column);
    wait_for_columns();
    for (int i = 0; i < 8; ++i)
      if (row < m && left + column + i < n) d[size_t(row) * n + left + column + i] = values[i];
  }
}
