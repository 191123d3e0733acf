// The simplest GEMM on tcgen05: one thread loads, waits, multiplies and waits. Needs sm_100a, and
// has run on the simulator only. A and B are f16 with K contiguous, and come as tensor maps with
// boxes of 128 rows of 64 elements and the 128-byte swizzle. D is row-major f32.
// Launch with 128 threads a block and one block for each 128×128 tile of D.

#include "tcgen05.cuh"

constexpr int BM = 128, BN = 128, BK = 64;

extern "C" __global__ void __launch_bounds__(128)
    gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map, float* d,
         int m, int n, int k) {
  __shared__ __align__(1024) char a_tile[BM * 128], b_tile[BN * 128];
  __shared__ Barrier full, empty, finished;
  __shared__ unsigned sums;

  const int top = blockIdx.y * BM, left = blockIdx.x * BN, warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(sums, BN);
  if (threadIdx.x == 0) full.init(1), empty.init(1), finished.init(1);
  fence_before_barrier();
  __syncthreads();

  if (threadIdx.x == 0) {
    for (int k0 = 0, phase = 0; k0 < k; k0 += BK, phase ^= 1) {
      full.arrive_and_expect(sizeof(a_tile) + sizeof(b_tile));
      tma_load(a_tile, a_map, k0, top, full);
      tma_load(b_tile, b_map, k0, left, full);
      full.wait(phase);
      fence_after_barrier();
      for (int byte = 0; byte < 128; byte += 32)
        mma_f16(sums, shared_descriptor(a_tile + byte), shared_descriptor(b_tile + byte),
                f16_product(BM, BN), k0 + byte > 0);
      commit(empty);
      empty.wait(phase);  // the products have read the tiles
    }
    commit(finished);
  }
  finished.wait(0);
  __syncwarp();
  fence_after_barrier();

  store_sums<BN>(sums, d, top, left, m, n);
  fence_before_barrier();
  __syncthreads();  // every warp has read its sums
  if (warp == 0) free_columns(sums, BN);
}
