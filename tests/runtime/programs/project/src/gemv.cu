// A library's source file. Its headers are in another folder, and its namespaces are macros.
#include <linalg/config.hpp>

LINALG_BEGIN
namespace detail {

template <class Sum, class T>
LINALG_HD Sum product(T a, T b) {
  return Sum(a) * b;
}

template <class P, class T>
__global__ void gemv(const T* a, const T* x, typename P::Sum* y, std::size_t cols) {
  static_assert(round_up(P::lanes, 32) == 32, "a row belongs to one warp");
  typename P::Sum sum = 0;
  for (auto i = threadIdx.x; i < cols; i += P::lanes)
    sum += product<typename P::Sum>(a[blockIdx.x * cols + i], x[i]);
  for (int step = P::lanes / 2; step; step /= 2)
    sum += __shfl_xor_sync(~0u >> (32 - P::lanes), sum, step);
  if (threadIdx.x == 0) y[blockIdx.x] = sum * SCALE;
}

}  // namespace detail

void gemv(const DevicePtr<signed char>& a, const DevicePtr<signed char>& x, int* y, int n) {
  detail::gemv<Policy<32, int>><<<n, 32>>>(a.get(), x.get(), y, n);
  if (cudaGetLastError()) throw CudaError("gemv");
}
LINALG_END
