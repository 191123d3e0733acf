// Tensor cores at their simplest: a warp computes a 16×16 tile of D straight from global memory.
// A and D are row-major, B has K contiguous, and M, N and K must be multiples of 16.
// Launch with one warp a block and one block for each 16×16 tile of D.
#include <mma.h>

#ifndef SUM  // the type of the running sums
#define SUM float
#endif
#ifndef OUT  // the type of D
#define OUT half
#endif

namespace wmma = nvcuda::wmma;

extern "C" __global__ void gemm(const half* a, const half* b, OUT* d, int m, int n, int k) {
  const size_t top = blockIdx.y * 16, left = blockIdx.x * 16;

  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_part;
  wmma::fragment<wmma::accumulator, 16, 16, 16, SUM> acc;
  wmma::fill_fragment(acc, 0);

  for (int k0 = 0; k0 < k; k0 += 16) {
    wmma::load_matrix_sync(a_part, a + top * k + k0, k);
    wmma::load_matrix_sync(b_part, b + left * k + k0, k);
    wmma::mma_sync(acc, a_part, b_part, acc);
  }

  // A fragment can be stored only in its own type, so the sums stop here on their way to D.
  __shared__ __align__(32) SUM sums[16 * 16];
  wmma::store_matrix_sync(sums, acc, 16, wmma::mem_row_major);
  __syncwarp();  // every lane's sums have arrived
  for (int i = threadIdx.x; i < 16 * 16; i += 32) d[(top + i / 16) * n + left + i % 16] = sums[i];
}
