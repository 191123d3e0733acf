// The main loop that wmma.cu, dmma.cu and mma.cu share. Tiles travel from global memory through a
// ring of STAGES buffers in shared memory, and fragments from there through two sets of registers.
//
// The including file defines the tile sizes, the layouts ATile and BTile, and a Warp with
//   STEP_K              the depth of its instruction,
//   load(set, stage, k) which fills one set of fragments,
//   multiply(set)       which adds their product to its WM×WN accumulator,
//   spill(slab, row)    which puts 16 rows of that accumulator in a slab.
#pragma once
#include "claim.cuh"
#include "redo_in_f32.cuh"
#include "slab.cuh"

constexpr int WARPS_N = BN / WN, THREADS = (BM / WM) * WARPS_N * 32;
static_assert(BM % WM == 0 && BN % WN == 0, "warp tiles must cover the block tile exactly");
static_assert(WM % 16 == 0 && WN % 16 == 0, "a warp tile's sides must be multiples of 16");
static_assert(THREADS <= 1024, "a block has at most 1024 threads");
static_assert(STAGES >= 2, "one stage is filled while another is read, so STAGES is at least 2");

struct Stage {
  ATile a;
  BTile b;
};
union Shared {
  Stage stages[STAGES];
  Slab<WN> slabs[THREADS / 32];  // once the main loop is over
};
extern __shared__ __align__(128) char shared_bytes[];

__device__ inline Shared& shared() { return *reinterpret_cast<Shared*>(shared_bytes); }
__device__ inline int warp_top() { return threadIdx.x / 32 / WARPS_N * WM; }
__device__ inline int warp_left() { return threadIdx.x / 32 % WARPS_N * WN; }

// Copies one operand's tiles, 16 bytes at a time. Whatever lies past an edge arrives as zeros.
// A line of the operand must be a whole number of such chunks, or be padded to one with zeros.
template <class SharedTile>
struct Copier {
  static constexpr int CHUNK = 16 / sizeof(In), PER_LINE = SharedTile::WIDTH / CHUNK;
  static constexpr int LINES_AT_ONCE = THREADS / PER_LINE;
  static constexpr int COPIES = SharedTile::LINES / LINES_AT_ONCE;
  static_assert(SharedTile::WIDTH % CHUNK == 0 && THREADS % PER_LINE == 0 &&
                    SharedTile::LINES % LINES_AT_ONCE == 0,
                "a tile's 16-byte chunks must divide evenly among the block's threads");

  int line = threadIdx.x / PER_LINE, along = threadIdx.x % PER_LINE * CHUNK;
  const In* from;
  unsigned pitch;
  int lines_left, elements_left;  // between this thread's first chunk and the two edges

  __device__ Copier(Operand x, int first, int size, const Tile& tile) : pitch(x.pitch) {
    constexpr bool K_MAJOR = SharedTile::K_MAJOR;
    const int first_line = (K_MAJOR ? first : tile.k_begin) + line;
    const int first_element = (K_MAJOR ? tile.k_begin : first) + along;
    from = x.data + first_line * x.pitch + first_element;
    lines_left = (K_MAJOR ? size : tile.k_end) - first_line;
    elements_left = (K_MAJOR ? tile.k_end : size) - first_element;
  }

  // Starts part `part` of PARTS of this thread's copies.
  template <int PARTS>
  __device__ void copy(SharedTile& to, int part) const {
#pragma unroll
    for (int i = 0; i < COPIES; ++i) {
      const int down = i * LINES_AT_ONCE;
      if (i * PARTS / COPIES != part) continue;
      copy_async(to.in_line(line, along, down), from + size_t(pitch) * down,
                 down < lines_left && elements_left > 0);
    }
  }

  __device__ void advance() {
    from += SharedTile::K_MAJOR ? BK : size_t(pitch) * BK;
    (SharedTile::K_MAJOR ? elements_left : lines_left) -= BK;
  }
};

struct Ring {
  Copier<ATile> a;
  Copier<BTile> b;
  int reading = 0, filling = STAGES - 1;
};

// Multiplies the stage that is being read, and starts to fill the one that was read last.
template <class Warp>
__device__ void multiply_stage(Ring& ring, Warp& warp) {
  constexpr int STEPS = BK / Warp::STEP_K;
  static_assert(BK % (2 * Warp::STEP_K) == 0, "BK must be an even number of instructions deep");
  Stage* const stages = shared().stages;
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    if (step == STEPS - 1) {
      ring.a.advance();
      ring.b.advance();
      commit_copies();
      wait_for_copies<STAGES - 2>();
      __syncthreads();  // the next stage has landed, and nobody will read this one again
      ring.filling = ring.reading;
      ring.reading = ring.reading == STAGES - 1 ? 0 : ring.reading + 1;
    }
    warp.load((step + 1) % 2, stages[ring.reading], (step + 1) % STEPS * Warp::STEP_K);
    // A few copies in each step, so that the tensor cores never wait for a long run of them.
    ring.a.copy<STEPS - 1>(stages[ring.filling].a, step);
    ring.b.copy<STEPS - 1>(stages[ring.filling].b, step);
    warp.multiply(step % 2);
  }
}

__device__ inline Ring start_ring(const Params& p, const Tile& tile) {
  Stage* const stages = shared().stages;
  Ring ring = {{p.a, tile.row, p.m, tile}, {p.b, tile.col, p.n, tile}};
  wait_for_earlier_kernels();
#pragma unroll
  for (int stage = 0; stage < STAGES - 1; ++stage) {  // fill the ring but for one stage
    ring.a.copy<1>(stages[stage].a, 0);
    ring.b.copy<1>(stages[stage].b, 0);
    ring.a.advance();
    ring.b.advance();
    commit_copies();
  }
  wait_for_copies<STAGES - 2>();
  __syncthreads();  // every thread's share of the first stage has landed
  return ring;
}

template <class Warp>
__device__ void main_loop(const Params& p, const Tile& tile, Warp& warp) {
  Ring ring = start_ring(p, tile);
  warp.load(0, shared().stages[0], 0);
#pragma unroll 1
  for (int k = tile.k_begin; k < tile.k_end; k += BK) multiply_stage(ring, warp);
  wait_for_copies<0>();
  __syncthreads();  // the ring is idle, so the slabs may take its place
}

__device__ inline void redo_overflows(const Params& p, const Tile& tile, Slab<WN>& slab, int top,
                                      int left) {
  auto b_at = [&](int col, int k) { return global_element<B_K_MAJOR>(p.b, col, k); };
  __syncwarp();  // every lane has put its values
#pragma unroll 1
  for (int i = threadIdx.x % 32; i < 16 * WN; i += 32)
    redo_in_f32(p, tile, top + i / WN, left + i % WN, slab.values[i / WN][i % WN], b_at);
}

template <class Warp>
__device__ void store_warp_tile(const Params& p, const Tile& tile, const Warp& warp,
                                Slab<WN>* slabs = shared().slabs) {
  Slab<WN>& slab = slabs[threadIdx.x / 32];
  bool has_overflows = false;
  if constexpr (MAY_OVERFLOW) has_overflows = __any_sync(0xffffffff, !all_finite(warp.acc));
#pragma unroll
  for (int row = 0; row < WM; row += 16) {
    warp.spill(slab, row);
    const int top = tile.row + warp_top() + row, left = tile.col + warp_left();
    if (has_overflows) redo_overflows(p, tile, slab, top, left);
    slab.store(p, tile, top, left);
  }
}

template <class Warp>
__device__ void pipelined_gemm(const Params& p) {
  const Tile tile = find_tile<BM, BN>(p, blockIdx.x, claim_slice(p));
  Warp warp;
  main_loop(p, tile, warp);
  const Turn turn(p, tile);
  store_warp_tile(p, tile, warp);
}
