// A matrix times a vector. Each element of A is used once, so there is nothing to tile for: the
// whole job is to read A at the speed of memory. A block takes BM rows and one column of B.
#include "claim.cuh"
#include "epilogue.cuh"

#ifndef BM  // the stage passes its own settings; these serve when the file is loaded alone
constexpr int BM = 8, A_VECTOR = 1, B_VECTOR = 1;
#endif
#ifndef B_IS_ONES  // a product with ones sums the rows of A
#define B_IS_ONES 0
#endif

// One load of A brings ROWS×DEPTH elements. Neighbouring threads load neighbours.
constexpr int ROWS = A_K_MAJOR ? 1 : A_VECTOR, DEPTH = A_K_MAJOR ? A_VECTOR : 1;
constexpr int THREADS = 256, THREADS_M = BM / ROWS, THREADS_K = THREADS / THREADS_M;
static_assert(BM % ROWS == 0 && THREADS % THREADS_M == 0 && BM <= THREADS,
              "BM must be a power of two, of at least one load and at most 256");

__device__ inline Vector<In, DEPTH> load_b(Operand b, int k, int col) {
  if (!B_IS_ONES && B_K_MAJOR && B_VECTOR >= DEPTH)
    return load_vector<DEPTH>(b.data + col * b.pitch + k);
  Vector<In, DEPTH> values;
#pragma unroll
  for (int i = 0; i < DEPTH; ++i)
    values.at[i] =
        B_IS_ONES ? In(1.0f) : b.data[B_K_MAJOR ? col * b.pitch + k + i : (k + i) * b.pitch + col];
  return values;
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) gemm(const Params p) {
  __shared__ Acc shares[THREADS_K][BM + 1];
  const Tile tile = find_tile<BM, 1>(p, blockIdx.x, claim_slice(p));
  const int top = (A_K_MAJOR ? threadIdx.x / THREADS_K : threadIdx.x % THREADS_M) * ROWS;
  const int share = A_K_MAJOR ? threadIdx.x % THREADS_K : threadIdx.x / THREADS_M;
  const int row = tile.row + top;

  wait_for_earlier_kernels();
  Acc sums[ROWS] = {};
  if (row < p.m) {
#pragma unroll 4
    for (int k = tile.k_begin + share * DEPTH; k < tile.k_end; k += THREADS_K * DEPTH) {
      const auto a =
          load_vector<A_VECTOR>(p.a.data + (A_K_MAJOR ? row * p.a.pitch + k : k * p.a.pitch + row));
      const auto b = load_b(p.b, k, tile.col);
#pragma unroll
      for (int i = 0; i < A_VECTOR; ++i) sums[i / DEPTH] += Acc(a.at[i]) * Acc(b.at[i % DEPTH]);
    }
  }
#pragma unroll
  for (int i = 0; i < ROWS; ++i) shares[share][top + i] = sums[i];
  __syncthreads();  // every share is in

  // Now each row goes to neighbouring lanes, who add up its shares and pool what they find.
  constexpr int LANES = THREADS / BM < 32 ? THREADS / BM : 32;
  const int own = threadIdx.x / LANES, lane = threadIdx.x % LANES;
  Acc total = 0;
  if (own < BM) {
#pragma unroll
    for (int i = 0; i < THREADS_K; i += LANES) total += shares[i + lane][own];
  }
#pragma unroll
  for (int apart = LANES / 2; apart > 0; apart /= 2)
    total += __shfl_xor_sync(0xffffffff, total, apart);

  const Turn turn(p, tile);
  Run<1> result[1] = {{tile.row + own, tile.col, {total}}};
  if (own < BM && lane == 0) store_runs(p, tile, result);
}
