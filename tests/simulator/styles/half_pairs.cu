// Inference style: two columns a thread, with all of the arithmetic in half and half2.
#include <cuda_fp16.h>

extern "C" __global__ void half_pairs(const half* a, const half2* b, half2* product, half2* gated,
                                      half* folded, int* rounded, half alpha, int m, int pairs,
                                      int k) {
  int pair = threadIdx.x + blockIdx.x * blockDim.x, row = threadIdx.y + blockIdx.y * blockDim.y;
  if (row >= m || pair >= pairs) return;
  const half2 zero = __float2half2_rn(0.f), one = __floats2half2_rn(1.f, 1.f);

  half2 acc = zero;
  for (int i = 0; i < k; ++i) acc = __hfma2(__half2half2(a[row * k + i]), b[i * pairs + pair], acc);
  int at = row * pairs + pair;
  product[at] = __hmul2(acc, __halves2half2(alpha, __hneg(alpha)));

  half2 silu = __h2div(acc, one + h2exp(-__habs2(acc)));
  half2 capped = __hmin2(__hfma2_relu(acc, one, __lowhigh2highlow(acc)), one);
  gated[at] = __hbgt2(acc, zero) ? h2sqrt(acc) : __hfma2(__hlt2(acc, zero), capped, silu);

  half low = __low2half(acc), high = __high2half(acc);
  if (low > high)
    folded[at] = hlog(__hadd(__habs(low), __int2half_rn(2)));
  else if (__hisnan(hsqrt(high)))
    folded[at] = __hadd_sat(__hneg(low), high);
  else
    folded[at] = __hmax(hrcp(high + half(1)), hfloor(high));
  rounded[at] = __half2int_rd(low * half(16)) + __half_as_short(__float2half_rz(float(high) / 3));
}
