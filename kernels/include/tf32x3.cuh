// An f32 as the sum of two tf32 numbers. Then a·b = high·high + high·low + low·high, but for a
// low·low that is too small to matter.
#pragma once

// Adding half of the last place that stays rounds to nearest. Tensor cores ignore the bits below.
constexpr unsigned TF32_HALF_PLACE = 0x1000, TF32_BITS = 0xffffe000;

__device__ inline void split_tf32(unsigned bits, unsigned& high, unsigned& low) {
  const float largest = __uint_as_float(0x7f7fe000), smallest = __uint_as_float(0x2000);
  const float x = __uint_as_float(bits);
  // An infinity or NaN goes in the low part. There it meets only the other operand's high part,
  // which is zero only if that operand is. A low part is often zero, and would make a false NaN.
  const float size = fminf(fabsf(x), largest);
  high = __float_as_uint(copysignf(x == 0 ? size : fmaxf(size, smallest), x));
  // Rounding up leaves a low part of the other sign, and a large one could overflow the wrong way.
  if (size < 1024) high += TF32_HALF_PLACE;
  high &= TF32_BITS;
  low = __float_as_uint(x - __uint_as_float(high));
  if (size < largest) low += TF32_HALF_PLACE;
}

template <class Fragment>
__device__ void split_fragment(const Fragment& whole, Fragment& high, Fragment& low) {
#pragma unroll
  for (int i = 0; i < 4; ++i) split_tf32(whole.r[i], high.r[i], low.r[i]);
}
