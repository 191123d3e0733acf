// A row vector times a matrix (M is 1). blockIdx.z takes a slice of K and adds it to C.
extern "C" __global__ void gemm(int m, int n, int k, const float* __restrict__ x,
                                const float* __restrict__ b, float* c) {
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= n) return;
  const int slice = (k + gridDim.z - 1) / gridDim.z;
  const int begin = blockIdx.z * slice, end = min(k, begin + slice);
  float sum = 0;
  for (int i = begin; i < end; i++) sum += x[i] * b[size_t(i) * n + col];
  atomicAdd(c + col, sum);
}
