// Homework with a timer class, the standard containers and `using namespace std`.
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#include <chrono>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>
using namespace std;
using Clock = std::chrono::steady_clock;

const int TILE = 16;
static vector<double> timings;

class Timer {
 public:
  explicit Timer(string name) : name_(std::move(name)), start_(Clock::now()) {}
  ~Timer();

 private:
  string name_;
  Clock::time_point start_;
};

Timer::~Timer() {
  timings.push_back(chrono::duration<double>(Clock::now() - start_).count());
  cout << setw(20) << name_ << timings.back() << endl;
}

__global__ void transpose(float* out, const float* in, size_t rows, size_t cols) {
  __shared__ float tile[TILE][TILE + 1];
  size_t row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
  tile[threadIdx.y][threadIdx.x] = in[min(row, rows - 1) * cols + min(col, cols - 1)];
  __syncthreads();
  row = blockIdx.x * TILE + threadIdx.y, col = blockIdx.y * TILE + threadIdx.x;
  if (row < cols && col < rows) out[row * rows + col] = tile[threadIdx.x][threadIdx.y];
}

// The same name as the kernel.
void transpose(vector<float>& matrix, size_t side) {
  Timer timer("transpose");
  transpose<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>(matrix.data(), matrix.data(),
                                                                  side, side);
}

int main() {
  vector<float> matrix(1 << 20);
  transpose(matrix, 1 << 10);
}
