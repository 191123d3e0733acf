// GEMV: a matrix times a vector. Each element of A is used once, so there is nothing to tile for:
// the whole job is to read A at the speed of memory. A block takes bm rows and one column of B.
#include "epilogue.cuh"
#include "scheduler.cuh"

constexpr int THREADS = 256;

template <class Config, int DEPTH, class In>
__device__ Vector<In, DEPTH> load_b(Operand<In> b, int col, int k) {
  auto at = [&](int i) { return b.at(Config::b_k_major, col, k + i); };
  Vector<In, DEPTH> values;
  for (int i = 0; i < DEPTH; ++i) values.at[i] = Config::b_is_ones ? In(1.0f) : *at(i);
  const bool is_vector = !Config::b_is_ones && Config::b_k_major && Config::b_vector >= DEPTH;
  return is_vector ? load_vector<DEPTH>(at(0)) : values;
}

template <class Config, class Scheduler, class Epilogue, class Acc = typename Config::Acc>
__device__ void gemv(const typename Config::Params& p) {
  // One load of A brings ROWS×DEPTH elements. Neighbouring threads load neighbours.
  constexpr bool BY_K = Config::a_k_major;
  constexpr int N = Config::a_vector, ROWS = BY_K ? 1 : N, DEPTH = BY_K ? N : 1;
  constexpr int THREADS_M = Config::bm / ROWS, THREADS_K = THREADS / THREADS_M;
  static_assert(Config::bm % ROWS == 0 && THREADS % THREADS_M == 0 && Config::bm <= THREADS,
                "BM must be a power of two, of at least one load and at most 256");
  __shared__ Acc shares[THREADS_K][Config::bm + 1];
  const Tile tile = Scheduler{p}.current();
  const int top = (BY_K ? threadIdx.x / THREADS_K : threadIdx.x % THREADS_M) * ROWS;
  const int share = BY_K ? threadIdx.x % THREADS_K : threadIdx.x / THREADS_M;
  const int row = tile.row + top;

  wait_for_earlier_kernels<Config::pdl>();
  Acc sums[ROWS] = {};
  if (row < p.m) {
#pragma unroll 4
    for (int k = tile.k_begin + share * DEPTH; k < tile.k_end; k += THREADS_K * DEPTH) {
      const auto a = load_vector<N>(p.a_of(tile.batch).at(BY_K, row, k));
      const auto b = load_b<Config, DEPTH>(p.b_of(tile.batch), tile.col, k);
      for (int i = 0; i < N; ++i) sums[i / DEPTH] += Acc(a.at[i]) * Acc(b.at[i % DEPTH]);
    }
  }
  for (int i = 0; i < ROWS; ++i) shares[share][top + i] = sums[i];
  __syncthreads();  // every share is in

  // Now each row goes to neighbouring lanes, who add up its shares and pool what they find.
  constexpr int LANES = smaller(THREADS / Config::bm, 32);
  const int own = threadIdx.x / LANES, lane = threadIdx.x % LANES;
  Acc total = 0;
  if (own < Config::bm) {
#pragma unroll
    for (int i = 0; i < THREADS_K; i += LANES) total += shares[i + lane][own];
  }
  for (int apart = LANES / 2; apart > 0; apart /= 2)
    total += __shfl_xor_sync(0xffffffff, total, apart);

  const Epilogue epilogue{p, tile};
  Run<Acc, 1> result[1] = {{tile.row + own, tile.col, {total}}};
  if (own < Config::bm && lane == 0) epilogue.store(result);
}

// ---- The instance. matmul passes its own macros, so only gl.load ever sees these defaults.
#ifndef BM
constexpr int BM = 8, B_IS_ONES = 0;  // a product with ones sums the rows of A
#endif
#include "params.cuh"

struct Config : CallConfig {
  static constexpr int bm = BM, bn = 1, bk = a_vector, b_is_ones = B_IS_ONES;
};
using Output = Epilogue<Config, EPILOGUE>;

extern "C" __global__ void __launch_bounds__(THREADS, 4) gemm(const Params p) {
  gemv<Config, Scheduler<Config>, Output>(p);
}
EXPORT_GEMM(Config, Output, THREADS, 0);
