// D = A Bᵀ with cp.async, ldmatrix and mma.sync, through swizzled shared memory.
#include <cutlass/util/print_error.hpp>

#include <cute/tensor.hpp>
#include <iostream>

namespace ampere {
using namespace cute;

template <int SIDE, class Element>
struct Config {
  using T = Element;
  using Tile = Shape<Int<SIDE>, Int<SIDE>, _32>;
  using Shared = decltype(tile_to_shape(
      composition(Swizzle<2, 3, 3>{}, Layout<Shape<_8, _32>, Stride<_32, _1>>{}),
      Shape<Int<SIDE>, _32>{}));
  using Load =
      decltype(make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, T>{},
                               Layout<Shape<_32, _4>, Stride<_4, _1>>{}, Layout<Shape<_1, _8>>{}));
  using Mma = TiledMMA<MMA_Atom<SM80_16x8x16_F32F16F16F32_TN>, Layout<Shape<_2, _2, _1>>,
                       cute::Tile<_32, _32, _16>>;
  using Fetch = Copy_Atom<SM75_U32x4_LDSM_N, T>;

  static void describe() { std::cout << Shared{} << std::endl; }
};

template <class C>
__global__ void __launch_bounds__(128)
    gemm(const typename C::T* a, const typename C::T* b, float* d, int m, int n, int k) {
  const auto place = make_coord(blockIdx.x, blockIdx.y, _);
  const auto part = [&](auto* data, int rows, int cols, auto modes) {
    Tensor whole = make_tensor(make_gmem_ptr(data), make_shape(rows, cols), LayoutRight{});
    return local_tile(whole, typename C::Tile{}, place, modes);
  };
  Tensor strip_a = part(a, m, k, Step<_1, X, _1>{});
  Tensor strip_b = part(b, n, k, Step<X, _1, _1>{});

  __shared__ alignas(128) typename C::T room[2][cosize_v<typename C::Shared>];
  Tensor shared_a = make_tensor(make_smem_ptr(room[0]), typename C::Shared{});
  Tensor shared_b = make_tensor(make_smem_ptr(room[1]), typename C::Shared{});

  typename C::Load load;
  typename C::Mma mma;
  auto loader = load.get_slice(threadIdx.x);
  auto owner = mma.get_slice(threadIdx.x);
  auto fetch_a = make_tiled_copy_A(typename C::Fetch{}, mma);
  auto fetch_b = make_tiled_copy_B(typename C::Fetch{}, mma);
  auto lane_a = fetch_a.get_slice(threadIdx.x);
  auto lane_b = fetch_b.get_slice(threadIdx.x);
  Tensor result = owner.partition_C(part(d, m, n, Step<_1, _1, X>{}));
  Tensor held_a = owner.partition_fragment_A(shared_a);
  Tensor held_b = owner.partition_fragment_B(shared_b);
  Tensor sums = owner.make_fragment_C(result);
  clear(sums);

  for (int step = 0; step < size<2>(strip_a); ++step) {
    copy(load, loader.partition_S(strip_a(_, _, step)), loader.partition_D(shared_a));
    copy(load, loader.partition_S(strip_b(_, _, step)), loader.partition_D(shared_b));
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();
    copy(fetch_a, lane_a.partition_S(shared_a), lane_a.retile_D(held_a));
    copy(fetch_b, lane_b.partition_S(shared_b), lane_b.retile_D(held_b));
    cute::gemm(mma, held_a, held_b, sums);
    __syncthreads();
  }
  copy(sums, result);
}

void gemm(const half_t* a, const half_t* b, float* d, int n, cudaStream_t stream) {
  Config<64, half_t>::describe();
  gemm<Config<64, half_t>><<<dim3(n / 64, n / 64), 128, 0, stream>>>(a, b, d, n, n, n);
  if (cudaGetLastError() != cudaSuccess) std::cerr << "the launch failed\n";
}

}  // namespace ampere
