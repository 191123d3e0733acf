// tcgen05_plain.cu for NVFP4: 4-bit operands, with an e4m3 scale for each 16 along K. Needs
// sm_100a, and has run on the simulator only. A and B come as bytes, in boxes of 128×128 with the
// 128-byte swizzle. Their scales come as rows of 16 bytes, in boxes of 128 rows with no swizzle: 32
// rows for each 128 rows and 64 steps of the operand. M and N are multiples of 128, and K of 256.
// Launch with 128 threads a block and one block for each 128×128 tile of D.

#include "tcgen05.cuh"

constexpr int BM = 128, BN = 128, BK = 256;
constexpr int COLUMNS = 256;  // 128 of sums and 32 of scales, rounded up to a power of two

extern "C" __global__ void __launch_bounds__(128)
    gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
         const __grid_constant__ TensorMap a_scale_map,
         const __grid_constant__ TensorMap b_scale_map, float* d, int m, int n, int k) {
  __shared__ __align__(1024) char a_tile[BM * 128], b_tile[BN * 128];
  __shared__ __align__(128) char a_scales[4][512], b_scales[4][512];
  __shared__ Barrier full, empty, finished;
  __shared__ unsigned sums;

  const int top = blockIdx.y * BM, left = blockIdx.x * BN, warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(sums, COLUMNS);
  if (threadIdx.x == 0) full.init(1), empty.init(1), finished.init(1);
  fence_before_barrier();
  __syncthreads();

  if (threadIdx.x == 0) {
    for (int k0 = 0, phase = 0; k0 < k; k0 += BK, phase ^= 1) {
      full.arrive_and_expect(sizeof(a_tile) + sizeof(b_tile) + sizeof(a_scales) + sizeof(b_scales));
      tma_load(a_tile, a_map, k0 / 2, top, full);
      tma_load(b_tile, b_map, k0 / 2, left, full);
      tma_load(a_scales, a_scale_map, 0, (blockIdx.y * k + k0) / 64 * 32, full);
      tma_load(b_scales, b_scale_map, 0, (blockIdx.x * k + k0) / 64 * 32, full);
      full.wait(phase);
      fence_after_barrier();
      for (int i = 0; i < 4; ++i) {
        const unsigned for_a = sums + BN + 8 * i, for_b = for_a + 4;
        copy_scales(for_a, a_scales[i]);
        copy_scales(for_b, b_scales[i]);
        mma_nvfp4(sums, shared_descriptor(a_tile + 32 * i), shared_descriptor(b_tile + 32 * i),
                  nvfp4_product(BM, BN), for_a, for_b, k0 + i > 0);
      }
      commit(empty);
      empty.wait(phase);
    }
    commit(finished);
  }
  finished.wait(0);
  __syncwarp();
  fence_after_barrier();

  store_sums<BN>(sums, d, top, left, m, n);
  fence_before_barrier();
  __syncthreads();  // every warp has read its sums
  if (warp == 0) free_columns(sums, COLUMNS);
}
