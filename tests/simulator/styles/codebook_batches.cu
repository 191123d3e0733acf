// Batched 4-bit weights: a 3-D grid of 3-D blocks, lookup tables, and carved dynamic shared memory.
__constant__ float codebook[16] = {-1.f,  -.71f, -.52f, -.39f, -.27f, -.18f, -.09f, 0.f,
                                   0.08f, .16f,  .25f,  .34f,  .45f,  .57f,  .73f,  1.f};
__constant__ struct {
  short offset;
  float gain;
} calibration[3] = {{-2, 0.5f}, {1, 1.25f}, {0, -2.f}};
__device__ signed char signs[2][3] = {{1, -1, 1}, {-1, -1, 1}};

extern __shared__ unsigned char pool[];

// threadIdx.z picks the batch entry. Two weights share a byte, and k is even.
extern "C" __global__ void codebook_batches(const float* x, const unsigned char* packed, float* y,
                                            int3 size, int batches) {
  const int m = size.x, n = size.y, k = size.z;
  float* rows = reinterpret_cast<float*>(pool);
  unsigned char* codes = reinterpret_cast<unsigned char*>(rows + blockDim.z * blockDim.y * k);

  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int batch = blockIdx.z * blockDim.z + threadIdx.z;
  const int slot = threadIdx.z * blockDim.y + threadIdx.y;
  float* my_row = rows + slot * k;
  unsigned char* my_codes = codes + threadIdx.x * (k / 2);

  if (row < m && batch < batches)
    for (int i = threadIdx.x; i < k; i += blockDim.x) my_row[i] = x[(batch * m + row) * k + i];
  if (col < n)
    for (int i = slot; i < k / 2; i += blockDim.y * blockDim.z)
      my_codes[i] = packed[col * (k / 2) + i];
  __syncthreads();
  if (row >= m || col >= n || batch >= batches) return;

  float sum = calibration[batch % 3].offset;
  for (int i = 0; i < k; i++) sum += my_row[i] * codebook[my_codes[i >> 1] >> (i & 1) * 4 & 15];
  y[(batch * m + row) * n + col] = sum * calibration[batch % 3].gain * signs[row & 1][col % 3];
}
