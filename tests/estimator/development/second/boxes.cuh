// What the kernels with 128-byte swizzled rows, TMA stores or wgmma have in common.
#include "../../headers/hopper_ptx.cuh"

extern __shared__ char unaligned[];

// Launch with 1024 spare bytes.
__device__ inline char* aligned_shared() { return unaligned + (-shared_address(unaligned) & 1023); }

__device__ inline int swizzled(int row, int chunk) { return row * 128 + (chunk ^ (row & 7)) * 16; }

__device__ inline unsigned long long describe(const char* rows) {
  return (shared_address(rows) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__device__ inline void store_box(const TensorMap& map, int x, int y, const void* from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(x), "r"(y), "r"(shared_address(from))
      : "memory");
}
