// A GEMM as a library builds it, on the ordinary arithmetic units. The work is cut three times:
//   a block  computes BM×BN of D from BM×BK and BK×BN tiles in shared memory,
//   a warp   computes WM×WN of the block's tile,
//   a thread computes TM×TN of the warp's tile, in registers.
#include "claim.cuh"
#include "epilogue.cuh"

#ifndef BM  // the stage passes its own tile sizes; these serve when the file is loaded alone
constexpr int BM = 128, BN = 128, BK = 8, WM = 32, WN = 64, TM = 8, TN = 8, BLOCKS_PER_SM = 1;
#endif
#ifndef A_VECTOR  // elements in one load from global memory, as each operand's alignment allows
constexpr int A_VECTOR = 1, B_VECTOR = 1;
#endif

constexpr int V = 16 / sizeof(Acc);  // elements in one load from shared memory
constexpr int LANES_M = WM / TM, LANES_N = WN / TN, THREADS = (BM / WM) * (BN / WN) * 32;
static_assert(BM % WM == 0 && BN % WN == 0, "warp tiles must cover the block tile exactly");
static_assert(WM % TM == 0 && WN % TN == 0 && LANES_M * LANES_N == 32 && LANES_M % 2 == 0,
              "32 thread tiles, in an even number of rows, must cover the warp tile exactly");
static_assert(TM % V == 0 && TN % V == 0, "a thread tile's sides must be multiples of 16 bytes");
static_assert(BK % 4 == 0, "BK must be a multiple of 4");
static_assert(THREADS <= 1024, "a block has at most 1024 threads");

// The arithmetic, kept apart from the loop so that other kernels can swap it.
struct MultiplyAdd {
  static constexpr int UNROLL = BK;
  __device__ static Acc zero() { return 0; }
  __device__ Acc prepare(In x) { return Acc(x); }  // once for each element that a block loads
  __device__ static Acc step(Acc sum, Acc a, Acc b) { return sum + a * b; }
};

// Both operands lie in shared memory with K as the slow index, so that a thread reads V of its
// rows or columns at once. The padding spreads a transposing store over the banks.
template <int EXTENT>
using SharedTile = Acc[BK][EXTENT + V];
struct Buffer {
  SharedTile<BM> a;
  SharedTile<BN> b;
};
extern __shared__ __align__(16) Buffer buffers[];  // two: one is read while the other is filled

// Carries one operand's tiles from global to shared memory in two moves, with a stop in registers
// between them. The arithmetic goes on while the first, slow move is under way.
template <int EXTENT, bool K_MAJOR, int N>
struct Loader {
  static constexpr int PER_LINE = (K_MAJOR ? BK : EXTENT) / N, VECTORS = EXTENT * BK / N;
  static constexpr int LOADS = ceil_div(VECTORS, THREADS);
  const In* next[LOADS];
  long long tile_step;
  Vector<In, N> held[LOADS] = {};

  // Where this thread's load i lies within the tile.
  __device__ static int id(int i) { return threadIdx.x + i * THREADS; }
  __device__ static bool exists(int i) { return VECTORS % THREADS == 0 || id(i) < VECTORS; }
  __device__ static int line(int i) { return unsigned(id(i)) / PER_LINE; }
  __device__ static int along(int i) { return unsigned(id(i)) % PER_LINE * N; }
  __device__ static int mn(int i) { return K_MAJOR ? line(i) : along(i); }
  __device__ static int k(int i) { return K_MAJOR ? along(i) : line(i); }

  __device__ Loader(Operand x, int first, int size, int k_begin)
      : tile_step(K_MAJOR ? BK : BK * x.pitch) {
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      // Past the edge, load the tile's first row or column again. Those results are never stored.
      const int at = first + (mn(i) < size - first ? mn(i) : 0), depth = k_begin + k(i);
      next[i] = x.data + (K_MAJOR ? at * x.pitch + depth : depth * x.pitch + at);
    }
  }

  __device__ void fetch(int k_left) {
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      if (exists(i) && k(i) < k_left) held[i] = load_vector<N>(next[i]);
      next[i] += tile_step;
    }
  }

  template <class Math>
  __device__ void stash(SharedTile<EXTENT>& tile, Math& math) const {
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      if (!exists(i)) continue;
      Vector<Acc, N> values;
#pragma unroll
      for (int j = 0; j < N; ++j) values.at[j] = math.prepare(held[i].at[j]);
      if constexpr (K_MAJOR) {
#pragma unroll
        for (int j = 0; j < N; ++j) tile[k(i) + j][mn(i)] = values.at[j];
      } else {
        store_vector(&tile[k(i)][mn(i)], values);
      }
    }
  }
};

// A thread's TM×TN results. Its rows come in runs of V that interleave with the other lanes',
// and so do its columns: a warp's reads of shared memory then fall in different banks.
struct ThreadTile {
  Acc acc[TM][TN];
  Acc sums[SUM_A ? TM : TN] = {};
  Vector<Acc, V> a[2][TM / V], b[2][TN / V];  // one step's fragments, and the next step's

  // Neighbouring lanes pair up, because a pair that reads the same 16 bytes is served as one.
  const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp / (BN / WN) * WM + (lane / (2 * LANES_N) * 2 + lane % 2) * V;
  const int left = warp % (BN / WN) * WN + lane / 2 % LANES_N * V;
  __device__ int row(int i) const { return top + i / V * (LANES_M * V) + i % V; }
  __device__ int col(int j) const { return left + j / V * (LANES_N * V) + j % V; }

  __device__ void fill(Acc value) {
#pragma unroll
    for (int i = 0; i < TM * TN; ++i) acc[i / TN][i % TN] = value;
  }

  __device__ void load(int set, const Buffer& buffer, int k) {
#pragma unroll
    for (int i = 0; i < TM; i += V) a[set][i / V] = load_vector<V>(&buffer.a[k][row(i)]);
#pragma unroll
    for (int j = 0; j < TN; j += V) b[set][j / V] = load_vector<V>(&buffer.b[k][col(j)]);
  }

  // An outer product: TM + TN values give TM·TN steps.
  template <class Math>
  __device__ void multiply(int set) {
#pragma unroll
    for (int i = 0; i < TM; ++i) {
#pragma unroll
      for (int n = 0; n < TN; ++n) {
        const int j = i % 2 ? TN - 1 - n : n;  // to and fro: each reuses one of the last's inputs
        const Acc x = a[set][i / V].at[i % V], y = b[set][j / V].at[j % V];
        acc[i][j] = Math::step(acc[i][j], x, y);
        if (SUM_A && j == 0) sums[i] += x;
        if (SUM_B && i == 0) sums[j] += y;
      }
    }
  }
};

// The main loop. It takes exactly one step for each k, in ascending order.
template <class Math>
__device__ void main_loop(const Params& p, const Tile& tile, ThreadTile& thread, Math& math) {
  Loader<BM, A_K_MAJOR, A_VECTOR> a(p.a, tile.row, p.m, tile.k_begin);
  Loader<BN, B_K_MAJOR, B_VECTOR> b(p.b, tile.col, p.n, tile.k_begin);
  int k_left = tile.k_end - tile.k_begin, current = 0;
  a.fetch(k_left);
  b.fetch(k_left);
  a.stash(buffers[0].a, math);
  b.stash(buffers[0].b, math);
  __syncthreads();  // the first tiles are whole
  thread.load(0, buffers[0], 0);

  for (; k_left >= BK; k_left -= BK) {
    a.fetch(k_left - BK);
    b.fetch(k_left - BK);
#pragma unroll Math::UNROLL
    for (int k = 0; k < BK; ++k) {
      if (k == BK - 1) {
        current ^= 1;
        a.stash(buffers[current].a, math);
        b.stash(buffers[current].b, math);
        __syncthreads();  // the next tiles are whole, and nobody will read the old ones again
      }
      thread.load((k + 1) % 2, buffers[current], (k + 1) % BK);
      thread.multiply<Math>(k % 2);
    }
  }

#pragma unroll 1
  for (int k = 0; k < k_left; ++k) {  // what is left of K after the last whole tile
    thread.load(0, buffers[current], k);
    thread.multiply<Math>(0);
  }
}

__device__ inline void store_tile(const Params& p, const Tile& tile, const ThreadTile& thread) {
  const Turn turn(p, tile);
#pragma unroll
  for (int i = 0; i < TM; ++i) {
    Run<RUN> runs[TN / RUN];
#pragma unroll
    for (int j = 0; j < TN; ++j) {
      if (j % RUN == 0) runs[j / RUN] = {tile.row + thread.row(i), tile.col + thread.col(j)};
      runs[j / RUN].values.at[j % RUN] = thread.acc[i][j];
    }
    store_runs(p, tile, runs);
  }

  if (!owns_sums(tile) || (SUM_A ? thread.left : thread.top) != 0) return;
#pragma unroll
  for (int i = 0; i < (SUM_A ? TM : TN); ++i)
    store_sum(p, tile, SUM_A ? tile.row + thread.row(i) : tile.col + thread.col(i), thread.sums[i]);
}

template <class Math>
__device__ void register_tile_gemm(const Params& p) {
  const Tile tile = find_tile<BM, BN>(p, blockIdx.x, claim_slice(p));
  ThreadTile thread;
  thread.fill(Math::zero());
  Math math;
  wait_for_earlier_kernels();
  main_loop(p, tile, thread, math);
  store_tile(p, tile, thread);
}

#ifndef OWN_KERNEL  // a file that includes this one brings its own arithmetic and entry point
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  register_tile_gemm<MultiplyAdd>(p);
}
#endif
