// The multistage main loop that wmma.cu, dmma.cu and mma.cu share. Tiles travel from global memory
// through a ring of stages in shared memory, and fragments from there through two sets of
// registers. The kernel's file supplies a Warp, with
//   ATile, BTile              the layouts of a stage,
//   STEP_K                    the depth of its instruction,
//   load(set, a, b, k)        which fills one set of fragments,
//   multiply(set)             which adds their product to its wm×wn accumulator,
//   to_staging(staging, row)  which hands over 16 rows of that accumulator.
#pragma once
#include "epilogue.cuh"
#include "k_sums.cuh"

// Where this warp's tile lies in the block's.
template <class Config>
struct WarpTile {
  __device__ static int top() { return threadIdx.x / 32 / (Config::bn / Config::wn) * Config::wm; }
  __device__ static int left() { return threadIdx.x / 32 % (Config::bn / Config::wn) * Config::wn; }

  // Before and after a tile's main loop. Only fp8 has anything to do there.
  __device__ void start(const typename Config::Params&, const Tile&) {}
  __device__ void finish(const typename Config::Params&, const Tile&) {}
};

// Copies one operand's tiles, 16 bytes at a time. Whatever lies past an edge arrives as zeros.
// A row of the operand must be a whole number of such chunks, or be padded to one with zeros.
template <class SharedTile, int THREADS>
struct Copier {
  using In = typename SharedTile::Value;
  static constexpr bool K_MAJOR = SharedTile::K_MAJOR;
  static constexpr int CHUNK = 16 / sizeof(In), PER_ROW = SharedTile::WIDTH / CHUNK;
  static constexpr int ROWS_AT_ONCE = THREADS / PER_ROW, COPIES = SharedTile::ROWS / ROWS_AT_ONCE;
  static_assert(SharedTile::WIDTH % CHUNK == 0 && THREADS % PER_ROW == 0 &&
                    SharedTile::ROWS % ROWS_AT_ONCE == 0,
                "a tile's 16-byte chunks must divide evenly among the block's threads");

  int row = threadIdx.x / PER_ROW, along = threadIdx.x % PER_ROW * CHUNK;
  const In* from;
  unsigned ld;
  int rows_left, elements_left;  // between this thread's first chunk and the two edges

  __device__ Copier(Operand<In> x, int first, int size, const Tile& tile) : ld(x.ld) {
    const int first_row = (K_MAJOR ? first : tile.k_begin) + row;
    const int first_element = (K_MAJOR ? tile.k_begin : first) + along;
    from = x.at(true, first_row, first_element);  // both count as the operand lies in memory
    rows_left = (K_MAJOR ? size : tile.k_end) - first_row;
    elements_left = (K_MAJOR ? tile.k_end : size) - first_element;
  }

  // Starts one of `parts` parts of this thread's copies.
  __device__ void copy(SharedTile& to, int part = 0, int parts = 1) const {
#pragma unroll
    for (int i = 0; i < COPIES; ++i) {
      const int down = i * ROWS_AT_ONCE;
      if (i * parts / COPIES != part) continue;
      copy_async(to.in_line(row, along, down), from + size_t(ld) * down,
                 down < rows_left && elements_left > 0);
    }
  }

  __device__ void advance(int bk) {
    from += K_MAJOR ? bk : size_t(ld) * bk;
    (K_MAJOR ? elements_left : rows_left) -= bk;
  }
};

extern __shared__ __align__(128) char pipeline_bytes[];

template <class Config, class Warp, class Scheduler, class Epilogue>
struct PipelinedGemm {
  using Params = typename Config::Params;
  using WarpStaging = Staging<typename Config::Acc, Config::wn>;
  static constexpr int WARPS = Config::bm / Config::wm * (Config::bn / Config::wn);
  static constexpr int THREADS = 32 * WARPS, STEPS = Config::bk / Warp::STEP_K;
  static constexpr bool SUMS = Config::sum_a || Config::sum_b;

  struct Stage {
    typename Warp::ATile a;
    typename Warp::BTile b;
  };
  // Staging reuses the ring's memory after the main loop, unless the ring is persistent.
  static constexpr int STAGING_BYTES = WARPS * sizeof(WarpStaging), STAGE_BYTES = sizeof(Stage);
  static constexpr int FITTING =
      (Config::shared_budget - Config::persistent * STAGING_BYTES) / STAGE_BYTES;
  static constexpr int NUM_STAGES =  // if none is given, as many as fit
      Config::stages ? Config::stages : larger(2, smaller(4, FITTING));
  static constexpr int STAGING_AT = Config::persistent ? NUM_STAGES * STAGE_BYTES : 0;
  static constexpr int SHARED_BYTES = larger(NUM_STAGES * STAGE_BYTES, STAGING_AT + STAGING_BYTES);
  __device__ static Stage* stages() { return reinterpret_cast<Stage*>(pipeline_bytes); }

  static_assert(Config::bm % Config::wm == 0 && Config::bn % Config::wn == 0,
                "warp tiles must cover the block tile exactly");
  static_assert(Config::wm % 16 == 0 && Config::wn % 16 == 0,
                "a warp tile's sides must be multiples of 16");
  static_assert(Config::bk % (2 * Warp::STEP_K) == 0, "BK must be an even number of instructions");
  static_assert(THREADS <= 1024, "a block has at most 1024 threads");
  static_assert(NUM_STAGES >= 2,
                "one stage is filled while another is read, so STAGES is at least 2");

  // The plain path is `main_loop` and then `store`. Each `if constexpr` leaves it for an option.
  __device__ static void run(const Params& p) {
    const Scheduler scheduler{p};
    if constexpr (Config::persistent) return run_persistent(p, scheduler);
    if (Config::grouped_m && !scheduler.has_work()) return;
    const Tile tile = scheduler.current();
    if constexpr (SUMS)
      if (Epilogue::owns_sums(tile)) return run_with_sums(p, tile);
    Warp warp;
    main_loop(p, tile, warp);
    if constexpr (Config::stream_k) {
      const int place = scheduler.cut_place(tile);
      if (place < 0 || stream_k_fixup<THREADS>(p, place, warp.acc)) store({p, tile}, warp);
    } else {
      store(Epilogue{p, tile}, warp);
    }
  }

  template <class AnyWarp>
  __device__ static void main_loop(const Params& p, const Tile& tile, AnyWarp& warp) {
    Ring ring = start_ring(p, tile);
    warp.start(p, tile);
    warp.load(0, stages()[0].a, stages()[0].b, 0);
#pragma unroll 1
    for (int k = tile.k_begin; k < tile.k_end; k += Config::bk) multiply_stage(ring, warp);
    warp.finish(p, tile);
    wait_for_copies<0>();
    __syncthreads();  // the ring is idle, so staging may take its place
  }

  struct Ring {
    Copier<typename Warp::ATile, THREADS> a;
    Copier<typename Warp::BTile, THREADS> b;
    int reading = 0, filling = NUM_STAGES - 1;
  };

  // Fills the ring but for one stage.
  __device__ static Ring start_ring(const Params& p, const Tile& tile) {
    Ring ring = {{p.a_of(tile.batch), tile.row, Config::grouped_m ? tile.row_end : p.m, tile},
                 {p.b_of(tile.batch), tile.col, p.n, tile}};
    wait_for_earlier_kernels<Config::pdl>();
#pragma unroll
    for (int i = 0; i < NUM_STAGES - 1; ++i) {
      ring.a.copy(stages()[i].a), ring.b.copy(stages()[i].b);
      ring.a.advance(Config::bk), ring.b.advance(Config::bk);
      commit_copies();
    }
    wait_for_copies<NUM_STAGES - 2>();
    __syncthreads();  // every thread's share of the first stage has landed
    return ring;
  }

  // Multiplies the stage that is being read, and starts to fill the one that was read last.
  template <class AnyWarp>
  __device__ static void multiply_stage(Ring& ring, AnyWarp& warp) {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (step == STEPS - 1) {
        ring.a.advance(Config::bk), ring.b.advance(Config::bk);
        commit_copies();
        wait_for_copies<NUM_STAGES - 2>();
        __syncthreads();  // the next stage has landed, and nobody will read this one again
        ring.filling = ring.reading;
        ring.reading = ring.reading == NUM_STAGES - 1 ? 0 : ring.reading + 1;
      }
      Stage &reading = stages()[ring.reading], &filling = stages()[ring.filling];
      warp.load((step + 1) % 2, reading.a, reading.b, (step + 1) % STEPS * Warp::STEP_K);
      // A few copies in each step but the last, so that the tensor cores never wait for many.
      ring.a.copy(filling.a, step, STEPS - 1), ring.b.copy(filling.b, step, STEPS - 1);
      warp.multiply(step % 2);
    }
  }

  __device__ static void store(const Epilogue& epilogue, Warp& warp) {
    auto& staging = reinterpret_cast<WarpStaging*>(pipeline_bytes + STAGING_AT)[threadIdx.x / 32];
    const Tile& tile = epilogue.tile;
#pragma unroll
    for (int row = 0; row < Config::wm; row += 16) {
      const int top = tile.row + warp.top() + row, left = tile.col + warp.left();
      if constexpr (IS_TF32<Config>)
        redo_in_f32<Config, false, Config::wn / 2>(epilogue.p, tile, *warp.acc[row / 16], top,
                                                   left);
      warp.to_staging(staging, row);
      staging.store(epilogue, top, left);
    }
  }

  // ---- Two variations of `run`.

  __device__ static void run_with_sums(const Params& p, const Tile& tile) {
    SummingWarp<Config, Warp> warp;
    main_loop(p, tile, warp);
    const Epilogue epilogue{p, tile};
    store(epilogue, warp);
    warp.store_sums(epilogue, warp.top(), warp.left());
  }

  // The ring never runs empty: it fills with the next tile's first stages while one tile's last
  // are multiplied. That is the second part below. One loop with a test for it would be slower.
  __device__ static void run_persistent(const Params& p, Scheduler scheduler) {
    static_assert(!Scheduler::SPLITS && !SUMS, "a persistent ring neither splits K nor sums it");
    static_assert(!Config::grouped_m && !Config::grouped_k, "every tile must span the whole of K");
    static_assert(!IS_FP8<typename Config::In>, "a persistent ring applies no scales");
    Ring ring = start_ring(p, scheduler.current());
    for (; scheduler.has_work(); scheduler.advance()) {
      Warp warp;
      warp.load(0, stages()[ring.reading].a, stages()[ring.reading].b, 0);
      int trips = ceil_div(p.k, Config::bk) - (NUM_STAGES - 1);
#pragma unroll 1
      for (int part = 0; part < 2; ++part, trips = NUM_STAGES - 1) {
        Scheduler ahead = scheduler;
        ahead.advance();
        if (part == 1 && ahead.has_work()) {
          const Tile next = ahead.current();
          ring.a = {p.a_of(next.batch), next.row, p.m, next};
          ring.b = {p.b_of(next.batch), next.col, p.n, next};
        }
#pragma unroll 1
        for (; trips > 0; --trips) multiply_stage(ring, warp);
      }
      store(Epilogue{p, scheduler.current()}, warp);
    }
    wait_for_copies<0>();
  }
};
