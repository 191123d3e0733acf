// Microbenchmarks of the tensor cores. Their operands are random, since the power that they draw
// sets the clock. INSTRUCTION and CHAINS are given as macros, and BN for wgmma.
#define TYPE F16
#define B_K_MAJOR 1
#include "ptx.cuh"

enum Instruction { MMA_F16, MMA_TF32, MMA_INT8, MMA_F64_M8, MMA_F64_M16, WGMMA_F16 };
constexpr int UNROLL = 32;

#ifndef BN
extern "C" __global__ void repeat(long long* cycles, unsigned* random, int trips) {
  unsigned a[2][4], b[2][2];
  for (int i = 0; i < 8; ++i) a[i / 4][i % 4] = random[threadIdx.x + 1024 * i];
  for (int i = 0; i < 4; ++i) b[i / 2][i % 2] = random[threadIdx.x + 1024 * (8 + i)];
  const double wide[2] = {__uint_as_float(a[0][0]) / 3., __uint_as_float(b[0][0]) / 3.};
  float acc[CHAINS][4] = {};
  int whole[CHAINS][4] = {};
  double precise[CHAINS][2][2] = {};

  const long long start = clock64();
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) {
      const int c = i % CHAINS, x = i % 2, y = i / 2 % 2;
      if constexpr (INSTRUCTION == MMA_F16) mma_m16n8k16_f16(acc[c], a[x], b[y]);
      if constexpr (INSTRUCTION == MMA_TF32) mma_m16n8k8_tf32(acc[c], a[x], b[y]);
      if constexpr (INSTRUCTION == MMA_INT8) mma_m16n8k32_int8(whole[c], a[x], b[y]);
      if constexpr (INSTRUCTION == MMA_F64_M8) mma_m8n8k4_f64(precise[c][0], wide[x], wide[y]);
      if constexpr (INSTRUCTION == MMA_F64_M16)
        mma_m16n8k4_f64(precise[c][0], precise[c][1], wide[x], wide[1 - x], wide[y]);
    }
  }
  double total = 0;
#pragma unroll
  for (int i = 0; i < 4 * CHAINS; ++i)
    total += acc[i / 4][i % 4] + whole[i / 4][i % 4] + precise[i / 4][i / 2 % 2][i % 2];
  if (total == 0.12345) *random = 0;
  if (threadIdx.x == 0) *cycles = clock64() - start;
}
#else
#include "hopper_ptx.cuh"
#include "wgmma.cuh"

// With one chain, every product is waited for. Otherwise a group is always in flight.
extern "C" __global__ void __launch_bounds__(256)
    repeat(long long* cycles, unsigned* random, int trips) {
  __shared__ __align__(1024) SwizzledTile<64, 64, true> a;
  __shared__ __align__(1024) SwizzledTile<BN, 64, true> b;
  for (int i = threadIdx.x; i < sizeof a / 4; i += blockDim.x)
    reinterpret_cast<unsigned*>(&a)[i] = random[i];
  for (int i = threadIdx.x; i < sizeof b / 4; i += blockDim.x)
    reinterpret_cast<unsigned*>(&b)[i] = random[i + sizeof a / 4];
  fence_async_proxy();
  __syncthreads();

  float acc[BN / 2] = {};
  const long long start = clock64();
#pragma unroll 1
  for (int group = 0; group < trips * UNROLL / CHAINS; ++group) {
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < 16 * CHAINS; k += 16)
      wgmma(acc, descriptor(a, 0, k), descriptor(b, 0, k), true);
    wgmma_commit();
    wgmma_wait<(CHAINS > 1)>();
  }
  wgmma_wait<0>();
  accumulator_is_ready(acc);
  if (acc[0] == 0.12345f) *random = 0;
  if (threadIdx.x == 0) *cycles = clock64() - start;
}
#endif
