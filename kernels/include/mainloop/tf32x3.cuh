// 3xTF32: an f32 as the sum of two tf32 numbers. Then a·b = high·high + high·low + low·high, but
// for a low·low that is too small to matter.
#pragma once
#include "problem.cuh"
#include "ptx.cuh"

// Adding half of the last place that stays rounds to nearest. Tensor cores ignore the bits below.
constexpr unsigned TF32_HALF_PLACE = 0x1000, TF32_BITS = 0xffffe000;

__device__ inline void split_tf32(unsigned bits, unsigned& high, unsigned& low) {
  high = (bits + TF32_HALF_PLACE) & TF32_BITS;
  const float rest = __uint_as_float(bits) - __uint_as_float(high);
  low = __float_as_uint(rest) + (isnan(rest) ? 0 : TF32_HALF_PLACE);
}

template <class Fragment>
__device__ void split_fragment(const Fragment& whole, Fragment& high, Fragment& low) {
  for (int i = 0; i < 4; ++i) split_tf32(whole.r[i], high.r[i], low.r[i]);
}

// The low part of a number under about 1e-35 is subnormal, and tf32 then keeps too few of its bits.
// Scaling up by a power of two saves them, and rounds nothing.
constexpr float TF32_SCALE = 1024;

template <class Fragment>
__device__ Fragment scaled(Fragment fragment, float factor = TF32_SCALE) {
  for (unsigned& r : fragment.r) r = __float_as_uint(__uint_as_float(r) * factor);
  return fragment;
}

// What mma.cu does in place of one instruction.
template <class A, class B>
__device__ void mma_3xtf32(float (&acc)[4], const A& a, const B& b, int side) {
  A a_high, a_low;
  B b_high, b_low;
  split_fragment(scaled(a), a_high, a_low);
  split_fragment(scaled(b), b_high, b_low);
  // Tensor cores truncate as they add, so the long sum is left to ordinary additions.
  float product[4] = {};
  mma_m16n8k8_tf32(product, a_low.r, b_high.r + 2 * side);
  mma_m16n8k8_tf32(product, a_high.r, b_low.r + 2 * side);
  mma_m16n8k8_tf32(product, a_high.r, b_high.r + 2 * side);
  for (int i = 0; i < 4; ++i) acc[i] += product[i] * (1 / (TF32_SCALE * TF32_SCALE));
}

template <class Config>
constexpr bool IS_TF32 = Config::format == TF32 || Config::format == TF32X3;

// Rounding to tf32, or scaling up, can turn a huge number into an infinity. So a sum that is not
// finite is made again, slowly, in plain f32. `acc` is a warp's 16 rows from (top, left) of D on.
// With B_IS_SPLIT, B's n columns of high parts are followed by n columns of scaled low parts.
template <class Config, bool B_IS_SPLIT, int COUNT>
__device__ void redo_in_f32(const typename Config::Params& p, const Tile& tile, float* acc, int top,
                            int left) {
  float total[4] = {};  // one addition each is the quickest test of many values
#pragma unroll
  for (int i = 0; i < COUNT; ++i) total[i % 4] += acc[i];
  if (!__any_sync(0xffffffff, !isfinite(total[0] + total[1] + total[2] + total[3]))) return;

  auto b = [&](int col, int k) { return *p.b_of(tile.batch).at(Config::b_k_major, col, k); };
  float sums[COUNT];  // in local memory, since registers cannot be indexed by a variable
  memcpy(sums, acc, sizeof sums);
#pragma unroll 1
  for (int i = 0, lane = threadIdx.x % 32; i < COUNT; ++i) {
    const int row = top + i / 2 % 2 * 8 + lane / 4, col = left + i / 4 * 8 + lane % 4 * 2 + i % 2;
    if (isfinite(sums[i]) || row >= p.m || col >= p.n) continue;
    float sum = 0;
#pragma unroll 1
    for (int k = tile.k_begin; k < tile.k_end && !isnan(sum); ++k)
      sum += *p.a_of(tile.batch).at(Config::a_k_major, row, k) *
             (B_IS_SPLIT ? b(col, k) + b(p.n + col, k) * (1 / TF32_SCALE) : b(col, k));
    sums[i] = sum;
  }
  memcpy(acc, sums, sizeof sums);
}
