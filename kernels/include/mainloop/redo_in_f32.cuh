// On its way to the tensor cores an f32 is rounded, and for tf32x3 also scaled up. Either can turn
// a huge number into an infinity. So a sum that is not finite is made again, slowly, in plain f32.
#pragma once
#include "params.cuh"

constexpr bool MAY_OVERFLOW = TYPE == TF32 || TYPE == TF32X3;

// The low part of a number under about 1e-35 is subnormal, and tf32 then keeps too few of its bits.
// Scaling up by a power of two saves them, and rounds nothing.
template <class Fragment>
__device__ Fragment scaled(Fragment fragment, float factor) {
#pragma unroll
  for (unsigned& r : fragment.r) r = __float_as_uint(__uint_as_float(r) * factor);
  return fragment;
}

template <bool K_MAJOR>
__device__ float global_element(Operand x, int mn, int k) {
  return x.data[K_MAJOR ? mn * x.pitch + k : k * x.pitch + mn];
}

// `b_at(col, k)` reads an element of B.
template <class ElementOfB>
__device__ void redo_in_f32(const Params& p, const Tile& tile, int row, int col, Acc& sum,
                            ElementOfB b_at) {
  if (isfinite(float(sum)) || row >= p.m || col >= p.n) return;
  float again = 0;
#pragma unroll 1
  for (int k = tile.k_begin; k < tile.k_end && !isnan(again); ++k)
    again += global_element<A_K_MAJOR>(p.a, row, k) * b_at(col, k);
  sum = again;
}

// One addition each is the quickest test of many values.
template <class Accumulators>
__device__ bool all_finite(const Accumulators& acc) {
  float total[4] = {};
#pragma unroll
  for (int i = 0; i < sizeof acc / sizeof(Acc); ++i)
    total[i % 4] += reinterpret_cast<const Acc*>(&acc)[i];
  return isfinite(total[0] + total[1] + total[2] + total[3]);
}
