// D = A·B and the sum of each row of D, from the accumulators of mma.cu's main loop.
// All are f16 and row-major, with N and K multiples of 8. The sums are f32.
// Launch `gemm_with_row_sums` with one block of 128 threads and 48 kB of shared memory for each
// 128×128 tile of D, and then `add_strips` with one thread for each row.

#define TYPE F16
#define VECTOR_STORE 1
#define BM 128
constexpr int BN = 128, BK = 32, WM = 64, WN = 64, STAGES = 3, BLOCKS_PER_SM = 2;
#define OWN_KERNEL
#include "mma.cu"

// A warp sees one strip of D, WN columns wide. `strips` has M partial sums for each strip.
__device__ inline void store_row_sums(const Params& p, const Tile& tile, const Warp& warp,
                                      float* strips) {
  const int lane = threadIdx.x % 32, left = tile.col + warp_left();
  if (left >= p.n) return;
#pragma unroll
  for (int i = 0; i < WM / 8; ++i) {
    float sum = 0;  // columns past the edge of D hold zeros, and do no harm
#pragma unroll
    for (const auto& acc : warp.acc[i / 2]) sum += acc[i % 2 * 2] + acc[i % 2 * 2 + 1];
    sum += __shfl_xor_sync(0xffffffff, sum, 1);
    sum += __shfl_xor_sync(0xffffffff, sum, 2);
    const int row = tile.row + warp_top() + 8 * i + lane / 4;
    if (lane % 4 == 0 && row < p.m) strips[size_t(left / WN) * p.m + row] = sum;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    gemm_with_row_sums(const half* a, const half* b, half* d, float* strips, int m, int n, int k) {
  Params p{};
  p.a = {a, k}, p.b = {b, n}, p.d = {d, n, 1};
  p.m = m, p.n = n, p.k = p.k_per_slice = k, p.slices = 1, p.alpha = 1;

  const Tile tile = find_tile<BM, BN>(p, blockIdx.x, 0);
  Warp warp;
  main_loop(p, tile, warp);
  store_warp_tile(p, tile, warp);
  store_row_sums(p, tile, warp, strips);
}

extern "C" __global__ void add_strips(const float* strips, float* sums, int m, int n) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m) return;
  float sum = 0;
  for (int strip = 0; strip < ceil_div(n, WN); ++strip) sum += strips[size_t(strip) * m + row];
  sums[row] = sum;
}
