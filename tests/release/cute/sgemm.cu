// D = A Bᵀ on CUDA cores. Both operands have K contiguous, and the shape is whole tiles.
#include <thrust/device_vector.h>

#include <cstdio>
#include <cute/tensor.hpp>

using namespace cute;

using Block = Shape<_32, _32, _8>;
using Threads = Layout<Shape<_8, _8>, Stride<_8, _1>>;

template <class TileShape, class ThreadLayout, class T>
__global__ static __launch_bounds__(decltype(size(ThreadLayout{}))::value) void sgemm(
    TileShape tile, ThreadLayout threads, const T* a, const T* b, T* d, int m, int n, int k) {
  const auto place = make_coord(blockIdx.x, blockIdx.y, _);
  const auto matrix = [](auto* data, int rows, int cols) {
    return make_tensor(make_gmem_ptr(data), make_shape(rows, cols), LayoutRight{});
  };
  Tensor strip_a = local_tile(matrix(a, m, k), tile, place, Step<_1, X, _1>{});
  Tensor strip_b = local_tile(matrix(b, n, k), tile, place, Step<X, _1, _1>{});
  Tensor result = local_partition(local_tile(matrix(d, m, n), tile, place, Step<_1, _1, X>{}),
                                  threads, threadIdx.x);

  __shared__ T room_a[size<0>(TileShape{}) * size<2>(TileShape{})];
  __shared__ T room_b[size<1>(TileShape{}) * size<2>(TileShape{})];
  Tensor shared_a = make_tensor(make_smem_ptr(room_a), select<0, 2>(tile));
  Tensor shared_b = make_tensor(make_smem_ptr(room_b), select<1, 2>(tile));
  const auto mine = [&](auto&& tensor) { return local_partition(tensor, threads, threadIdx.x); };

  Tensor sums = make_tensor_like(result);
  clear(sums);
  for (int step = 0; step < size<2>(strip_a); ++step) {
    copy(mine(strip_a(_, _, step)), mine(shared_a));
    copy(mine(strip_b(_, _, step)), mine(shared_b));
    __syncthreads();
    gemm(local_partition(shared_a, threads, threadIdx.x, Step<_1, X>{}),
         local_partition(shared_b, threads, threadIdx.x, Step<X, _1>{}), sums);
    __syncthreads();
  }
  copy(sums, result);
}

int main() {
  thrust::device_vector<float> x(256 * 256, 1), d(256 * 256);
  sgemm<<<dim3(8, 8), size(Threads{})>>>(Block{}, Threads{}, x.data().get(), x.data().get(),
                                         d.data().get(), 256, 256, 256);
  std::printf("%g\n", float(d[0]));
}
