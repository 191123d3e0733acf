// D = A Bᵀ with wgmma on tiles that TMA brings, through CuTe's wrappers for both.
#include <cutlass/arch/barrier.h>

#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/tensor.hpp>
#include <stdexcept>

using namespace cute;

using Shared = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Shape<_64, _64>{}));
using Barrier = cutlass::arch::ClusterTransactionBarrier;

struct Storage {
  alignas(1024) half_t a[cosize_v<Shared>], b[cosize_v<Shared>];
  uint64_t full;
};

__global__ void __launch_bounds__(128)
    hgemm(const __grid_constant__ TmaDescriptor a, const __grid_constant__ TmaDescriptor b,
          float* d, int m, int n, int k) {
  __shared__ Storage storage;
  auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>{});
  auto owner = mma.get_slice(threadIdx.x);
  Tensor whole = make_tensor(make_gmem_ptr(d), make_shape(m, n), LayoutRight{});
  Tensor result =
      owner.partition_C(local_tile(whole, Shape<_64, _64>{}, make_coord(blockIdx.x, blockIdx.y)));
  Tensor tile_a = owner.partition_fragment_A(make_tensor(make_smem_ptr(storage.a), Shared{}));
  Tensor tile_b = owner.partition_fragment_B(make_tensor(make_smem_ptr(storage.b), Shared{}));
  Tensor sums = owner.make_fragment_C(result);
  clear(sums);

  if (threadIdx.x == 0) Barrier::init(&storage.full, 1);
  cutlass::arch::fence_view_async_shared();
  __syncthreads();
  for (int step = 0; 64 * step < k; ++step) {
    if (threadIdx.x == 0) {
      const auto hint = uint64_t(TMA::CacheHintSm90::EVICT_NORMAL);
      Barrier::arrive_and_expect_tx(&storage.full, sizeof storage.a + sizeof storage.b);
      SM90_TMA_LOAD::copy(&a, &storage.full, hint, storage.a, 64 * step, 64 * blockIdx.x);
      SM90_TMA_LOAD::copy(&b, &storage.full, hint, storage.b, 64 * step, 64 * blockIdx.y);
    }
    Barrier::wait(&storage.full, step % 2);
    warpgroup_fence_operand(sums);
    warpgroup_arrive();
    gemm(mma, tile_a, tile_b, sums);
    warpgroup_commit_batch();
    warpgroup_wait<0>();
    warpgroup_fence_operand(sums);
    __syncthreads();
  }
  copy(sums, result);
}

void launch(const TmaDescriptor& a, const TmaDescriptor& b, float* d, int n) {
  if (n % 64) throw std::invalid_argument("n must be whole tiles");
  hgemm<<<dim3(n / 64, n / 64), 128>>>(a, b, d, n, n, n);
}
