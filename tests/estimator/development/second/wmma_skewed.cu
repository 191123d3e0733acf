// ABᵀ by eight warps of FM×FN fragments, from shared rows of 128 + SKEW bytes. Tiles divide all.
#include "wmma_types.cuh"

constexpr int BM = 64 * FM, BN = 32 * FN, BK = 128 / sizeof(Stored);
constexpr int STRIDE = (128 + SKEW) / sizeof(Stored);

template <int ROWS>
__device__ void stage(Stored* to, const Stored* from, int k) {
  constexpr int WIDTH = sizeof(CHUNK) / sizeof(Stored), ACROSS = BK / WIDTH;
  for (int e = threadIdx.x; e < ROWS * ACROSS; e += blockDim.x) {
    const int r = e / ACROSS, q = e % ACROSS * WIDTH;
    *(CHUNK*)(to + r * STRIDE + q) = *(const CHUNK*)(from + size_t(r) * k + q);
  }
}

extern "C" __global__ void __launch_bounds__(256)
    gemm(int m, int n, int k, const Stored* a, const Stored* b, Sum* c) {
  __shared__ __align__(128) Stored as[BM * STRIDE], bs[BN * STRIDE];
  const int y = threadIdx.x / 64 * 16 * FM, x = threadIdx.x / 32 % 2 * 16 * FN;
  SumFragment sum[FM * FN];
  for (auto& f : sum) fill_fragment(f, 0);
  for (int at = 0; at < k; at += BK) {
    stage<BM>(as, a + blockIdx.y * BM * k + at, k);
    stage<BN>(bs, b + blockIdx.x * BN * k + at, k);
    __syncthreads();
#pragma unroll
    for (int d = 0; d < BK; d += STEP) {
      fragment<matrix_a, 16, 16, STEP, Operand, row_major> fa;
      fragment<matrix_b, 16, 16, STEP, Operand, col_major> fb[FN];
#pragma unroll
      for (int e = 0; e < FM * FN; e++) {
        if (e % FN == 0) load(fa, as + (y + e / FN * 16) * STRIDE + d, STRIDE);
        if (e < FN) load(fb[e], bs + (x + e * 16) * STRIDE + d, STRIDE);
        mma_sync(sum[e], fa, fb[e % FN], sum[e]);
      }
    }
    __syncthreads();
  }
  c += (blockIdx.y * BM + y) * n + blockIdx.x * BN + x;
#pragma unroll
  for (int e = 0; e < FM * FN; e++)
    store_matrix_sync(c + e / FN * 16 * n + e % FN * 16, sum[e], n, mem_row_major);
}
