// A templated reduction, launched through a switch, with its operators as functors.
#include <cooperative_groups.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <type_traits>

namespace cg = cooperative_groups;

template <class T>
struct Max {
  static constexpr T identity = std::numeric_limits<T>::lowest();
  __device__ T operator()(T a, T b) const { return std::max(a, b); }
};

template <class T>
struct Sum {
  static constexpr T identity = 0;
  __device__ T operator()(T a, T b) const { return a + b; }
};

template <class T, unsigned THREADS, template <class> class Op = Sum>
__global__ void reduce(const T* in, T* out, unsigned n) {
  static_assert(std::is_arithmetic_v<T> && THREADS % 32 == 0, "whole warps of numbers");
  __shared__ T partial[THREADS / 32];
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const Op<T> op;
  T value = Op<T>::identity;
  for (unsigned i = threadIdx.x; i < n; i += THREADS) value = op(value, in[i]);
  for (int step = 16; step; step /= 2) value = op(value, warp.shfl_down(value, step));
  if (warp.thread_rank() == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x) return;
  for (unsigned i = 1; i < THREADS / 32; ++i) value = op(value, partial[i]);
  *out = value;
}

template <class T>
void reduce(int threads, const T* in, T* out, unsigned n) {
  switch (threads) {
    case 64:
      reduce<T, 64><<<1, 64>>>(in, out, n);
      break;
    case 256:
      reduce<T, 256><<<1, 256>>>(in, out, n);
      break;
    default:
      throw std::invalid_argument("threads");
  }
}

template void reduce<int>(int, const int*, int*, unsigned);
template void reduce<double>(int, const double*, double*, unsigned);
