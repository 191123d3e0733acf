// An epilogue as a kernel of its own: x / (1 + exp(-x)), applied REPEATS times, on any grid.

extern "C" __global__ void activate(const float* from, float* to, int m, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < m * n; i += gridDim.x * blockDim.x) {
    float x = from[i];
    for (int turn = 0; turn < REPEATS; ++turn)
      x = FAST ? __fdividef(x, 1 + __expf(-x)) : x / (1 + expf(-x));
    to[i] = x;
  }
}
