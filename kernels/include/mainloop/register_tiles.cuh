// A GEMM as a library builds it, on the CUDA cores. The work is cut three times:
//   a block  computes bm×bn of D from bm×bk and bk×bn tiles in shared memory,
//   a warp   computes wm×wn of the block's tile,
//   a thread computes tm×tn of the warp's tile, in registers.
// registers.cu, dp4a.cu and semiring.cu each run it with their own arithmetic.
#pragma once
#include "epilogue.cuh"

template <class Config>
struct MultiplyAdd {
  using Acc = typename Config::Acc;
  static constexpr int UNROLL = Config::bk;
  __device__ static Acc zero() { return 0; }
  __device__ Acc prepare(typename Config::In x) { return Acc(x); }  // once, as a block loads x
  __device__ static Acc step(Acc sum, Acc a, Acc b) { return sum + a * b; }
};

// Both operands lie in shared memory with K as the slow index, so that a thread reads several of
// its rows or columns at once. The padding spreads a transposing store over the banks.
template <class Config>
struct Buffer {
  typename Config::Acc a[Config::bk][Config::bm + Config::padding];
  typename Config::Acc b[Config::bk][Config::bn + Config::padding];
};

extern __shared__ __align__(16) char buffer_bytes[];

// Carries one operand's tiles from global to shared memory in two moves, with a stop in registers
// between them. The arithmetic goes on while the first, slow move is under way.
template <class In, int EXTENT, int DEPTH, bool K_MAJOR, int N, int THREADS>
struct Loader {
  static constexpr int PER_ROW = (K_MAJOR ? DEPTH : EXTENT) / N, VECTORS = EXTENT * DEPTH / N;
  static constexpr int LOADS = ceil_div(VECTORS, THREADS);
  const In* next[LOADS];
  long long tile_step;
  Vector<In, N> held[LOADS] = {};

  // Where this thread's load i lies within the tile.
  __device__ static int id(int i) { return threadIdx.x + i * THREADS; }
  __device__ static bool exists(int i) { return VECTORS % THREADS == 0 || id(i) < VECTORS; }
  __device__ static int row(int i) { return unsigned(id(i)) / PER_ROW; }
  __device__ static int along(int i) { return unsigned(id(i)) % PER_ROW * N; }
  __device__ static int mn(int i) { return K_MAJOR ? row(i) : along(i); }
  __device__ static int k(int i) { return K_MAJOR ? along(i) : row(i); }

  __device__ Loader(Operand<In> x, int first, int size, int k_begin)
      : tile_step(K_MAJOR ? DEPTH : DEPTH * x.ld) {
    for (int i = 0; i < LOADS; ++i) {
      // Past the edge, load the tile's first row or column again. Those results are never stored.
      const int at = first + (mn(i) < size - first ? mn(i) : 0);
      next[i] = x.at(K_MAJOR, at, k_begin + k(i));
    }
  }

  __device__ void fetch(int k_left) {
    for (int i = 0; i < LOADS; ++i) {
      if (exists(i) && k(i) < k_left) held[i] = load_vector<N>(next[i]);
      next[i] += tile_step;
    }
  }

  template <class Acc, int LD, class Math>
  __device__ void stash(Acc (&tile)[DEPTH][LD], Math& math) const {
    for (int i = 0; i < LOADS; ++i) {
      if (!exists(i)) continue;
      Vector<Acc, N> values;
      for (int j = 0; j < N; ++j) values.at[j] = math.prepare(held[i].at[j]);
      if constexpr (K_MAJOR) {
        for (int j = 0; j < N; ++j) tile[k(i) + j][mn(i)] = values.at[j];
      } else {
        store_vector(&tile[k(i)][mn(i)], values);
      }
    }
  }
};

// A thread's ROWS×COLS results. Its rows come in runs of V that interleave with the other lanes',
// and so do its columns: a warp's reads of shared memory then fall in different banks.
template <class Config>
struct ThreadTile {
  using Acc = typename Config::Acc;
  static constexpr int ROWS = Config::tm, COLS = Config::tn, V = 16 / sizeof(Acc);
  static constexpr int LANES_M = Config::wm / ROWS, LANES_N = Config::wn / COLS;
  static constexpr int WARPS_N = Config::bn / Config::wn, SUMS = Config::sum_a ? ROWS : COLS;
  static_assert(Config::wm % ROWS == 0 && Config::wn % COLS == 0 && LANES_M * LANES_N == 32 &&
                    LANES_M % 2 == 0,
                "32 thread tiles, in an even number of rows, must cover the warp tile exactly");
  static_assert(ROWS % V == 0 && COLS % V == 0 && Config::padding % V == 0,
                "a thread tile's sides, and the padding, must be multiples of 16 bytes");

  Acc acc[ROWS][COLS];
  Acc sums[SUMS] = {};
  Vector<Acc, V> a[2][ROWS / V], b[2][COLS / V];  // one step's fragments, and the next step's

  // Neighbouring lanes pair up, because a pair that reads the same 16 bytes is served as one.
  const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = warp / WARPS_N * Config::wm + (lane / (2 * LANES_N) * 2 + lane % 2) * V;
  const int left = warp % WARPS_N * Config::wn + lane / 2 % LANES_N * V;
  __device__ int row(int i) const { return top + i / V * (LANES_M * V) + i % V; }
  __device__ int col(int j) const { return left + j / V * (LANES_N * V) + j % V; }

  __device__ void fill(Acc value) {
#pragma unroll
    for (int i = 0; i < ROWS * COLS; ++i) acc[i / COLS][i % COLS] = value;
  }

  __device__ void load(int set, const Buffer<Config>& buffer, int k) {
    for (int i = 0; i < ROWS; i += V) a[set][i / V] = load_vector<V>(&buffer.a[k][row(i)]);
    for (int j = 0; j < COLS; j += V) b[set][j / V] = load_vector<V>(&buffer.b[k][col(j)]);
  }

  // An outer product: ROWS + COLS values give ROWS·COLS steps.
  template <class Math>
  __device__ void multiply(int set, Math& math) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
#pragma unroll
      for (int n = 0; n < COLS; ++n) {
        const int j = i % 2 ? COLS - 1 - n : n;  // to and fro: each reuses one of the last's inputs
        const Acc x = a[set][i / V].at[i % V], y = b[set][j / V].at[j % V];
        acc[i][j] = math.step(acc[i][j], x, y);
        if (Config::sum_a && j == 0) sums[i] += x;
        if (Config::sum_b && i == 0) sums[j] += y;
      }
    }
  }

  template <class Epilogue>
  __device__ void store(const Epilogue& epilogue) const {
    constexpr int N = Epilogue::RUN;
    constexpr bool REGROUPS = N == 1 || (Config::parallel_split && COLS > V);
    const Tile& tile = epilogue.tile;
    if constexpr (REGROUPS) __syncthreads();  // `regroup` may take the buffers' place
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
      Run<Acc, N> runs[COLS / N];
#pragma unroll
      for (int j = 0; j < COLS; ++j) {
        if (j % N == 0) runs[j / N] = {tile.row + row(i), tile.col + col(j)};
        runs[j / N].values.at[j % N] = acc[i][j];
      }
      if constexpr (REGROUPS) regroup(runs, i, tile);
      epilogue.store(runs);
    }

    if (!epilogue.owns_sums(tile) || (Config::sum_a ? left : top) != 0) return;
    for (int i = 0; i < SUMS; ++i)
      epilogue.store_sum(Config::sum_a ? tile.row + row(i) : tile.col + col(i), sums[i]);
  }

  // The warp passes row i of all its lanes through shared memory, so that neighbouring lanes store
  // neighbours. Each pair of columns lies there swapped. If sums were stored in order, as vectors,
  // each would share a register bank with its value of B, and most multiply-adds would stall.
  // Split-K stores such vectors too, so its wide tiles also come this way.
  template <int N>
  __device__ void regroup(Run<Acc, N> (&runs)[COLS / N], int i, const Tile& tile) const {
    Acc* const staged = reinterpret_cast<Acc*>(buffer_bytes) + warp * 32 * COLS;
    const unsigned down = top % Config::wm, across = left % Config::wn;  // within the warp's tile
    for (int j = 0; j < COLS; ++j)
      staged[down / V * Config::wn + across + col(j ^ 1) - left] = acc[i][j];
    __syncwarp();  // every lane has put its values
    for (int j = 0; j < COLS / N; ++j) {
      const unsigned id = (32 * j + lane) * N;
      runs[j] = {int(tile.row + row(i) - down + id / Config::wn * V),
                 int(tile.col + left - across + id % Config::wn)};
      for (int n = 0; n < N; ++n) runs[j].values.at[n] = staged[N == 1 ? id ^ 1 : id + (n ^ 1)];
    }
    __syncwarp();  // every lane has read before the next row arrives
  }
};

template <class Config, class Math, class Scheduler, class Epilogue>
struct RegisterTileGemm {
  using Params = typename Config::Params;
  static constexpr int THREADS = Config::bm / Config::wm * (Config::bn / Config::wn) * 32;
  static constexpr int DEPTH = Config::bk;
  // One buffer is read while the other is filled. The epilogue may need room for a row of results.
  static constexpr int SHARED_BYTES =
      larger(2 * sizeof(Buffer<Config>), THREADS* Config::tn * sizeof(typename Config::Acc));
  using In = typename Config::In;
  using ALoader = Loader<In, Config::bm, DEPTH, Config::a_k_major, Config::a_vector, THREADS>;
  using BLoader = Loader<In, Config::bn, DEPTH, Config::b_k_major, Config::b_vector, THREADS>;
  static_assert(Config::bm % Config::wm == 0 && Config::bn % Config::wn == 0,
                "warp tiles must cover the block tile exactly");
  static_assert(DEPTH % 4 == 0, "BK must be a multiple of 4");
  static_assert(THREADS <= 1024, "a block has at most 1024 threads");

  __device__ static void run(const Params& p) {
    const Scheduler scheduler{p};
    if (Config::grouped_m && !scheduler.has_work()) return;
    const Tile tile = scheduler.current();
    ThreadTile<Config> thread;
    thread.fill(Math::zero());
    Math math;
    wait_for_earlier_kernels<Config::pdl>();
    main_loop(p, tile, thread, math);
    thread.store(Epilogue{p, tile});
  }

  // It takes exactly one step for each k, in ascending order.
  template <class Thread, class AnyMath>
  __device__ static void main_loop(const Params& p, const Tile& tile, Thread& thread,
                                   AnyMath& math) {
    ALoader a(p.a_of(tile.batch), tile.row, Config::grouped_m ? tile.row_end : p.m, tile.k_begin);
    BLoader b(p.b_of(tile.batch), tile.col, p.n, tile.k_begin);
    Buffer<Config>* const buffers = reinterpret_cast<Buffer<Config>*>(buffer_bytes);
    int k_left = tile.k_end - tile.k_begin, current = 0;
    a.fetch(k_left), b.fetch(k_left);
    a.stash(buffers[0].a, math), b.stash(buffers[0].b, math);
    __syncthreads();  // the first tiles are whole
    thread.load(0, buffers[0], 0);

    for (; k_left >= DEPTH; k_left -= DEPTH) {
      a.fetch(k_left - DEPTH), b.fetch(k_left - DEPTH);
#pragma unroll AnyMath::UNROLL
      for (int k = 0; k < DEPTH; ++k) {
        if (k == DEPTH - 1) {
          current ^= 1;
          a.stash(buffers[current].a, math), b.stash(buffers[current].b, math);
          __syncthreads();  // the next tiles are whole, and nobody will read the old ones again
        }
        thread.load((k + 1) % 2, buffers[current], (k + 1) % DEPTH);
        thread.multiply(k % 2, math);
      }
    }

#pragma unroll 1
    for (int k = 0; k < k_left; ++k) {  // what is left of K after the last whole tile
      thread.load(0, buffers[current], k);
      thread.multiply(0, math);
    }
  }
};
