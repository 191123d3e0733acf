// ABᵀ behind cp.async stages of 64-byte rows. Blocks go down bands of BAND tiles. Tiles divide all.
#include "mma_types.cuh"

constexpr int THREADS = BM / 64 * (BN / WN) * 32, STAGE = (BM + BN) * 4;
extern __shared__ uint4 chunks[];

__device__ int place(int row, int chunk) {
  return row * 4 + (XOR ? chunk ^ (row >> 1 & 3) : chunk);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    gemm(int m, int n, int k, const unsigned* a, const unsigned* b, Sum* c) {
  const int per_band = BAND * (n / BN), first = blockIdx.x / per_band * BAND;
  const int height = min(BAND, m / BM - first), within = blockIdx.x % per_band;
  const int top = (first + within % height) * BM, left = within / height * BN;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, pitch = k * BYTES / 16;
  const int y = warp % (BM / 64) * 64, x = warp / (BM / 64) * WN, steps = pitch / 4;
  auto request = [&](int step, int slot) {
    if (step < steps)
#pragma unroll
      for (int base = 0; base < BM + BN; base += THREADS / 4) {
        const int r = base + threadIdx.x / 4, q = threadIdx.x % 4;
        const uint4* from = base < BM ? (const uint4*)a + size_t(top + r) * pitch
                                      : (const uint4*)b + size_t(left + r - BM) * pitch;
        copy_async(chunks + slot * STAGE + place(r, q), from + step * 4 + q);
      }
    commit_copies();
  };
  for (int s = 0; s < STAGES - 1; s++) request(s, s);
  Sum sum[4][WN / 8][4] = {};
  for (int step = 0, read = 0, write = STAGES - 1; step < steps; step++) {
    wait_for_copies<STAGES - 2>();
    __syncthreads();
    request(step + STAGES - 1, write);
    const uint4* tile = chunks + read * STAGE;
#pragma unroll
    for (int q = 0; q < 4; q += 2) {
      unsigned fa[4][4], fb[WN / 16][4];
#pragma unroll
      for (int i = 0; i < 4; i++)
        ldmatrix(fa[i], tile + place(y + 16 * i + lane % 16, q + lane / 16));
#pragma unroll
      for (int j = 0; j < WN / 16; j++)
        ldmatrix(fb[j], tile + place(BM + x + 16 * j + lane / 16 * 8 + lane % 8, q + lane / 8 % 2));
#pragma unroll
      for (int e = 0; e < WN / 2; e++) MMA(sum[e % 4][e / 4], fa[e % 4], fb[e / 8] + e / 4 % 2 * 2);
    }
    write = read;
    read = read + 1 == STAGES ? 0 : read + 1;
  }
  c += size_t(top + y + lane / 4) * n + left + x + lane % 4 * 2;
#pragma unroll
  for (int e = 0; e < WN; e++) {
    const Sum* s = sum[e % 8 / 2][e / 8] + e % 2 * 2;
    *(SumPair*)(c + e % 8 * 8 * n + e / 8 * 8) = {s[0], s[1]};
  }
}
