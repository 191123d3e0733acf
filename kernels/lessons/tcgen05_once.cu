// One tcgen05.mma: 128×16 by 16×32. Needs sm_100a, and has run on the simulator only.
// A and B are f16 with K contiguous, and D is row-major f32. Launch one block of 128 threads.

#include "tcgen05.cuh"

constexpr int M = 128, N = 32;

extern "C" __global__ void __launch_bounds__(128) once(const int4* a, const int4* b, float* d) {
  __shared__ int4 a_tile[2][M], b_tile[2][N];  // each row's two 16-byte chunks lie apart
  __shared__ Barrier done;
  __shared__ unsigned sums;  // an address in tensor memory

  const int row = threadIdx.x, warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(sums, N);
  if (threadIdx.x == 0) done.init(1);
  for (int chunk = 0; chunk < 2; ++chunk) {
    a_tile[chunk][row] = a[2 * row + chunk];
    if (row < N) b_tile[chunk][row] = b[2 * row + chunk];
  }
  fence_async_proxy();
  fence_before_barrier();
  __syncthreads();
  fence_after_barrier();

  if (threadIdx.x == 0) {
    mma_f16(sums, shared_descriptor(a_tile, UNSWIZZLED, 8 * 16, sizeof(a_tile[0])),
            shared_descriptor(b_tile, UNSWIZZLED, 8 * 16, sizeof(b_tile[0])), f16_product(M, N),
            false);
    commit(done);
  }
  done.wait(0);
  __syncwarp();
  fence_after_barrier();

  for (int column = 0; column < N; column += 8) {
    float values[8];
    load_columns(values, sums + (32 * warp << 16) + column);
    wait_for_columns();
    for (int i = 0; i < 8; ++i) d[row * N + column + i] = values[i];
  }
  fence_before_barrier();
  __syncthreads();  // every warp has read its sums
  if (warp == 0) free_columns(sums, N);
}
