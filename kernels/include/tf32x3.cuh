// An f32 as the sum of two tf32 numbers. Then a·b = high·high + high·low + low·high, but for a
// low·low that is too small to matter.
#pragma once

// Adding half of the last place that stays rounds to nearest; tensor cores ignore the bits below.
constexpr unsigned TF32_HALF_PLACE = 0x1000, TF32_BITS = 0xffffe000;

__device__ inline void split_tf32(unsigned bits, unsigned& high, unsigned& low) {
  const float x = __uint_as_float(bits);
  const float size = fabsf(x), smallest = __uint_as_float(0x2000);
  // An infinity or NaN goes in the low part, beside a high part of ±1. It then meets only the
  // other operand's high part, which has that operand's sign and is zero only if the operand is.
  // In the high part it would also meet a low part, of either sign or zero, and give a false NaN.
  const bool finite = size <= __uint_as_float(0x7f7fffff);
  high = __float_as_uint(copysignf(!finite ? 1 : x == 0 ? 0 : fmaxf(size, smallest), x));
  // Rounding up leaves a low part of the other sign. If x is large, that could overflow the wrong
  // way.
  high = (high + (size < 1024 ? TF32_HALF_PLACE : 0)) & TF32_BITS;
  low = __float_as_uint(x - __uint_as_float(high));
  low += size < __uint_as_float(0x7f7fe000) ? TF32_HALF_PLACE : 0;  // never past the largest f32
}

template <class Fragment>
__device__ void split_fragment(const Fragment& whole, Fragment& high, Fragment& low) {
#pragma unroll
  for (int i = 0; i < 4; ++i) split_tf32(whole.r[i], high.r[i], low.r[i]);
}
