// 8x32x16 bf16 tiles padded in shared memory, and a gate computed in bf16 pairs.
#include <cuda_bf16.h>
#include <mma.h>
namespace wm = nvcuda::wmma;
using bf16 = __nv_bfloat16;
using bf162 = __nv_bfloat162;

// One warp a block. The weights are n by k, and n is even.
extern "C" __global__ void wmma_wide_bf16(const bf16* x, const bf16* w, const bf162* bias, bf162* y,
                                          bf16* gated, int m, int n, int k) {
  __shared__ __align__(32) bf16 xs[8][24], ws[32][24];
  __shared__ __align__(32) float ys[8][36];
  const int lane = threadIdx.x, top = blockIdx.y * 8, left = blockIdx.x * 32;
  const bf16 zero = __float2bfloat16(0.f);

  wm::fragment<wm::accumulator, 8, 32, 16, float> acc;
  wm::fill_fragment(acc, 0.f);
  for (int base = 0; base < k; base += 16) {
    for (int r = lane / 16, c = lane % 16; r < 32; r += 2) {
      if (r < 8) xs[r][c] = top + r < m && base + c < k ? x[(top + r) * k + base + c] : zero;
      ws[r][c] = left + r < n && base + c < k ? w[(left + r) * k + base + c] : zero;
    }
    __syncwarp();
    wm::fragment<wm::matrix_a, 8, 32, 16, bf16, wm::row_major> a;
    wm::fragment<wm::matrix_b, 8, 32, 16, bf16, wm::col_major> b;
    wm::load_matrix_sync(a, xs[0], 24);
    wm::load_matrix_sync(b, ws[0], 24);
    wm::mma_sync(acc, a, b, acc);
    __syncwarp();
  }
  wm::store_matrix_sync(ys[0], acc, 36, wm::mem_row_major);
  __syncwarp();

  for (int r = lane / 16, c = lane % 16 * 2; r < 8 && top + r < m && left + c < n; r += 2) {
    const int at = ((top + r) * n + left + c) / 2;
    bf162 v = __float22bfloat162_rn(*reinterpret_cast<float2*>(&ys[r][c]));
    v = __hfma2(v, __float2bfloat162_rn(0.75f), bias[(left + c) / 2]);
    y[at] = __hmax2(v, __hmul2(v, __floats2bfloat162_rn(0.1f, 0.2f)));
    const bf162 decay = h2exp(__hneg2(__habs2(v)));
    gated[at] = v.x > v.y ? v.x / (bf16(1.f) + decay.y) : hsqrt(__habs(v.y)) - decay.x;
  }
}
