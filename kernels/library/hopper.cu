// Hopper's GEMM, for f16, bf16, tf32 and int8. One thread, the producer, keeps a ring of tiles
// filled through the copy engine. Each consumer warpgroup multiplies 64 rows of them with wgmma.
// Blocks stay on their SMs and take tile after tile, and the blocks of a cluster share tiles of B.

#ifndef TYPE  // the stage passes its own settings; these serve when the file is loaded alone
#define TYPE F16
#endif
#ifndef BM
#define BN 256
#define CLUSTER 2
constexpr int BM = 128, BK = 64, STAGES = 4, TMA_STORE = 0;
#endif
#include "params.cuh"
// To fuse an epilogue of your own, define it here. epilogue.cuh says how.
#include "claim.cuh"
#include "hopper_epilogue.cuh"
#include "k_sums.cuh"
#include "redo_in_f32.cuh"
#include "tf32x3.cuh"
#include "wgmma.cuh"

#ifndef ZIGZAG  // turn back at each end, to begin with what is freshest in L2
#define ZIGZAG 1
#endif
#ifndef LOW_SCALE  // for tf32x3: what pack.cu has multiplied the low parts of B by
#define LOW_SCALE 1
#endif
constexpr int STEPS = BK / FRAGMENT_K;
constexpr int CONSUMER_WARPS = BM / 16, THREADS = 32 * CONSUMER_WARPS + 128;
constexpr int B_PARTS = TYPE == TF32X3 ? 2 : 1;  // high and low
static_assert(sizeof(In) < 4 || MAY_OVERFLOW, "TYPE must be F16, BF16, TF32, TF32X3 or INT8");
static_assert(BM == 64 || BM == 128, "BM must be 64 or 128: one or two consumer warpgroups");
static_assert(BK * sizeof(In) % 128 == 0, "BK must be a multiple of the swizzle's 128 bytes");
static_assert(CLUSTER == 1 || CLUSTER == 2 || CLUSTER == 4, "a cluster has 1, 2 or 4 blocks");
static_assert(BN % (8 * CLUSTER) == 0, "each block of a cluster loads a multiple of 8 lines of B");
static_assert(STAGES >= 2, "one stage is filled while another is read, so STAGES is at least 2");
static_assert(B_K_MAJOR || sizeof(In) == 2, "wgmma transposes only 16-bit elements");

struct Stage {
  SwizzledTile<BM, BK, A_K_MAJOR> a;
  SwizzledTile<BN, BK, B_K_MAJOR> b[B_PARTS];
};
struct Shared {
  Stage stages[STAGES];
  Staging staging[CONSUMER_WARPS];
  Barrier full[STAGES], empty[STAGES];
};
struct Maps {
  TensorMap a, b, d;
};

// For a value that all lanes agree on. After a shuffle the compiler knows that they do. It also
// keeps the value, where it would have worked it out later, or again in every step.
__device__ inline int computed_now(int value) { return __shfl_sync(0xffffffff, value, 0); }

// A place in the ring. The phase tells this lap from the last.
struct Cursor {
  int stage = 0, phase = 0;

  __device__ void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }
};

// The producer and the consumers walk the same list. A cluster takes CLUSTER tiles in a column.
template <class Visit>
__device__ void for_each_tile(const Params& p, Visit visit) {
  const unsigned tiles = ceil_div(p.m, BM * CLUSTER) * ceil_div(p.n, BN);
  const unsigned rank = blockIdx.x % CLUSTER;
  for (unsigned work = blockIdx.x / CLUSTER; work < tiles * p.slices; work += gridDim.x / CLUSTER) {
    const bool leads = rank == 0 && threadIdx.x == 0;
    const int slice = claim_slice(p, work % tiles, tiles * CLUSTER, work / tiles, leads);
    Tile tile = find_tile<BM * CLUSTER, BN>(p, work % tiles, slice);
    if (ZIGZAG && tile.row / (GROUP * BM * CLUSTER) % 2) tile.col = (p.n - 1) / BN * BN - tile.col;
    tile.row += rank * BM;
    tile.index = tile.index * CLUSTER + rank;
    visit(tile);
  }
}

// The copy engine is slow to make up the zeros past an edge, so a tile that hangs over the bottom
// loads rows from further up. Those above tile.row belong to another block, and are not stored.
__device__ inline int first_loaded_row(const Params& p, const Tile& tile) {
  return min(tile.row, max(0, ceil_div(p.m, 16) * 16 - BM));
}

// When SHARERS blocks need the same tile, each loads a share of its lines for all of them.
// A box that lies wholly past `size` feeds no stored result, so it too takes data instead of zeros.
template <int SHARERS, class SharedTile>
__device__ void load_tile(SharedTile& to, const TensorMap& map, int mn, int size, int k,
                          Barrier& full) {
  constexpr bool K_MAJOR = SharedTile::K_MAJOR;
  const int line = blockIdx.x % SHARERS * (SharedTile::LINES / SHARERS);
#pragma unroll
  for (int along = 0; along < SharedTile::WIDTH; along += SharedTile::PANEL_WIDTH) {
    const int wanted = mn + (K_MAJOR ? line : along), first = wanted < size ? wanted : mn;
    const int x = K_MAJOR ? k + along : first, y = K_MAJOR ? first : k + line;
    if constexpr (SHARERS == 1) {
      tma_load(to.in_line(0, along), map, x, y, full);
    } else {
      tma_load_multicast(to.in_line(line, along), map, x, y, full, (1 << SHARERS) - 1);
    }
  }
}

__device__ inline void produce(const Params& p, const Maps& maps, Shared& shared) {
  Cursor at;
  bool backwards = false;
  for_each_tile(p, [&](const Tile& tile) {
    const int steps = ceil_div(tile.k_end - tile.k_begin, BK);
#pragma unroll 1
    for (int step = 0; step < steps; ++step, at.advance()) {
      const int k = tile.k_begin + (backwards ? steps - 1 - step : step) * BK;
      Stage& stage = shared.stages[at.stage];
      Barrier& full = shared.full[at.stage];
      shared.empty[at.stage].wait(at.phase ^ 1);  // the last lap's readers have gone
      wait_for_earlier_kernels();  // as late as can be; the consumers wait for the loads anyway
      let_next_kernel_start();
      full.arrive_and_expect(sizeof(Stage));
      load_tile<1>(stage.a, maps.a, first_loaded_row(p, tile), p.m, k, full);
#pragma unroll
      for (int part = 0; part < B_PARTS; ++part)
        load_tile<CLUSTER>(stage.b[part], maps.b, part * p.n + tile.col, B_PARTS * p.n, k, full);
    }
    backwards = ZIGZAG && !backwards;
  });
  // The block must stay until the other blocks' consumers have made their last calls on it.
  for (int i = 0; CLUSTER > 1 && i < STAGES; ++i, at.advance())
    shared.empty[at.stage].wait(at.phase ^ 1);
}

// Tells every producer that writes to a stage that this warp has finished with it.
__device__ inline void release(Barrier& empty) {
  const int lane = threadIdx.x % 32;
  __syncwarp();
  if (lane < CLUSTER) CLUSTER == 1 ? empty.arrive() : empty.arrive_in_block(lane);
}

// wgmma can read A straight from shared memory, but it cannot split, transpose or round an f32.
// For those A takes a detour through registers, while the other warpgroup has the tensor cores.
constexpr bool A_IN_REGISTERS = TYPE == TF32X3 || (TYPE == TF32 && (!A_K_MAJOR || SUM_A));

// Starts acc += A·B for one stage. The first stage of a tile does not keep what acc held.
__device__ inline void multiply(Accumulator& acc, Stage& stage, int warp, bool keep) {
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < BK; k += FRAGMENT_K)
    wgmma(acc, descriptor(stage.a, warp / 4 * 64, k), descriptor(stage.b[0], 0, k), keep || k > 0);
  wgmma_commit();
}

// The same with A in registers. This one waits, because the next stage needs those registers.
__device__ inline void multiply(Accumulator& acc, Fragment<true> (&a)[STEPS], Stage& stage,
                                bool keep) {
  auto b = [&](int part, int step) { return descriptor(stage.b[part], 0, step * FRAGMENT_K); };
  if constexpr (TYPE == TF32X3) {
    // Each of the three products has one factor that is scaled up.
    Fragment<true> high[STEPS], low[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      split_fragment(scaled(a[step], LOW_SCALE), high[step], low[step]);
      a[step] = a[step].rounded_to_tf32();
      fragment_is_ready(a[step]);
      fragment_is_ready(high[step]);
      fragment_is_ready(low[step]);
    }
    // Tensor cores truncate as they add, so they get only a short sum, with its small terms first.
    Accumulator product;
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      wgmma(product, low[step], b(0, step), step > 0);
      wgmma(product, a[step], b(B_PARTS - 1, step), true);
    }
#pragma unroll
    for (int step = 0; step < STEPS; ++step) wgmma(product, high[step], b(0, step), true);
    wgmma_commit();
    wgmma_wait<0>();
    accumulator_is_ready(product);
#pragma unroll
    for (int i = 0; i < BN / 2; ++i) acc[i] += product[i] * (1.0f / LOW_SCALE);
  } else {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) a[step] = a[step].rounded_to_tf32();
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < STEPS; ++step) wgmma(acc, a[step], b(0, step), keep || step > 0);
    wgmma_commit();
    wgmma_wait<0>();
  }
}

// The fused K-reduction. While the tensor cores work, the warps have time to read the stage, in
// bands of 16 rows of A or columns of B. The tiles that see the same bands share them out, so that
// no block falls behind the others.
struct StageSums {
  static constexpr int BANDS = (SUM_A ? BM : BN) / 16, COUNT = ceil_div(BANDS, CONSUMER_WARPS);
  KSums sums[COUNT];
  bool owned[COUNT];
  const int warp;

  __device__ int band(int i) const { return i * CONSUMER_WARPS + warp; }

  __device__ StageSums(const Params& p, const Tile& tile, int warp) : warp(warp) {
    const int sharers = SUM_A ? ceil_div(p.n, BN) : ceil_div(p.m, BM);
    const int place = SUM_A ? tile.col / BN : tile.row / BM;
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
      owned[i] = (SUM_A || SUM_B) && band(i) < BANDS && band(i) % sharers == place;
  }

  __device__ void add(Stage& stage) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (!owned[i]) continue;
#pragma unroll
      for (int step = 0; step < STEPS * (SUM_A ? 1 : B_PARTS); ++step) {
        Fragment<true> fragment;
        const int mn = 16 * band(i), k = step % STEPS * FRAGMENT_K;
        SUM_A ? fragment.load(stage.a, mn, k) : fragment.load(stage.b[step / STEPS], mn, k);
        sums[i].add(step < STEPS ? fragment : scaled(fragment, 1.0f / LOW_SCALE));
      }
    }
  }

  __device__ void store(const Params& p, const Tile& tile) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const int first = (SUM_A ? first_loaded_row(p, tile) : tile.col) + 16 * band(i);
      if (owned[i] && (SUM_B || first >= tile.row)) sums[i].store(p, tile, first);
    }
  }
};

__device__ inline void redo_overflows(const Params& p, const Tile& tile, Accumulator& acc,
                                      int top) {
  auto b_at = [&](int col, int k) {
    const float low = B_PARTS == 2 ? global_element<true>(p.b, p.n + col, k) : 0;
    return global_element<true>(p.b, col, k) + low * (1.0f / LOW_SCALE);
  };
  Accumulator sums;  // in local memory, since registers cannot be indexed by a variable
  memcpy(sums, acc, sizeof acc);
#pragma unroll 1
  for (int i = 0, lane = threadIdx.x % 32; i < BN / 2; ++i) {
    const int row = top + i / 2 % 2 * 8 + lane / 4, col = i / 4 * 8 + lane % 4 * 2 + i % 2;
    redo_in_f32(p, tile, row, tile.col + col, sums[i], b_at);
  }
  memcpy(acc, sums, sizeof acc);
}

__device__ inline void consume(const Params& p, const Maps& maps, Shared& shared, int warp) {
  Cursor at;
  BoxQueue<!A_IN_REGISTERS> boxes(maps.d, shared.staging[warp]);
  Accumulator acc = {};  // if it starts unset, NVRTC 12.8 makes each wgmma wait for the last
  for_each_tile(p, [&](const Tile& tile) {
    if (TYPE == TF32X3) memset(acc, 0, sizeof acc);  // the other types' first wgmma does this
    StageSums sums(p, tile, warp);
    const int top = computed_now(first_loaded_row(p, tile) + 16 * warp);  // while tiles arrive
    int last_stage = 0;
    bool started = false;
#pragma unroll 1
    for (int left = tile.k_end - tile.k_begin; left > 0; left -= BK, started = true, at.advance()) {
      Stage& stage = shared.stages[at.stage];
      shared.full[at.stage].wait(at.phase);
      if constexpr (A_IN_REGISTERS) {
        Fragment<true> a[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
          a[step].load(stage.a, 16 * warp, step * FRAGMENT_K);
        sums.add(stage);
        multiply(acc, a, stage, started);
        release(shared.empty[at.stage]);
      } else {
        multiply(acc, stage, warp, started);
        wgmma_wait<1>();  // this stage's products run on, but the last stage's are done
        if (started) release(shared.empty[last_stage]);
        last_stage = at.stage;
        sums.add(stage);
        boxes.store_next();
      }
    }
    if (!A_IN_REGISTERS) {
      wgmma_wait<0>();
      release(shared.empty[last_stage]);
    }
    accumulator_is_ready(acc);
    if (MAY_OVERFLOW && __any_sync(0xffffffff, !all_finite(acc))) redo_overflows(p, tile, acc, top);

    const Turn turn(p, tile);
    if (top >= tile.row && top < p.m) {
      if (TMA_STORE == IN_BOXES) boxes.take(p, tile, acc, top);
      if (TMA_STORE == IN_ROWS) store_rows(p, tile, shared.staging[warp], acc, top);
      if (TMA_STORE == IN_PAIRS) store_pairs(p, tile, acc, top);
    }
    sums.store(p, tile);
  });
  boxes.store_all();
  if (TMA_STORE) wait_for_stores<0>();  // shared memory ends with the block
}

extern __shared__ __align__(1024) char shared_bytes[];  // the swizzle repeats every 1024 bytes

#if CLUSTER > 1
#define CLUSTER_SHAPE __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTER_SHAPE
#endif

extern "C" __global__ void CLUSTER_SHAPE __launch_bounds__(THREADS, 1)
    gemm(const __grid_constant__ Maps maps, const Params p) {
  const unsigned base = computed_now(shared_address(shared_bytes));
  Shared& shared = *static_cast<Shared*>(__cvta_shared_to_generic(base));
  const int warp = computed_now(threadIdx.x / 32);
  if (threadIdx.x == 32 * CONSUMER_WARPS) {
    prefetch_map(maps.a);
    prefetch_map(maps.b);
    if (TMA_STORE == IN_BOXES) prefetch_map(maps.d);
  }
  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(CONSUMER_WARPS * CLUSTER);
    publish_barriers();
  }
  CLUSTER > 1 ? sync_cluster() : __syncthreads();  // the barriers exist before anyone uses them

  // With three warpgroups a thread gets 168 registers. The producer's can spare most of theirs.
  if (warp >= CONSUMER_WARPS) {
    if (BM == 128) lower_registers_to<40>();
    if (warp == CONSUMER_WARPS && elect_one()) produce(p, maps, shared);
  } else {
    if (BM == 128) raise_registers_to<232>();
    consume(p, maps, shared, warp);
  }
}
