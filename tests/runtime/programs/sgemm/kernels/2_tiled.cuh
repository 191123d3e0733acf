#pragma once

#include <algorithm>

#include "../common/utils.h"

template <const int BM, const int BN, const int BK>
__global__ void __launch_bounds__(BM* BN)
    sgemm_tiled(int M, int N, int K, float alpha, const float* A, const float* B, float beta,
                float* C) {
  __shared__ float As[BM][BK], Bs[BK][BN];
  const uint y = threadIdx.y, x = threadIdx.x;
  const uint row = blockIdx.y * BM + y, col = blockIdx.x * BN + x;
  float sum = 0;
  for (int k0 = 0; k0 < K; k0 += BK) {
    for (uint i = x; i < BK; i += BN) As[y][i] = at(A, row, k0 + i, M, K);
    for (uint i = y; i < BK; i += BM) Bs[i][x] = at(B, k0 + i, col, K, N);
    __syncthreads();
    for (int i = 0; i < std::min(BK, K - k0); ++i) sum += As[y][i] * Bs[i][x];
    __syncthreads();
  }
  if (row < M && col < N) C[row * N + col] = alpha * sum + beta * C[row * N + col];
}
