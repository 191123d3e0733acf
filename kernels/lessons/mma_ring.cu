// mma_plain.cu with another main loop: later tiles are on their way while one is multiplied.
// Needs Ampere (sm_80). Launch it like mma_plain.cu, with 32768 bytes of shared memory a stage.

#define SWIZZLE 1
#define MMA_K 16
#define OWN_KERNEL
#include "mma_plain.cu"

#ifndef STAGES
#define STAGES 3
#endif
static_assert(STAGES >= 2, "one stage is filled while another is read, so STAGES is at least 2");
static_assert(__CUDA_ARCH__ >= 800, "cp.async needs Ampere, compute capability 8.0");

struct Stage {
  Tile<BM> a;
  Tile<BN> b;
};
extern __shared__ Stage ring[];

template <int TILE_ROWS>
__device__ void start_copy(Tile<TILE_ROWS>& tile, const half* from, size_t k) {
#pragma unroll
  for (int first = 0; first < TILE_ROWS; first += THREADS / CHUNKS) {
    const int row = first + threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
    copy_async(tile.at(row, chunk), &from[row * k + 8 * chunk]);
  }
}

// Asks for the tiles number t along K, as one group of copies.
__device__ void fetch(int t, const half* a_rows, const half* b_columns, int k) {
  if (t < k / BK) {
    start_copy(ring[t % STAGES].a, a_rows + t * BK, k);
    start_copy(ring[t % STAGES].b, b_columns + t * BK, k);
  }
  commit_copies();  // past the end the group is empty, which keeps the count of groups regular
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    gemm(const half* a, const half* b, half* d, int m, int n, int k) {
  const size_t row = blockIdx.y * BM, col = blockIdx.x * BN;

  Warp warp;
  for (int t = 0; t < STAGES - 1; ++t) fetch(t, a + row * k, b + col * k, k);
  for (int t = 0; t < k / BK; ++t) {
    wait_for_copies<STAGES - 2>();  // this thread's share of tile t has landed
    __syncthreads();                // so has everyone's, and nobody still reads tile t - 1
    fetch(t + STAGES - 1, a + row * k, b + col * k, k);  // into the stage that held tile t - 1
    warp.multiply(ring[t % STAGES].a, ring[t % STAGES].b);
  }
  warp.store(d + row * n + col, n);
}
