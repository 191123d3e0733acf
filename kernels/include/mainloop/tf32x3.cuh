// An f32 as the sum of two tf32 numbers. Then a·b = high·high + high·low + low·high, but for a
// low·low that is too small to matter.
#pragma once

// Adding half of the last place that stays rounds to nearest. Tensor cores ignore the bits below.
constexpr unsigned TF32_HALF_PLACE = 0x1000, TF32_BITS = 0xffffe000;

__device__ inline void split_tf32(unsigned bits, unsigned& high, unsigned& low) {
  high = (bits + TF32_HALF_PLACE) & TF32_BITS;
  const float rest = __uint_as_float(bits) - __uint_as_float(high);
  low = __float_as_uint(rest) + (isnan(rest) ? 0 : TF32_HALF_PLACE);
}

template <class Fragment>
__device__ void split_fragment(const Fragment& whole, Fragment& high, Fragment& low) {
#pragma unroll
  for (int i = 0; i < 4; ++i) split_tf32(whole.r[i], high.r[i], low.r[i]);
}
