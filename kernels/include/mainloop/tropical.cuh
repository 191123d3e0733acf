// Quicker min-plus (SIGN is +1) and max-plus (-1), for the data that they mostly get. Each bets on
// cheap integer instructions, and goes back to the `Exact` arithmetic if the data does not allow.
#pragma once
#include "register_tiles.cuh"

// The checks for an integer infinity cost several instructions a step, and Hopper can add and
// compare in one. So a block bets that its values are small, with a stand-in for infinity that
// cannot overflow.
template <class Config, class Exact, int SIGN>
struct SmallIntegers {
  static constexpr int LIMIT = 1 << 28, FAR = SIGN * (4 * LIMIT - 1), UNROLL = Config::bk;
  unsigned seen = 0;  // a small value plus LIMIT has no bit from 2·LIMIT up

  __device__ int prepare(int x) {
    if (x == Exact::zero()) return FAR;
    seen |= unsigned(x) + LIMIT;
    return x;
  }
  __device__ static int step(int acc, int a, int b) {
    return SIGN > 0 ? __viaddmin_s32(a, b, acc) : __viaddmax_s32(a, b, acc);
  }
};

// Hopper takes the least of three integers in one instruction, but of only two floats. Floats that
// are not negative, as in shortest paths, are ordered as their bits are. Max-plus turns every sign.
template <class Config, int SIGN>
struct FloatsAsIntegers {
  static constexpr int UNROLL = Config::bk;
  bool met_misfit = false;  // a negative number or a NaN

  __device__ float prepare(float x) {
    met_misfit |= !(SIGN * x >= 0);
    return SIGN * x;
  }
};

template <class Config>
struct PairingTile : ThreadTile<Config> {
  using ThreadTile<Config>::multiply, ThreadTile<Config>::V;

  // At an even k the two sets of fragments hold k and k + 1. Both are done then, and none after.
  template <int SIGN>
  __device__ void multiply(int set, FloatsAsIntegers<Config, SIGN>&) {
#pragma unroll
    for (int n = 0; n < Config::tm * Config::tn && set == 0; ++n) {
      const int i = n / Config::tn, j = n % Config::tn;
      auto sum = [&](int s) {
        return __float_as_int(this->a[s][i / V].at[i % V] + this->b[s][j / V].at[j % V]);
      };
      float& acc = this->acc[i][j];
      acc = __int_as_float(__vimin3_s32(__float_as_int(acc), sum(0), sum(1)));
    }
  }
};

template <class Config, class Exact, int SIGN, class Scheduler, class Epilogue>
struct TropicalGemm : RegisterTileGemm<Config, Exact, Scheduler, Epilogue> {
  using Params = typename Config::Params;

  __device__ static void run(const Params& p) {
    const Tile tile = Scheduler{p}.current();
    PairingTile<Config> thread;
    Tile rest = tile;  // what the bet leaves undone
    Exact exact;
    if (!bet(p, rest, thread, exact.zero())) TropicalGemm::main_loop(p, rest, thread, exact);
    thread.store(Epilogue{p, tile});
  }

  __device__ static bool bet(const Params& p, Tile& rest, PairingTile<Config>& thread, int zero) {
    SmallIntegers<Config, Exact, SIGN> quick;
    thread.fill(quick.FAR);
    TropicalGemm::main_loop(p, rest, thread, quick);
    if (__syncthreads_or(quick.seen >= 2 * quick.LIMIT)) return thread.fill(zero), false;
#pragma unroll
    for (int i = 0; i < Config::tm * Config::tn; ++i) {
      int& acc = thread.acc[i / Config::tn][i % Config::tn];
      if (SIGN * acc > 2 * quick.LIMIT) acc = zero;  // only a sum with FAR in it is so large
    }
    return true;
  }

  // K goes by in stretches, each as long as all before it. A misfit spoils nothing: each result is
  // still one of its own sums, so its stretch can simply be done again.
  __device__ static bool bet(const Params& p, Tile& rest, PairingTile<Config>& thread, float zero) {
    FloatsAsIntegers<Config, SIGN> quick;
    thread.fill(SIGN * zero);
    while (const int whole_tiles = (rest.k_end - rest.k_begin) / Config::bk * Config::bk) {
      Tile stretch = rest;
      stretch.k_end = rest.k_begin + min(max(rest.k_begin, 4 * Config::bk), whole_tiles);
      TropicalGemm::main_loop(p, stretch, thread, quick);
      if (__syncthreads_or(quick.met_misfit)) break;
      rest.k_begin = stretch.k_end;
    }
#pragma unroll
    for (int i = 0; i < Config::tm * Config::tn; ++i)
      thread.acc[i / Config::tn][i % Config::tn] *= SIGN;
    return rest.k_begin == rest.k_end;
  }
};
