// Microbenchmarks of the tensor cores. Their operands are random, since the power that they draw
// sets the clock. INSTRUCTION and CHAINS are given as macros, and BN for wgmma.

enum Instruction { MMA_F16, MMA_TF32, MMA_INT8, MMA_F64_M8, MMA_F64_M16 };
constexpr int UNROLL = 32;

#ifndef BN
#define MMA(SHAPE_AND_TYPES, KIND, d)                                             \
  asm volatile("mma.sync.aligned." SHAPE_AND_TYPES                                \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : KIND(d[0]), KIND(d[1]), KIND(d[2]), KIND(d[3])                   \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <Instruction WHICH>
__device__ void mma(float (&sums)[4], int (&whole)[4], const unsigned* a, const unsigned* b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (WHICH == MMA_F16) MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", sums);
  if constexpr (WHICH == MMA_TF32) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", sums);
  if constexpr (WHICH == MMA_INT8) MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r", whole);
#else
  for (int half = 0; half < 2; ++half)  // Turing's instruction is half as deep
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
#endif
}

template <Instruction WHICH>
__device__ void mma_f64(double (&d)[4], double a, double a_below, double b) {
  if constexpr (WHICH == MMA_F64_M8)
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[0]), "+d"(d[1])
                 : "d"(a), "d"(b));
  if constexpr (WHICH == MMA_F64_M16)
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
        : "d"(a), "d"(a_below), "d"(b));
}

extern "C" __global__ void repeat(long long* cycles, unsigned* random, int trips) {
  unsigned a[2][4], b[2][2];
  for (int i = 0; i < 8; ++i) a[i / 4][i % 4] = random[threadIdx.x + 1024 * i];
  for (int i = 0; i < 4; ++i) b[i / 2][i % 2] = random[threadIdx.x + 1024 * (8 + i)];
  const double wide[2] = {__uint_as_float(a[0][0]) / 3., __uint_as_float(b[0][0]) / 3.};
  float acc[CHAINS][4] = {};
  int whole[CHAINS][4] = {};
  double precise[CHAINS][4] = {};

  const long long start = clock64();
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) {
      const int c = i % CHAINS, x = i % 2, y = i / 2 % 2;
      mma<INSTRUCTION>(acc[c], whole[c], a[x], b[y]);
      mma_f64<INSTRUCTION>(precise[c], wide[x], wide[1 - x], wide[y]);
    }
  }
  double total = 0;
#pragma unroll
  for (int i = 0; i < 4 * CHAINS; ++i)
    total += acc[i / 4][i % 4] + whole[i / 4][i % 4] + precise[i / 4][i % 4];
  if (total == 0.12345) *random = 0;
  if (threadIdx.x == 0) *cycles = clock64() - start;
}
#else
// Assembly must name every accumulator. These are PTX's own registers, so a macro can do that.
#define SIX(tens) "d" #tens "0, d" #tens "1, d" #tens "2, d" #tens "3, d" #tens "4, d" #tens "5"
#define EIGHT(tens) SIX(tens) ", d" #tens "6, d" #tens "7"
#define THIRTY_TWO(a, b, c, d) EIGHT(a) ", " EIGHT(b) ", " EIGHT(c) ", " EIGHT(d)
#if BN == 16
#define WGMMA "m64n16k16.f32.f16.f16 {" EIGHT(1) "}"
#else
#define WGMMA                                                                                    \
  "m64n256k16.f32.f16.f16 {" THIRTY_TWO(1, 2, 3, 4) ", " THIRTY_TWO(5, 6, 7, 8) ", " THIRTY_TWO( \
      9, 10, 11, 12) ", " THIRTY_TWO(13, 14, 15, 16) "}"
#endif

// Describes rows of 128 swizzled bytes, from a depth of `k` elements on.
__device__ unsigned long long descriptor(const unsigned* tile, int k) {
  const unsigned start = (unsigned(__cvta_generic_to_shared(tile)) & 0x3ffff) + 2 * k;
  return start / 16 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__device__ void wgmma(const unsigned* tiles, int k, int keeps_sums) {
  asm volatile("{ .reg .pred keep;\nsetp.ne.b32 keep, %2, 0;\nwgmma.mma_async.sync.aligned." WGMMA
               ", %0, %1, keep, 1, 1, 0, 0; }" ::"l"(descriptor(tiles, k)),
               "l"(descriptor(tiles + 64 * 32, k)), "r"(keeps_sums)
               : "memory");
}

// With one chain, every product is waited for. Otherwise a group is always in flight.
extern "C" __global__ void __launch_bounds__(256)
    repeat(long long* cycles, unsigned* random, int trips) {
  __shared__ __align__(1024) unsigned tiles[(64 + BN) * 32];
  for (int i = threadIdx.x; i < (64 + BN) * 32; i += blockDim.x) tiles[i] = random[i];
  asm volatile("fence.proxy.async.shared::cta;\n.reg .f32 d<170>;" ::: "memory");
  __syncthreads();

  const long long start = clock64();
#pragma unroll 1
  for (int group = 0; group < trips * UNROLL / CHAINS; ++group) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 16 * CHAINS; k += 16) wgmma(tiles, k, group + k > 0);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(int(CHAINS > 1)) : "memory");
  }
  float sum;
  asm volatile("wgmma.wait_group.sync.aligned 0;\nmov.f32 %0, d10;" : "=f"(sum)::"memory");
  if (sum == 0.12345f) *random = 0;
  if (threadIdx.x == 0) *cycles = clock64() - start;
}
#endif
