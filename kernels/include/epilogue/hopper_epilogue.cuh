// Three ways for a consumer warp of hopper.cu to store its 16×bn part of a tile. The last two leave
// it in shared memory for TMA, so that the warp can start on the next tile. Each warp has its own
// staging area and never waits for another.
#pragma once
#include "epilogue.cuh"
#include "hopper_ptx.cuh"
#include "hopper_tf32.cuh"

// A consumer warp holds a strip of 16 rows, or two if the tile is 256 rows high.
template <class Config>
constexpr int STRIPS = Config::bm == 256 ? 2 : 1;

// Pair `index` of a lane's accumulator is two neighbours in a row. They come as runs of N.
template <class Acc, int N>
__device__ void pair_as_runs(Run<Acc, N> (&runs)[2 / N], const Acc* acc, int index, int top,
                             int left) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 2; ++i) {
    runs[i / N].row = top + index % 2 * 8 + lane / 4;
    runs[i / N].col = left + index / 2 * 8 + lane % 4 * 2 + i / N;
    runs[i / N].values.at[i % N] = acc[2 * index + i];
  }
}

// The way that always works: each lane stores its own pairs, and the warp waits for them to leave.
template <class Config, class Epilogue>
struct DirectStore {
  using Acc = typename Config::Acc;
  using Stored = Pick<Config::parallel_split, typename Config::Out, Acc>;
  static constexpr int N = Epilogue::RUN > 1 ? 2 : 1, STAGING_BYTES = 8, BOX_COLS = 0;
  const TensorMap& map;
  char* const staging;

  __device__ DirectStore(const TensorMap& map, char* staging) : map(map), staging(staging) {}

  __device__ void take(const Epilogue& epilogue, const Acc* acc, int top, int first_pair = 0) {
#pragma unroll
    for (int index = first_pair; index < Config::bn / 4; ++index) {
      Run<Acc, N> runs[2 / N];
      pair_as_runs(runs, acc, index, top, epilogue.tile.col);
      epilogue.store(runs);
    }
  }
  __device__ void store_more() {}  // once for each step of the next tile's main loop
  __device__ void drain() {}       // after the last tile

  // A pair as it is to lie in memory. It is one run of two, or two runs of one.
  __device__ static Vector<Stored, 2> finished(const Epilogue& e, const Acc* acc, int i, int top) {
    Run<Acc, N> runs[2 / N];
    pair_as_runs(runs, acc, i, top, e.tile.col);
    if constexpr (Config::parallel_split) {
      return runs[0].values;
    } else {
      return {e.apply_functor(runs[0]).at[0], e.apply_functor(runs[1 / N]).at[1 % N]};
    }
  }
};

// The quickest way, for a D that a tensor map can describe: boxes of 16 rows by 128 bytes' worth of
// columns. If D is column-major, stmatrix turns each box over. All SMs finish their tiles together,
// and memory cannot take so much at once. So if another tile follows, half of the boxes wait in
// registers, if there are some to spare, and leave during its main loop.
template <class Config, class Epilogue, bool COLUMN_MAJOR = false>
struct BoxStore : DirectStore<Config, Epilogue> {
  using DirectStore<Config, Epilogue>::DirectStore;
  using Stored = typename DirectStore<Config, Epilogue>::Stored;
  static constexpr int FULL_COLS = 128 / sizeof(Stored), EVEN = Config::bn / 16 * 16;
  // A box that is turned over may be narrower, and so leave fewer columns to be stored directly.
  static constexpr int BOX_COLS = !COLUMN_MAJOR        ? FULL_COLS
                                  : Config::persistent ? smaller(FULL_COLS, EVEN & -EVEN)
                                                       : EVEN;
  static constexpr int BOX_BYTES = 16 * BOX_COLS * sizeof(Stored);
  static constexpr int BOXES = Config::bn / BOX_COLS, PAIRS = BOX_COLS / 4;
  static constexpr int FULL_BOXES = Config::bm == 192 || Config::bm + Config::bn > 384 ? 1 : 2;
  static constexpr int BUFFERS =
      Config::persistent ? FULL_BOXES * FULL_COLS / BOX_COLS : STRIPS<Config> * BOXES;
  static constexpr int STAGING_BYTES = BUFFERS * BOX_BYTES;
  static constexpr bool MAY_HOLD =
      Config::persistent && !A_IN_REGISTERS<Config> && !Config::promotes;
  static constexpr int HELD =
      MAY_HOLD && STRIPS<Config> * BOXES > BUFFERS ? STRIPS<Config> * BOXES / 2 : 0;
  static_assert(BOXES > 0, "a tile must be at least one box wide");
  static_assert(!COLUMN_MAJOR || sizeof(Stored) == 2, "stmatrix transposes only 16-bit elements");
  using Box = Vector<Stored, 2>[PAIRS];  // one lane's share

  Box held[HELD ? HELD : 1];
  int next = BOXES, buffer = 0, top, left, z;

  __device__ void take(const Epilogue& epilogue, const typename Config::Acc* acc, int first_row) {
    if (Config::grouped_m && first_row + 16 > epilogue.tile.row_end)  // a box would spoil the next
      return DirectStore<Config, Epilogue>::take(epilogue, acc, first_row);
    store_held();
    top = first_row, left = epilogue.tile.col, next = BOXES - HELD;
    z = Config::parallel_split ? epilogue.plane()
                               : z_of<Stored>(epilogue.p.d_offset(epilogue.tile.batch));
#pragma unroll
    for (int i = 0; i < BOXES; ++i) {
      Box& box = held[max(0, i - (BOXES - HELD))];  // the early ones just pass through held[0]
#pragma unroll
      for (int j = 0; j < PAIRS; ++j) box[j] = this->finished(epilogue, acc, i * PAIRS + j, top);
      if (i < BOXES - HELD) store(box, i);
    }
    DirectStore<Config, Epilogue>::take(epilogue, acc, top, BOXES * PAIRS);  // less than a box
  }

  __device__ void store_more() {
    if (next >= BOXES) return;
#pragma unroll
    for (int i = 0; i < HELD; ++i)  // registers cannot be indexed by a variable
      if (next == BOXES - HELD + i) store(held[i], BOXES - HELD + i);
    ++next;
  }

  __device__ void store_held() {
#pragma unroll 1
    while (HELD > 0 && next < BOXES) store_more();
  }

  __device__ void drain() { store_held(), wait_for_stores<0>(); }

  __device__ void store(const Box& pairs, int index) {
    const int lane = threadIdx.x % 32, col = left + index * BOX_COLS;
    char* const box = this->staging + buffer * BOX_BYTES;
    buffer = buffer + 1 < BUFFERS ? buffer + 1 : 0;
    if constexpr (Config::persistent) {
      if (lane == 0) wait_for_stores<BUFFERS - 1>();
      __syncwarp();  // TMA has read what this place held before
    }
    fill(box, pairs, lane);
    fence_async_proxy();
    __syncwarp();  // the box is whole
    if (lane == 0) tma_store(this->map, COLUMN_MAJOR ? top : col, COLUMN_MAJOR ? col : top, z, box);
  }

  // Rows have the 128-byte swizzle, and columns, which are 32 bytes long, the 32-byte one.
  __device__ static void fill(char* box, const Box& pairs, int lane) {
    auto place = [&](int row, int col) {
      const int byte = COLUMN_MAJOR ? col * 32 + (row * 2 ^ col / 4 % 2 * 16)
                                    : row * 128 + (col * sizeof(Stored) ^ row % 8 * 16);
      return reinterpret_cast<Stored*>(box + byte);
    };
#pragma unroll
    for (int j = 0; j < PAIRS; j += sizeof(Stored) == 2 ? 4 : 1) {
      const auto& four = reinterpret_cast<const unsigned (&)[4]>(pairs[j]);
      if constexpr (COLUMN_MAJOR) {
        stmatrix_transposed(place(lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8) + j * 4 * 16, four);
      } else if constexpr (sizeof(Stored) == 2) {
        stmatrix(place(lane % 16, j * 4 + lane / 16 * 8), four);
      } else {
        store_vector(place(j % 2 * 8 + lane / 4, j / 2 * 8 + lane % 4 * 2), pairs[j]);
      }
    }
  }
};

// For rows that start anywhere. Each is staged with the same misalignment that it has in D, so TMA
// can move its whole 16-byte chunks. The four lanes that hold it store its two ends.
template <class Config, class Epilogue>
struct RowStore : DirectStore<Config, Epilogue> {
  using DirectStore<Config, Epilogue>::DirectStore;
  using Stored = typename DirectStore<Config, Epilogue>::Stored;
  static constexpr int COLS = 512 / sizeof(Stored), CHUNK = 16 / sizeof(Stored);
  using Row = Stored[COLS + CHUNK];
  static constexpr int STAGING_BYTES = 8 * sizeof(Row);

  __device__ void take(const Epilogue& epilogue, const typename Config::Acc* acc, int top) {
    const auto& p = epilogue.p;
    const int lane = threadIdx.x % 32, first_col = epilogue.tile.col;
#pragma unroll
    for (int piece = 0; piece < 2 * ceil_div(Config::bn, COLS); ++piece) {
      const int half = piece % 2, left = piece / 2 * COLS, row = top + 8 * half + lane / 4;
      Stored* const to =
          p.d.at(row, first_col + left, Config::vector_store) + p.d_offset(epilogue.tile.batch);
      const int shift = size_t(to) / sizeof(Stored) % CHUNK, width = min(COLS, Config::bn - left);
      Stored* const staged = reinterpret_cast<Row*>(this->staging)[lane / 4] + shift;

      wait_for_stores<0>();
      __syncwarp();  // what these rows held before has been read
#pragma unroll
      for (int col = 0; col < COLS && left + col < Config::bn; col += 8) {
        const auto pair = this->finished(epilogue, acc, (left + col) / 4 + half, top);
        staged[col + lane % 4 * 2] = pair.at[0];
        staged[col + lane % 4 * 2 + 1] = pair.at[1];
      }
      fence_async_proxy();
      __syncwarp();  // the rows are whole

      const int cols = row < epilogue.tile.row_end ? max(0, min(width, p.n - first_col - left)) : 0;
      const int head = min(cols, (CHUNK - shift) % CHUNK), body = (cols - head) / CHUNK * CHUNK;
      if (lane % 4 == 0 && body > 0) bulk_store(to + head, staged + head, body * sizeof(Stored));
      for (int i = 0; i < CHUNK; i += 4) {
        const int first = i + lane % 4, last = head + body + first;
        if (first < head) to[first] = staged[first];
        if (last < cols) to[last] = staged[last];
      }
    }
  }

  __device__ void drain() { wait_for_stores<0>(); }
};
