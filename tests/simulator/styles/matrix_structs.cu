// Textbook style: matrices as structs by value, shared tiles, and a table of function pointers.
struct Matrix {
  int height, width, pitch;
  float* data;

  __device__ float get(int r, int c) const {
    return r < height && c < width ? data[r * pitch + c] : 0.f;
  }
};

__device__ Matrix corner(Matrix m, int r, int c) {
  m.data += r * m.pitch + c;
  m.height -= r;
  m.width -= c;
  return m;
}

__device__ float keep(float x) { return x; }
__device__ float leaky(float x) { return x < 0 ? x / 10 : x; }
__device__ float signed_root(float x) { return copysignf(sqrtf(fabsf(x)), x); }
typedef float (*Finish)(float);
__device__ Finish finishes[3] = {keep, leaky, signed_root};

const int SIDE = 8;

extern "C" __global__ void matrix_structs(const Matrix A, const Matrix B, Matrix C) {
  const int y = threadIdx.y, x = threadIdx.x;
  float total = 0;
  for (int step = 0; step < (A.width + SIDE - 1) / SIDE; ++step) {
    __shared__ float left[SIDE][SIDE], right[SIDE][SIDE + 1];
    left[y][x] = corner(A, blockIdx.y * SIDE, step * SIDE).get(y, x);
    right[y][x] = corner(B, step * SIDE, blockIdx.x * SIDE).get(y, x);
    __syncthreads();
    for (int e = 0; e < SIDE; ++e) total += left[y][e] * right[e][x];
    __syncthreads();
  }
  Matrix out = corner(C, blockIdx.y * SIDE, blockIdx.x * SIDE);
  if (y < out.height && x < out.width) out.data[y * out.pitch + x] = finishes[(x + y) % 3](total);
}
