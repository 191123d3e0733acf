// A quicker f32 min-plus (TROPICAL is +1) or max-plus (-1) for Hopper, which takes the least of
// three integers in one instruction, but of only two floats. Floats of one sign are ordered as
// their bits are, so integer comparisons are exact while one of two things holds:
//   no result and no input is negative, as in shortest paths: the least signed integer wins;
//   every result is negative already: the greatest unsigned integer wins, whatever the inputs.
// Part of semiring.cu.
#pragma once

// Max-plus is min-plus with every sign turned.
struct FloatMinPlus : MultiplyAdd {
  static constexpr int UNROLL = 4;
  __device__ float prepare(float x) { return TROPICAL * x; }
  __device__ static float step(float acc, float a, float b) { return minimum(acc, a + b); }
};

template <bool NEGATIVE>
struct FloatsAsIntegers : MultiplyAdd {
  bool met_misfit = false;  // a NaN, an input that could make one, or a sign that is not allowed

  __device__ float prepare(float x) {
    x *= TROPICAL;
    met_misfit |= !(NEGATIVE ? x > LOWEST : x >= 0);
    return x;
  }

  __device__ static float least(float acc, float x, float y) {
    if (NEGATIVE)
      return __uint_as_float(
          __vimax3_u32(__float_as_uint(acc), __float_as_uint(x), __float_as_uint(y)));
    return __int_as_float(__vimin3_s32(__float_as_int(acc), __float_as_int(x), __float_as_int(y)));
  }

  // At an even k the two sets of fragments hold k and k + 1. Both are done then, and none after.
  __device__ static void two_steps(ThreadTile& t, int set) {
#pragma unroll
    for (int i = 0; i < TM && set == 0; ++i) {
#pragma unroll
      for (int j = 0; j < TN; ++j) {
        auto sum = [&](int s) { return t.a[s][i / V].at[i % V] + t.b[s][j / V].at[j % V]; };
        t.acc[i][j] = least(t.acc[i][j], sum(0), sum(1));
      }
    }
  }
};

template <>
__device__ void ThreadTile::multiply<FloatsAsIntegers<true>>(int set) {
  FloatsAsIntegers<true>::two_steps(*this, set);
}
template <>
__device__ void ThreadTile::multiply<FloatsAsIntegers<false>>(int set) {
  FloatsAsIntegers<false>::two_steps(*this, set);
}

// Says whether the integers served. If not, nothing is lost: each result is still one of its own
// sums, no worse than before, so the same stretch of K can simply be done again.
template <bool NEGATIVE>
__device__ bool try_as_integers(const Params& p, const Tile& stretch, ThreadTile& thread) {
  FloatsAsIntegers<NEGATIVE> math;
  main_loop(p, stretch, thread, math);
  return !__syncthreads_or(math.met_misfit);
}

__device__ inline void tropical_loop(const Params& p, const Tile& tile, ThreadTile& thread) {
  thread.fill(HIGHEST);
  bool met_misfit = false;
  Tile stretch = tile;
  // K goes by in stretches, each as long as all before it, with a look at the signs in between.
  for (; stretch.k_begin < tile.k_end; stretch.k_begin = stretch.k_end) {
    const int left = tile.k_end - stretch.k_begin, whole_tiles = left / BK * BK;
    stretch.k_end =
        stretch.k_begin + (left < BK ? left : min(max(stretch.k_begin, 4 * BK), whole_tiles));
    bool all_negative = true;
#pragma unroll
    for (int i = 0; i < TM * TN; ++i) all_negative &= thread.acc[i / TN][i % TN] < 0;

    bool done = false;
    if (__syncthreads_and(all_negative) && whole_tiles) {
      done = try_as_integers<true>(p, stretch, thread);
    } else if (!met_misfit && whole_tiles) {
      done = try_as_integers<false>(p, stretch, thread);
    }
    if (!done) {
      FloatMinPlus math;
      main_loop(p, stretch, thread, math);
      met_misfit = true;
    }
  }
#pragma unroll
  for (int i = 0; i < TM * TN; ++i) thread.acc[i / TN][i % TN] *= TROPICAL;
}
