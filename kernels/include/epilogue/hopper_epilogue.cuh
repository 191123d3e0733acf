// Three ways for a consumer warp of hopper.cu to store its 16×BN part of a tile. The first two
// leave it in shared memory for the copy engine, so that the warp can start on the next tile.
// Each warp has its own staging area and never waits for another.
#pragma once
#include "epilogue.cuh"
#include "hopper_ptx.cuh"

#if PARALLEL_SPLIT
using Stored = Acc;
#else
using Stored = Out;
#endif
using Accumulator = Acc[BN / 2];

constexpr int BOX_COLS = 128 / sizeof(Stored);  // a box is 16 rows of 128 bytes, swizzled
constexpr int ROW_COLS = 512 / sizeof(Stored), CHUNK_COLS = 16 / sizeof(Stored);

enum { IN_PAIRS, IN_BOXES, IN_ROWS };  // the values of TMA_STORE

struct Staging {
  Stored elements[TMA_STORE == IN_ROWS ? 8 * (ROW_COLS + CHUNK_COLS) : 2 * 16 * BOX_COLS];

  __device__ char* box(int i) { return reinterpret_cast<char*>(elements) + i % 2 * 16 * 128; }
  __device__ Stored* row(int i) { return elements + i * (ROW_COLS + CHUNK_COLS); }
};

// Pair `index` of a lane's accumulator is two neighbours in a row. They come as runs of N.
template <int N>
__device__ void pair_as_runs(Run<N> (&runs)[2 / N], const Accumulator& acc, int index, int top,
                             int left) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    runs[i / N].row = top + index % 2 * 8 + lane / 4;
    runs[i / N].col = left + index / 2 * 8 + lane % 4 * 2 + i / N;
    runs[i / N].values.at[i % N] = acc[2 * index + i];
  }
}

// The same pair, as it is to be stored.
__device__ inline Vector<Stored, 2> finished_pair(const Params& p, const Accumulator& acc,
                                                  int index, int top, int left) {
  constexpr int N = RUN > 1 ? 2 : 1;
  Run<N> runs[2 / N];
  pair_as_runs(runs, acc, index, top, left);
#if PARALLEL_SPLIT
  return runs[0].values;
#else
  return {apply_epilogue(p, runs[0]).at[0], apply_epilogue(p, runs[1 / N]).at[1 % N]};
#endif
}

// The quickest way, for a D that a tensor map can describe. All SMs finish their tiles together,
// and memory cannot take so much at once. So half of a tile's boxes wait in registers, if there
// are some to spare, and leave one by one during the next tile's main loop.
template <bool SPARE_REGISTERS>
struct BoxQueue {
  static constexpr int BOXES = TMA_STORE == IN_BOXES ? BN / BOX_COLS : 0, PAIRS = BOX_COLS / 4;
  static constexpr int HELD = SPARE_REGISTERS && BOXES > 2 ? BOXES / 2 : 0;
  using Box = Vector<Stored, 2>[PAIRS];  // one lane's share

  const TensorMap& map;
  Staging& staging;
  Box held[HELD ? HELD : 1];
  int next = BOXES, top, left, slice;

  __device__ BoxQueue(const TensorMap& map, Staging& staging) : map(map), staging(staging) {}

  __device__ void take(const Params& p, const Tile& tile, const Accumulator& acc, int first_row) {
    store_all();
    top = first_row, left = tile.col, slice = tile.slice, next = BOXES - HELD;
#pragma unroll
    for (int i = 0; i < BOXES; ++i) {
      Box& box = held[max(0, i - (BOXES - HELD))];
#pragma unroll
      for (int j = 0; j < PAIRS; ++j) box[j] = finished_pair(p, acc, i * PAIRS + j, top, left);
      if (i < BOXES - HELD) store(box, i);
    }
  }

  __device__ void store_next() {
    if (HELD > 0 && next < BOXES) {
#pragma unroll
      for (int i = 0; i < HELD; ++i)  // registers cannot be indexed by a variable
        if (next == BOXES - HELD + i) store(held[i], BOXES - HELD + i);
      ++next;
    }
  }

  __device__ void store_all() {
#pragma unroll 1
    while (HELD > 0 && next < BOXES) store_next();
  }

  __device__ void store(const Box& pairs, int index) {
    const int lane = threadIdx.x % 32;
    if (lane == 0) index == 0 && BOXES % 2 ? wait_for_stores<0>() : wait_for_stores<1>();
    __syncwarp();  // the copy engine has read what this place held before
    auto place = [&](int row, int col) {
      return staging.box(index) + row * 128 + (col * sizeof(Stored) ^ row % 8 * 16);
    };
    if constexpr (sizeof(Stored) == 2) {
#pragma unroll
      for (int j = 0; j < PAIRS; j += 4)
        stmatrix(place(lane % 16, j * 4 + lane / 16 * 8),
                 reinterpret_cast<const unsigned (&)[4]>(pairs[j]));
    } else {
#pragma unroll
      for (int j = 0; j < PAIRS; ++j)
        store_vector(
            reinterpret_cast<Stored*>(place(j % 2 * 8 + lane / 4, j / 2 * 8 + lane % 4 * 2)),
            pairs[j]);
    }
    fence_async_proxy();
    __syncwarp();  // the box is whole
    if (lane == 0) tma_store(map, left + index * BOX_COLS, top, slice, staging.box(index));
  }
};

// For rows that start anywhere. Each is staged with the same misalignment that it has in D, so the
// copy engine can move its whole 16-byte chunks. The four lanes that hold it store its two ends.
__device__ inline void store_rows(const Params& p, const Tile& tile, Staging& staging,
                                  const Accumulator& acc, int top) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int piece = 0; piece < 2 * ceil_div(BN, ROW_COLS); ++piece) {
    const int half = piece % 2, left = piece / 2 * ROW_COLS, row = top + 8 * half + lane / 4;
    Stored* const to = reinterpret_cast<Stored*>(p.d.at(row, tile.col + left));
    const int shift = size_t(to) / sizeof(Stored) % CHUNK_COLS;
    Stored* const staged = staging.row(lane / 4) + shift;

    wait_for_stores<0>();
    __syncwarp();  // what these rows held before has been read
#pragma unroll
    for (int col = 0; col < ROW_COLS && left + col < BN; col += 8) {
      const auto pair = finished_pair(p, acc, (left + col) / 4 + half, top, tile.col);
      staged[col + lane % 4 * 2] = pair.at[0];
      staged[col + lane % 4 * 2 + 1] = pair.at[1];
    }
    fence_async_proxy();
    __syncwarp();  // the rows are whole

    const int cols = row < p.m ? max(0, min(min(ROW_COLS, BN - left), p.n - tile.col - left)) : 0;
    const int head = min(cols, (CHUNK_COLS - shift) % CHUNK_COLS);
    const int body = (cols - head) / CHUNK_COLS * CHUNK_COLS;
    if (lane % 4 == 0 && body > 0) bulk_store(to + head, staged + head, body * sizeof(Stored));
#pragma unroll
    for (int i = 0; i < CHUNK_COLS; i += 4) {
      const int first = i + lane % 4, last = head + body + first;
      if (first < head) to[first] = staged[first];
      if (last < cols) to[last] = staged[last];
    }
  }
}

// The way that always works: each lane stores its own pairs, and the warp waits for them to leave.
__device__ inline void store_pairs(const Params& p, const Tile& tile, const Accumulator& acc,
                                   int top) {
  constexpr int N = RUN > 1 ? 2 : 1;
#pragma unroll
  for (int index = 0; index < BN / 4; ++index) {
    Run<N> runs[2 / N];
    pair_as_runs(runs, acc, index, top, tile.col);
    store_runs(p, tile, runs);
  }
}
