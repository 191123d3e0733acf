// SGEMM with block, warp and thread tiles, and float4 throughout. Tiles divide all sides.
constexpr int THREADS = BM / WM * (BN / WN) * 32, MI = WM / 16, NI = WN / 32;

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    gemm(int m, int n, int k, const float* a, const float* b, float* c, float alpha, float beta) {
  __shared__ __align__(16) float as[BK * BM], bs[BK * BN];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int y = warp / (BN / WN) * WM + lane / 8 * 4, x = warp % (BN / WN) * WN + lane % 8 * 4;
  a += blockIdx.y * BM * k;
  b += blockIdx.x * BN;
  c += (blockIdx.y * BM + y) * n + blockIdx.x * BN + x;
  float sum[MI * 4][NI * 4] = {};
  for (int done = 0; done < k; done += BK, a += BK, b += BK * n) {
#pragma unroll
    for (int pass = 0; pass < BM * BK / 4 / THREADS; pass++) {
      const int e = pass * THREADS + threadIdx.x, r = e / (BK / 4), q = e % (BK / 4) * 4;
      const float4 v = *reinterpret_cast<const float4*>(a + r * k + q);
      as[q * BM + r] = v.x, as[(q + 1) * BM + r] = v.y;
      as[(q + 2) * BM + r] = v.z, as[(q + 3) * BM + r] = v.w;
    }
#pragma unroll
    for (int pass = 0; pass < BN * BK / 4 / THREADS; pass++) {
      const int e = (pass * THREADS + threadIdx.x) * 4;
      *reinterpret_cast<float4*>(bs + e) =
          *reinterpret_cast<const float4*>(b + e / BN * n + e % BN);
    }
    __syncthreads();
#pragma unroll 4
    for (int d = 0; d < BK; d++) {
      float ra[MI * 4], rb[NI * 4];
#pragma unroll
      for (int i = 0; i < MI * 4; i++) ra[i] = as[d * BM + y + i / 4 * 16 + i % 4];
#pragma unroll
      for (int j = 0; j < NI * 4; j++) rb[j] = bs[d * BN + x + j / 4 * 32 + j % 4];
#pragma unroll
      for (int i = 0; i < MI * 4; i++)
#pragma unroll
        for (int j = 0; j < NI * 4; j++) sum[i][j] += ra[i] * rb[j];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < MI * 4; i++)
#pragma unroll
    for (int j = 0; j < NI; j++) {
      float4* out = reinterpret_cast<float4*>(c + (i / 4 * 16 + i % 4) * n + j * 32);
      const float4 v = *out;
      const float* s = &sum[i][j * 4];
      *out = make_float4(alpha * s[0] + beta * v.x, alpha * s[1] + beta * v.y,
                         alpha * s[2] + beta * v.z, alpha * s[3] + beta * v.w);
    }
}
