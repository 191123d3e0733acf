// tcgen05_plain.cu for a pair of blocks, which share a 256×128 tile of D. Each loads its own rows
// of A and half of B. Needs sm_100a, and has run on the simulator only. B's boxes have 64 rows.
// Launch with 128 threads a block. The grid's x counts 128 rows, and is even; y counts 128 columns.

#include "tcgen05.cuh"

constexpr int BM = 128, BN = 128, BK = 64;

extern "C" __global__ void __cluster_dims__(2) __launch_bounds__(128)
    gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map, float* d,
         int m, int n, int k) {
  __shared__ __align__(1024) char a_tile[BM * 128], b_half[BN / 2 * 128];
  __shared__ Barrier full, empty, finished;
  __shared__ unsigned sums;

  const int top = blockIdx.x * BM, left = blockIdx.y * BN, warp = threadIdx.x / 32;
  const int rank = blockIdx.x % 2;
  if (warp == 0) allocate_columns<2>(sums, BN);
  if (threadIdx.x == 0) full.init(1), empty.init(1), finished.init(1), publish_barriers();
  fence_before_barrier();
  __syncthreads();
  sync_cluster();  // both blocks have their barriers and their columns

  if (threadIdx.x == 0) {
    for (int k0 = 0, phase = 0; k0 < k; k0 += BK, phase ^= 1) {
      tma_load_for_pair(a_tile, a_map, k0, top, full);
      tma_load_for_pair(b_half, b_map, k0, left + rank * BN / 2, full);
      if (rank == 0) {
        full.arrive_and_expect(2 * (sizeof(a_tile) + sizeof(b_half)));
        full.wait(phase);
        fence_after_barrier();
        for (int byte = 0; byte < 128; byte += 32)
          mma_f16<2>(sums, shared_descriptor(a_tile + byte), shared_descriptor(b_half + byte),
                     f16_product(2 * BM, BN), k0 + byte > 0);
        commit_to_both(empty);
      }
      empty.wait(phase);
    }
    if (rank == 0) commit_to_both(finished);
  }
  finished.wait(0);
  __syncwarp();
  fence_after_barrier();

  store_sums<BN>(sums, d, top, left, m, n);
  fence_before_barrier();
  sync_cluster();  // every warp of both blocks has read its sums
  if (warp == 0) free_columns<2>(sums, BN);
}
