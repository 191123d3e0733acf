// int8 ABᵀ, 16 bytes at a time, from global memory or STAGED. 16·R divides M and N, and 128 K.
__device__ int dot16(int4 x, int4 y, int sum) {
  return __dp4a(x.w, y.w, __dp4a(x.z, y.z, __dp4a(x.y, y.y, __dp4a(x.x, y.x, sum))));
}

extern "C" __global__ void __launch_bounds__(256)
    gemm(int m, int n, int k, const signed char* a, const signed char* b, int* c) {
  __shared__ int4 as[16 * R][8 + PAD], bs[16 * R][8 + PAD];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16, quads = k / 16;
  const int4* pa = (const int4*)a + blockIdx.y * 16 * R * quads;
  const int4* pb = (const int4*)b + blockIdx.x * 16 * R * quads;
  int sum[R * R] = {};
  for (int at = 0; at < quads; at += 8, pa += 8, pb += 8) {
    if (STAGED) {
      __syncthreads();
      for (int e = threadIdx.x; e < 128 * R; e += 256) {
        as[e / 8][e % 8] = pa[e / 8 * quads + e % 8];
        bs[e / 8][e % 8] = pb[e / 8 * quads + e % 8];
      }
      __syncthreads();
    }
#pragma unroll 2
    for (int q = 0; q < 8; q++)
#pragma unroll
      for (int e = 0; e < R * R; e++) {
        const int i = y + e / R * 16, j = x + e % R * 16;
        sum[e] = STAGED ? dot16(as[i][q], bs[j][q], sum[e])
                        : dot16(pa[i * quads + q], pb[j * quads + q], sum[e]);
      }
  }
#pragma unroll
  for (int e = 0; e < R * R; e++)
    c[((blockIdx.y * R + e / R) * 16 + y) * n + (blockIdx.x * R + e % R) * 16 + x] = sum[e];
}
