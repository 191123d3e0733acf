// D = A Bᵀ, one tile of it, with tcgen05. CuTe makes the descriptors, and lays out shared memory
// and tensor memory. A pair of blocks fetches with TMA; one block copies with its threads.
#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm100_tma.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/tensor.hpp>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>

using namespace cute;
using Barrier = cutlass::arch::ClusterTransactionBarrier;
constexpr auto K = UMMA::Major::K, MN = UMMA::Major::MN;

template <class Mma, class Load, class Sums, class Out>
__device__ void store_sums(Mma mma, Load load, Sums sums, Out out, int rank) {
  auto copier = make_tmem_copy(load, sums);
  auto mine = copier.get_slice(threadIdx.x);
  Tensor target = mine.partition_D(mma.get_slice(rank).partition_C(out));
  Tensor values = make_tensor<typename Out::value_type>(shape(target));
  copy(copier, mine.partition_S(sums), values);
  copy(values, target);
}

template <class T, class Sum, int M, int N, class Operation, class Atom, class Load>
__device__ void alone(const T* a, const T* b, Sum* d, int k) {
  constexpr int DEPTH = 128 / sizeof(T);
  auto mma = make_tiled_mma(Operation{});
  using A = Shape<Int<M>, Int<DEPTH>>;
  using B = Shape<Int<N>, Int<DEPTH>>;
  __shared__ alignas(1024) char a_bytes[128 * M], b_bytes[128 * N];
  __shared__ uint64_t done;
  __shared__ uint32_t base;
  Tensor a_tile = make_tensor(make_smem_ptr((T*)a_bytes), tile_to_shape(Atom{}, A{}));
  Tensor b_tile = make_tensor(make_smem_ptr((T*)b_bytes), tile_to_shape(Atom{}, B{}));
  Tensor out = make_tensor(make_gmem_ptr(d), Shape<Int<M>, Int<N>>{}, LayoutRight{});
  auto whole = mma.get_slice(_0{});
  Tensor left = whole.make_fragment_A(whole.partition_A(a_tile));
  Tensor right = whole.make_fragment_B(whole.partition_B(b_tile));
  Tensor sums = whole.make_fragment_C(whole.partition_C(out));

  TMEM::Allocator1Sm allocator;
  if (threadIdx.x < 32) allocator.allocate(128, &base);
  if (threadIdx.x == 0) Barrier::init(&done, 1);
  mma.accumulate_ = UMMA::ScaleOut::Zero;
  for (int step = 0; DEPTH * step < k; ++step) {
    for (int i = threadIdx.x; i < M * DEPTH; i += 128)
      a_tile(i / DEPTH, i % DEPTH) = a[i / DEPTH * k + DEPTH * step + i % DEPTH];
    for (int i = threadIdx.x; i < N * DEPTH; i += 128)
      b_tile(i / DEPTH, i % DEPTH) = b[i / DEPTH * k + DEPTH * step + i % DEPTH];
    cutlass::arch::fence_view_async_shared();
    __syncthreads();
    sums.data() = base;
    if (threadIdx.x < 32) {
      for (int i = 0; i < size<2>(left); ++i) {
        gemm(mma, left(_, _, i), right(_, _, i), sums);
        mma.accumulate_ = UMMA::ScaleOut::One;
      }
      cutlass::arch::umma_arrive(&done);
    }
    Barrier::wait(&done, step % 2);
  }
  store_sums(mma, Load{}, sums, out, 0);
  __syncthreads();
  if (threadIdx.x < 32) allocator.release_allocation_lock(), allocator.free(base, 128);
}

template <class T, class Sum, int M, int N, class Mma>
__device__ void paired(Mma mma, const TmaDescriptor& a, const TmaDescriptor& b, Sum* d, int k) {
  constexpr int DEPTH = 128 / sizeof(T);
  using Atom = UMMA::Layout_K_SW128_Atom<T>;
  __shared__ alignas(1024) char a_bytes[64 * M], b_bytes[64 * N];
  __shared__ uint64_t full, done;
  __shared__ uint32_t base;
  const auto a_shape = partition_shape_A(mma, Shape<Int<M>, Int<DEPTH>>{});
  const auto b_shape = partition_shape_B(mma, Shape<Int<N>, Int<DEPTH>>{});
  Tensor a_tile = make_tensor(make_smem_ptr((T*)a_bytes), UMMA::tile_to_mma_shape(Atom{}, a_shape));
  Tensor b_tile = make_tensor(make_smem_ptr((T*)b_bytes), UMMA::tile_to_mma_shape(Atom{}, b_shape));
  Tensor out = make_tensor(make_gmem_ptr(d), Shape<Int<M>, Int<N>>{}, LayoutRight{});
  const int rank = block_rank_in_cluster();
  auto half = mma.get_slice(rank);
  Tensor left = half.make_fragment_A(a_tile);
  Tensor right = half.make_fragment_B(b_tile);
  Tensor sums = half.make_fragment_C(half.partition_C(out));

  TMEM::Allocator2Sm allocator;
  if (threadIdx.x < 32) allocator.allocate(128, &base);
  if (threadIdx.x == 0) Barrier::init(&full, 1), Barrier::init(&done, 1);
  cluster_sync();
  sums.data() = base;
  mma.accumulate_ = UMMA::ScaleOut::Zero;
  for (int step = 0; DEPTH * step < k; ++step) {
    if (threadIdx.x == 0) {
      const auto hint = uint64_t(TMA::CacheHintSm100::EVICT_NORMAL);
      if (rank == 0) Barrier::arrive_and_expect_tx(&full, 128 * (M + N));
      SM100_TMA_2SM_LOAD::copy(&a, &full, hint, a_bytes, DEPTH * step, M / 2 * rank);
      SM100_TMA_2SM_LOAD::copy(&b, &full, hint, b_bytes, DEPTH * step, N / 2 * rank);
    }
    if (rank == 0 && threadIdx.x < 32) {
      Barrier::wait(&full, step % 2);
      for (int i = 0; i < size<2>(left); ++i) {
        gemm(mma, left(_, _, i), right(_, _, i), sums);
        mma.accumulate_ = UMMA::ScaleOut::One;
      }
      cutlass::arch::umma_arrive_multicast_2x1SM(&done, 3);
    }
    Barrier::wait(&done, step % 2);
    __syncthreads();
  }
  store_sums(mma, SM100_TMEM_LOAD_32dp32b8x{}, sums, out, rank);
  cutlass::arch::fence_view_async_tmem_load();
  cluster_sync();
  if (threadIdx.x < 32) allocator.release_allocation_lock(), allocator.free(base, 128);
}

// One stage of NVFP4, 256 deep. Threads lay out the scales, and tcgen05.cp moves them on.
template <int BLOCKS, class Operation, class Copy, class Allocator>
__device__ void scaled(const uint8_t* a, const uint8_t* b, const float_ue4m3_t* a_scales,
                       const float_ue4m3_t* b_scales, float* d) {
  using Config = cutlass::detail::Sm1xxBlockScaledConfig<16>;
  using Tile = Shape<Int<128 * BLOCKS>, _128, _256>;
  using Atom = UMMA::Layout_K_SW128_Atom<float_e2m1_t>;
  auto mma = make_tiled_mma(Operation{});
  using Mma = decltype(mma);
  __shared__ alignas(1024) uint8_t a_bytes[128 * 128], b_bytes[128 * 128];
  __shared__ alignas(128) float_ue4m3_t scale_bytes[2][2048];
  __shared__ uint64_t done;
  __shared__ uint32_t base;
  const int rank = block_rank_in_cluster();
  const auto a_shape = partition_shape_A(mma, select<0, 2>(Tile{}));
  const auto b_shape = partition_shape_B(mma, select<1, 2>(Tile{}));
  Tensor a_tile =
      make_tensor(make_smem_ptr<float_e2m1_t>(a_bytes), UMMA::tile_to_mma_shape(Atom{}, a_shape));
  Tensor b_tile =
      make_tensor(make_smem_ptr<float_e2m1_t>(b_bytes), UMMA::tile_to_mma_shape(Atom{}, b_shape));
  Tensor for_a =
      make_tensor(make_smem_ptr(scale_bytes[0]), Config::deduce_smem_layoutSFA(mma, Tile{}));
  Tensor for_b =
      make_tensor(make_smem_ptr(scale_bytes[1]), Config::deduce_smem_layoutSFB(mma, Tile{}));
  Tensor out = make_tensor(make_gmem_ptr(d), select<0, 1>(Tile{}), LayoutRight{});
  auto part = mma.get_slice(rank);
  Tensor left = part.make_fragment_A(a_tile);
  Tensor right = part.make_fragment_B(b_tile);
  Tensor sums = part.make_fragment_C(part.partition_C(out));
  Tensor of_a = make_tensor<typename Mma::FrgTypeSFA>(shape(for_a));
  Tensor of_b = make_tensor<typename Mma::FrgTypeSFB>(shape(for_b));

  const int row = threadIdx.x;
  for (int i = 0; i < 128; ++i) {
    const int place = Swizzle<3, 4, 3>{}(128 * row + i);
    a_bytes[place] = a[128 * (128 * rank + row) + i];
    if (row < 128 / BLOCKS) b_bytes[place] = b[128 * (64 * rank + row) + i];
  }
  for (int i = 0; i < 16; ++i) {
    for_a(make_coord(row, i % 4 * 16), 0, i / 4) = a_scales[16 * (128 * rank + row) + i];
    for_b(make_coord(row, i % 4 * 16), 0, i / 4) = b_scales[16 * row + i];
  }
  Allocator allocator;
  if (threadIdx.x < 32) allocator.allocate(256, &base);
  if (threadIdx.x == 0) Barrier::init(&done, 1);
  cutlass::arch::fence_view_async_shared();
  cluster_sync();
  sums.data() = base, of_a.data() = base + 128, of_b.data() = base + 160;

  auto move = [](auto from, auto to) {
    Tensor source = make_tensor(from.data(), filter_zeros(from.layout()));
    Tensor target = make_tensor(to.data(), filter_zeros(to.layout()));
    auto copier = make_utccp_copy(Copy{}, target);
    auto all = copier.get_slice(0);
    copy(copier, get_utccp_smem_desc_tensor<Copy>(all.partition_S(source)),
         all.partition_D(target));
  };
  if (rank == 0 && threadIdx.x < 32) {
    if (elect_one_sync()) move(for_a, of_a), move(for_b, of_b);
    for (int i = 0; i < 4; ++i)
      gemm(mma.with(UMMA::ScaleOut(i > 0), of_a(_, _, i), of_b(_, _, i)), left(_, _, i),
           right(_, _, i), sums);
    if constexpr (BLOCKS == 1) cutlass::arch::umma_arrive(&done);
    if constexpr (BLOCKS == 2) cutlass::arch::umma_arrive_multicast_2x1SM(&done, 3);
  }
  Barrier::wait(&done, 0);
  store_sums(mma, SM100_TMEM_LOAD_32dp32b8x{}, sums, out, rank);
  cluster_sync();
  if (threadIdx.x < 32) allocator.release_allocation_lock(), allocator.free(base, 256);
}

#define SCALED(BLOCKS, OPERATION)                                                                 \
  extern "C" __global__ void __cluster_dims__(BLOCKS)                                             \
      nvfp4_##BLOCKS(const uint8_t* a, const uint8_t* b, const float_ue4m3_t* a_scales,           \
                     const float_ue4m3_t* b_scales, float* d) {                                   \
    scaled<                                                                                       \
        BLOCKS,                                                                                   \
        OPERATION<float_e2m1_t, float_e2m1_t, float, float_ue4m3_t, 128 * BLOCKS, 128, 16, K, K>, \
        SM100_UTCCP_4x32dp128bit_##BLOCKS##cta, TMEM::Allocator##BLOCKS##Sm>(a, b, a_scales,      \
                                                                             b_scales, d);        \
  }
#define ALONE(NAME, T, M, N, OPERATION, MAJOR, ATOM, LOAD)                                        \
  extern "C" __global__ void NAME(const T* a, const T* b, float* d, int k) {                      \
    alone<T, float, M, N, OPERATION<T, T, float, M, N, MAJOR, MAJOR>, UMMA::ATOM<T>, LOAD>(a, b,  \
                                                                                           d, k); \
  }
#define PAIRED(NAME, T, SUM, M, N, ...)                                                      \
  extern "C" __global__ void __cluster_dims__(2)                                             \
      NAME(const __grid_constant__ TmaDescriptor a, const __grid_constant__ TmaDescriptor b, \
           SUM* d, int k) {                                                                  \
    paired<T, SUM, M, N>(make_tiled_mma(__VA_ARGS__{}), a, b, d, k);                         \
  }

template <UMMA::Major MAJOR>
using Order = integral_constant<UMMA::Major, MAJOR>;
using Positive = integral_constant<UMMA::ScaleIn, UMMA::ScaleIn::One>;

#ifdef __CUDACC_DEBUG__  // unoptimised, for a rehearsal, these take gigabytes to compile
#elif defined(PAIRS)
SCALED(2, SM100_MMA_MXF4_2x1SM_SS)
#else
SCALED(1, SM100_MMA_MXF4_SS)
#endif

#ifndef PAIRS
ALONE(unswizzled, half_t, 128, 32, SM100_MMA_F16BF16_SS, K, Layout_K_INTER_Atom,
      SM100_TMEM_LOAD_32dp32b32x)
ALONE(unswizzled_mn, bfloat16_t, 64, 24, SM100_MMA_F16BF16_SS, MN, Layout_MN_INTER_Atom,
      SM100_TMEM_LOAD_16dp256b1x)
ALONE(tf32_mn, tfloat32_t, 128, 64, SM100_MMA_TF32_SS, MN, Layout_MN_SW128_32B_Atom,
      SM100_TMEM_LOAD_16dp128b2x)
#else
PAIRED(pair_bf16, bfloat16_t, float, 256, 128,
       SM100_MMA_F16BF16_2x1SM_SS<bfloat16_t, bfloat16_t, float, 256, 128, K, K>)
PAIRED(pair_tf32, tfloat32_t, float, 128, 64,
       SM100_MMA_TF32_2x1SM_SS<tfloat32_t, tfloat32_t, float, 128, 64, K, K>)
PAIRED(pair_int8, int8_t, int, 256, 32, SM100_MMA_S8_2x1SM_SS<int8_t, int8_t, int, 256, 32, K, K>)
PAIRED(pair_fp8, float_e4m3_t, float, 256, 64,
       MMA_Traits<SM100_MMA_F8F6F4_2x1SM_SS, float_e4m3_t, float_e4m3_t, float, C<256>, C<64>,
                  Order<K>, Order<K>, Positive, Positive>)
#endif
