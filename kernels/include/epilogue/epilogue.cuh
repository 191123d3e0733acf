// How sums in registers become elements of D. Every library kernel ends here, so scaling, edges,
// strides and split-K are written once.
#pragma once
#include "params.cuh"
#include "ptx.cuh"

#ifndef HAS_C  // without it C is never read
#define HAS_C 0
#endif
#ifndef PARALLEL_SPLIT  // slices of K write their own partial results, and `finish` adds them up
#define PARALLEL_SPLIT 0
#endif
#ifndef SERIAL_SPLIT  // slices of K take turns to add to one partial result
#define SERIAL_SPLIT 0
#endif

// The epilogue functor sees each element of A·B once, when its sum is complete. To fuse something
// else, define a struct like this one, and EPILOGUE as its name, before including this file.
struct LinearCombination {
  __device__ Acc operator()(const Params& p, Acc product, Acc c, int row, int col) const {
    return HAS_C ? p.alpha * product + p.beta * c : p.alpha * product;
  }
};
#ifndef EPILOGUE
#define EPILOGUE LinearCombination
#endif

// N neighbours in a row of A·B. RESULT_RUN is the longest such run that D takes in one store,
// and RUN the longest that a main kernel can store, whose target may be the partial results.
template <int N>
struct Run {
  int row, col;
  Vector<Acc, N> values;
};
constexpr int RESULT_RUN = VECTOR_STORE ? 16 / sizeof(Acc) : 1;
constexpr int RUN = PARALLEL_SPLIT ? 16 / sizeof(Acc) : RESULT_RUN;

template <int N>
__device__ bool inside(const Params& p, const Run<N>& run) {
  return run.row < p.m && run.col < p.n;
}

template <int N>
__device__ Vector<Out, N> apply_epilogue(const Params& p, const Run<N>& run) {
  Vector<Out, N> c{}, d;
  if (HAS_C && inside(p, run)) c = load_vector<N>(p.c.at(run.row, run.col));
#pragma unroll
  for (int i = 0; i < N; ++i)
    d.at[i] = Out(EPILOGUE{}(p, run.values.at[i], Acc(c.at[i]), run.row, run.col + i));
  return d;
}

template <int N, int COUNT>
__device__ void store_results(const Params& p, const Run<N> (&runs)[COUNT]) {
  // D may be C, so the compiler cannot move a load above a store. Loading all of C first lets
  // those loads travel together.
  Vector<Out, N> d[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) d[i] = apply_epilogue(p, runs[i]);
#pragma unroll
  for (int i = 0; i < COUNT; ++i)
    if (inside(p, runs[i])) store_vector(p.d.at(runs[i].row, runs[i].col), d[i]);
}

#include "split_k.cuh"

// What a main loop calls with its sums. Runs past the edge of D are dropped.
template <int N, int COUNT>
__device__ void store_runs(const Params& p, const Tile& tile, Run<N> (&runs)[COUNT]) {
  if (SERIAL_SPLIT && tile.slice > 0) {
#pragma unroll
    for (Run<N>& run : runs) add_partial(p, 0, run);
  }
  if (PARALLEL_SPLIT || (SERIAL_SPLIT && tile.slice < p.slices - 1)) {
#pragma unroll
    for (Run<N>& run : runs) store_partial(p, PARALLEL_SPLIT ? tile.slice : 0, run);
  } else if constexpr (!PARALLEL_SPLIT) {
    store_results(p, runs);
  }
}

// The same for the sum along K of row `index` of A, or of column `index` of B.
__device__ inline void store_sum(const Params& p, const Tile& tile, int index, Acc sum) {
  if (index >= sum_count(p)) return;
  if (PARALLEL_SPLIT) {
    *partial_sum(p, tile.slice, index) = sum;
  } else {
    p.sums[index] = SERIAL_SPLIT && tile.slice > 0 ? p.sums[index] + sum : sum;
  }
}
