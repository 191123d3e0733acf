// Split-K: several blocks share a tile of D, each summing over one slice of K. Slices are always
// added in the same order, so that the same inputs give the same bits. Part of epilogue.cuh.
#pragma once

__device__ inline Acc* partial_at(const Params& p, int slice, int row, int col) {
  return p.partial + (size_t(slice) * p.m + row) * p.partial_pitch + col;
}

template <int N>
__device__ void store_partial(const Params& p, int slice, const Run<N>& run) {
  if (inside(p, run)) store_vector(partial_at(p, slice, run.row, run.col), run.values);
}

template <int N>
__device__ void add_partial(const Params& p, int slice, Run<N>& run) {
  if (!inside(p, run)) return;
  const Vector<Acc, N> partial = load_vector<N>(partial_at(p, slice, run.row, run.col));
#pragma unroll
  for (int i = 0; i < N; ++i) run.values.at[i] += partial.at[i];
}

__device__ inline int sum_count(const Params& p) { return SUM_A ? p.m : p.n; }

__device__ inline Acc* partial_sum(const Params& p, int slice, int index) {
  return p.partial_sums + size_t(slice) * sum_count(p) + index;
}

// Serial split-K. While a Turn lives, this warp alone may touch its part of the tile: it waits
// for the same warp of the slice before, and at the end lets the one after go on.
struct Turn {
  int* counter;
  int slice;

  __device__ Turn(const Params& p, const Tile& tile)
      : counter(p.turns + size_t(tile.index) * 32 + threadIdx.x / 32), slice(tile.slice) {
    while (SERIAL_SPLIT && load_acquire(counter) != slice) {
    }
  }

  __device__ ~Turn() {
    if (!SERIAL_SPLIT) return;
    __syncwarp();  // every lane has stored before one of them says so
    if (threadIdx.x % 32 == 0) store_release(counter, slice + 1);
  }
};

#if PARALLEL_SPLIT
// Parallel split-K's second launch. A run of D belongs to one column of a block's threads, who
// share out the slices: with many slices and a small D, one thread would take too long.
extern "C" __global__ void __launch_bounds__(256) finish(const Params p) {
  __shared__ Vector<Acc, RESULT_RUN> shares[256];
  wait_for_earlier_kernels();
  const size_t runs_per_row = ceil_div(p.n, RESULT_RUN), run_count = p.m * runs_per_row;
  const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;

  // The threads after those of D add up the sums along K.
  const bool is_sum = (SUM_A || SUM_B) && index >= run_count && index - run_count < sum_count(p);
  Run<RESULT_RUN> runs[1] = {{index < run_count ? int(index / runs_per_row) : p.m,
                              int(index % runs_per_row) * RESULT_RUN}};
  Vector<Acc, RESULT_RUN>& total = runs[0].values;
  if (is_sum) {
    for (int slice = threadIdx.y; slice < p.slices; slice += blockDim.y)
      total.at[0] += *partial_sum(p, slice, index - run_count);
  } else if (index < run_count) {
#pragma unroll 8
    for (int slice = threadIdx.y; slice < p.slices; slice += blockDim.y)
      add_partial(p, slice, runs[0]);
  }

  shares[threadIdx.y * blockDim.x + threadIdx.x] = total;
  __syncthreads();  // all shares are in before the first row of threads adds them
  if (threadIdx.y > 0) return;
  for (int y = 1; y < blockDim.y; ++y) {
#pragma unroll
    for (int i = 0; i < RESULT_RUN; ++i) total.at[i] += shares[y * blockDim.x + threadIdx.x].at[i];
  }
  if (is_sum) p.sums[index - run_count] = total.at[0];
  store_results(p, runs);
}
#endif
