// Each block sums one slice of K for a 16×16 tile, and adds it to D atomically.
// M and N are multiples of 16, and so is the length of a slice.

extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  const int x = threadIdx.x, y = threadIdx.y, slice = k / gridDim.z;
  const int row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x;

  float sum = 0;
  for (int k0 = blockIdx.z * slice; k0 < (blockIdx.z + 1) * slice; k0 += 16) {
    a_tile[y][x] = a[row * k + k0 + x];
    b_tile[y][x] = b[(k0 + y) * n + col];
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  atomicAdd(&d[row * n + col], sum);
}
