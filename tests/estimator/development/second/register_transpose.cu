// C = Aᵀ (K is 1), with each thread turning a V×V square in its registers. V divides M and N.
struct alignas(4 * V) Run {
  float value[V];
};

extern "C" __global__ void transpose(int m, int n, const float* a, float* c) {
  const size_t col = (blockIdx.x * blockDim.x + threadIdx.x) * V;
  const size_t row = (blockIdx.y * blockDim.y + threadIdx.y) * V;
  if (row >= m || col >= n) return;
  Run in[V], out;
  for (int i = 0; i < V; i++) in[i] = *(const Run*)(a + (row + i) * n + col);
  for (int j = 0; j < V; j++) {
    for (int i = 0; i < V; i++) out.value[i] = in[i].value[j];
    *(Run*)(c + (col + j) * m + row) = out;
  }
}
