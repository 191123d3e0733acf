// How sums in registers become elements of D, so that scaling, edges, strides and split-K are
// written once. Only hopper.cu has more ways to store, in hopper_epilogue.cuh.
#pragma once
#include "split_k.cuh"

// The epilogue functor sees each element of A·B once, when its sum is complete. To fuse something
// else, write a struct with this operator and give it to `variant(epilogue=...)`. In a copy of a
// kernel's file, define EPILOGUE as its name.
template <class Config>
struct LinearCombination {
  using Acc = typename Config::Acc;
  using Params = typename Config::Params;

  __device__ Acc operator()(const Params& p, Acc product, Acc c, int row, int col) const {
    return Config::has_c ? p.alpha * product + p.beta * c : p.alpha * product;
  }
};

// A warp makes one of these after its main loop, and hands it every sum once.
template <class Config, class Functor = LinearCombination<Config>>
struct Epilogue {
  using Acc = typename Config::Acc;
  using Out = typename Config::Out;
  // The longest run that D takes in one store, and the longest that `store` takes, whose target
  // may be the partial results.
  static constexpr int RESULT_RUN = Config::vector_store ? 16 / sizeof(Acc) : 1;
  static constexpr int RUN = Config::parallel_split ? 16 / sizeof(Acc) : RESULT_RUN;

  const typename Config::Params& p;
  const Tile& tile;
  const Semaphore<Config::serial_split> semaphore{p.semaphores, tile};

  // Runs past the edge of D are dropped.
  template <int N, int COUNT>
  __device__ void store(Run<Acc, N> (&runs)[COUNT]) const {
    static_assert(N <= RUN, "a run is at most Epilogue::RUN long: 1, unless D's rows are aligned");
    if (Config::serial_split && tile.slice > 0) {
#pragma unroll
      for (auto& run : runs) add_partial(p, plane(), run);
    }
    if (Config::parallel_split || (Config::serial_split && tile.slice < p.slices - 1)) {
#pragma unroll
      for (auto& run : runs) store_partial(p, plane(), run);
    } else if constexpr (!Config::parallel_split) {
      store_results(runs);
    }
  }

  template <int N, int COUNT>
  __device__ void store_results(const Run<Acc, N> (&runs)[COUNT]) const {
    // D may be C, so the compiler cannot move a load above a store. Loading all of C first lets
    // those loads travel together.
    Vector<Out, N> d[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) d[i] = apply_functor(runs[i]);
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
      if (contains(runs[i])) store_vector(place(p.d, p.d_offset(tile.batch), runs[i]), d[i]);
  }

  template <int N>
  __device__ Vector<Out, N> apply_functor(const Run<Acc, N>& run) const {
    Vector<Out, N> c{}, d;
    if (Config::has_c && contains(run)) c = load_vector<N>(place(p.c, p.c_offset(tile.batch), run));
    for (int i = 0; i < N; ++i)
      d.at[i] = Out(Functor{}(p, run.values.at[i], Acc(c.at[i]), run.row, run.col + i));
    return d;
  }

  template <class T, int N>
  __device__ T* place(const Matrix<T>& matrix, long long offset, const Run<Acc, N>& run) const {
    return matrix.at(run.row, run.col, Config::vector_store) + offset;
  }

  template <int N>
  __device__ bool contains(const Run<Acc, N>& run) const {
    return Config::grouped_m ? run.row < tile.row_end && run.col < p.n : p.contains(run);
  }

  // Which of split-K's partial results is this tile's. Those of one product lie together.
  __device__ int plane() const {
    return Config::parallel_split ? tile.batch * p.slices + tile.slice : tile.batch;
  }

  // Every tile in a row of tiles sees the same rows of A, so only the first sums them. B likewise.
  __device__ static bool owns_sums(const Tile& tile) {
    return (Config::sum_a && tile.col == 0) || (Config::sum_b && tile.row == 0);
  }

  // Takes the sum along K of row `index` of A, or of column `index` of B.
  __device__ void store_sum(int index, Acc sum) const {
    const int count = Config::sum_a ? p.m : p.n;
    if (index >= count) return;
    if (Config::parallel_split) {
      p.partial_sums[size_t(tile.slice) * count + index] = sum;
    } else {
      p.sums[index] = Config::serial_split && tile.slice > 0 ? p.sums[index] + sum : sum;
    }
  }
};

// Parallel split-K's second kernel, with the products of a batch along the grid's y.
template <class Config, class Epilogue>
__device__ void reduce_batch(const typename Config::Params& p) {
  if constexpr (!Config::batched) {
    reduce_slices<Config, Epilogue>(p);
  } else {
    for (int index = blockIdx.y; index < p.batches; index += gridDim.y) {
      typename Config::Params one = p;
      one.partial += size_t(index) * p.slices * p.m * p.partial_ld;
      one.c.data += p.c_offset(index), one.d.data += p.d_offset(index);
      reduce_slices<Config, Epilogue>(one);
      __syncthreads();  // its shared memory is free again
    }
  }
}

// Epilogue staging. Tensor cores leave each lane with scattered pairs of results. A warp passes
// them through shared memory, 16 rows at a time, so that neighbouring lanes store neighbours.
template <class Acc, int WIDTH>
struct alignas(32) Staging {
  static constexpr int LD = WIDTH + 8;  // the padding puts a fragment's rows in different banks
  Acc values[16][LD];

  // One 8×8 piece of an accumulator: lane l holds two neighbours in row l / 4.
  __device__ void put(int top, int left, Acc first, Acc second) {
    const int lane = threadIdx.x % 32;
    store_vector<2>(&values[top + lane / 4][left + lane % 4 * 2], {first, second});
  }

  // Stores all 16 rows, with the first element at (top, left) of D.
  template <class Epilogue>
  __device__ void store(const Epilogue& epilogue, int top, int left) const {
    constexpr int N = Epilogue::RUN, PER_ROW = WIDTH / N, COUNT = 16 * PER_ROW / 32;
    Run<Acc, N> runs[COUNT];
    __syncwarp();  // every lane has put its values
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const unsigned id = i * 32 + threadIdx.x % 32;
      const int row = id / PER_ROW, col = id % PER_ROW * N;
      runs[i] = {top + row, left + col, load_vector<N>(&values[row][col])};
    }
    __syncwarp();  // every lane has read before the next rows arrive
    epilogue.store(runs);
  }
};
