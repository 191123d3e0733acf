// A row to a block, with CUB's reduction.
#include <cassert>
#include <cub/cub.cuh>
#include <iostream>

constexpr float LOWEST = -INFINITY;

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <int THREADS>
__global__ __launch_bounds__(THREADS) void softmax(float* rows, int width) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  __shared__ typename Reduce::TempStorage storage[2];
  __shared__ float top, total;
  assert(width <= THREADS);
  float* row = rows + blockIdx.x * width;
  const float x = threadIdx.x < width ? row[threadIdx.x] : LOWEST;
  const float largest = Reduce(storage[0]).Reduce(x, Larger{});
  if (threadIdx.x == 0) top = largest;
  __syncthreads();
  const float weight = std::exp(x - top), sum = Reduce(storage[1]).Sum(weight);
  if (threadIdx.x == 0) total = sum;
  __syncthreads();
  if (threadIdx.x < width) row[threadIdx.x] = weight / total;
}

size_t sort_storage(float* keys, int n) {
  size_t bytes = 0;
  cub::DeviceRadixSort::SortKeys(nullptr, bytes, keys, keys, n);
  std::clog << bytes << " bytes\n";
  return bytes;
}
