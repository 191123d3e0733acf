// Near-f32 accuracy from three tf32 products, with the operands split inside their fragments.
#include <mma.h>
using namespace nvcuda;

template <typename Use, typename Order>
struct Split {
  wmma::fragment<Use, 16, 16, 8, wmma::precision::tf32, Order> big, small;

  __device__ Split(const float* tile, unsigned stride) {
    wmma::load_matrix_sync(big, tile, stride);
#pragma unroll
    for (int t = 0; t < big.num_elements; t++) {
      const float whole = big.x[t];
      big.x[t] = wmma::__float_to_tf32(whole);
      small.x[t] = wmma::__float_to_tf32(whole - big.x[t]);
    }
  }
};

// Two warps make a 32x16 tile. The result reuses the operands' shared memory.
extern "C" __global__ void wmma_split_tf32(const float* a, const float* b, float* d, int m, int n,
                                           int k) {
  extern __shared__ __align__(128) float stage[];
  float *as = stage, *bs = stage + 32 * 8;
  const int warp = threadIdx.x >> 5, top = blockIdx.y * 32, left = blockIdx.x * 16;

  wmma::fragment<wmma::accumulator, 16, 16, 8, float> acc;
  wmma::fill_fragment(acc, 0.f);
  for (int base = 0; base < k; base += 8) {
    for (int i = threadIdx.x; i < 32 * 8; i += 64)
      as[i] = top + i / 8 < m && base + i % 8 < k ? a[(top + i / 8) * k + base + i % 8] : 0;
    for (int i = threadIdx.x; i < 8 * 16; i += 64)
      bs[i] = base + i / 16 < k && left + i % 16 < n ? b[(base + i / 16) * n + left + i % 16] : 0;
    __syncthreads();
    Split<wmma::matrix_a, wmma::row_major> x(as + warp * 16 * 8, 8);
    Split<wmma::matrix_b, wmma::row_major> y(bs, 16);
    wmma::mma_sync(acc, x.small, y.big, acc);
    wmma::mma_sync(acc, x.big, y.small, acc);
    wmma::mma_sync(acc, x.big, y.big, acc);
    __syncthreads();
  }
  wmma::store_matrix_sync(stage + warp * 16 * 16, acc, 16, wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 32 * 16; i += 64)
    if (top + i / 16 < m && left + i % 16 < n) d[(top + i / 16) * n + left + i % 16] = stage[i];
}
