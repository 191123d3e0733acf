// D = A·B and the sum of each row of D, from the accumulators of mma.cu's main loop.
// All are f16 and row-major, with N and K multiples of 8. The sums are f32.
// Launch `gemm_with_row_sums` with one block of 128 threads and 48 kB of shared memory for each
// 128×128 tile of D, and then `add_strips` with one thread for each row.

#include "mma.cu"

// A second instance of its templates, beside the one at the foot of that file.
struct Mine : DefaultConfig<F16> {
  static constexpr int bm = 128, bn = 128, bk = 32, wm = 64, wn = 64, stages = 3, vector_store = 1;
};
using Gemm = PipelinedGemm<Mine, Warp<Mine>, Scheduler<Mine>, Epilogue<Mine>>;

// A warp sees one strip of D, wn columns wide. `strips` has M partial sums for each strip.
__device__ inline void store_row_sums(const Mine::Params& p, const Tile& tile,
                                      const Warp<Mine>& warp, float* strips) {
  const int lane = threadIdx.x % 32, left = tile.col + warp.left();
  if (left >= p.n) return;
#pragma unroll
  for (int i = 0; i < Mine::wm / 8; ++i) {
    float sum = 0;  // columns past the edge of D hold zeros, and do no harm
#pragma unroll
    for (const auto& acc : warp.acc[i / 2]) sum += acc[i % 2 * 2] + acc[i % 2 * 2 + 1];
    sum += __shfl_xor_sync(0xffffffff, sum, 1);
    sum += __shfl_xor_sync(0xffffffff, sum, 2);
    const int row = tile.row + warp.top() + 8 * i + lane / 4;
    if (lane % 4 == 0 && row < p.m) strips[size_t(left / Mine::wn) * p.m + row] = sum;
  }
}

extern "C" __global__ void __launch_bounds__(Gemm::THREADS, 2)
    gemm_with_row_sums(const half* a, const half* b, half* d, float* strips, int m, int n, int k) {
  Mine::Params p{};
  p.a = {a, k}, p.b = {b, n}, p.d = {d, n, 1};
  p.m = m, p.n = n, p.k = p.k_per_slice = k, p.slices = 1, p.alpha = 1;

  const Tile tile = Scheduler<Mine>{p}.current();
  Warp<Mine> warp;
  Gemm::main_loop(p, tile, warp);
  Gemm::store({p, tile}, warp);
  store_row_sums(p, tile, warp, strips);
}

extern "C" __global__ void add_strips(const float* strips, float* sums, int m, int n) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m) return;
  float sum = 0;
  for (int strip = 0; strip < ceil_div(n, Mine::wn); ++strip)
    sum += strips[size_t(strip) * m + row];
  sums[row] = sum;
}
