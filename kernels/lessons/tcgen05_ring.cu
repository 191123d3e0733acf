// A persistent GEMM whose warps have three roles, with a ring of stages between the first two and a
// ring of accumulators between the last two. Needs sm_100a, and has run on the simulator only.
// The operands are those of tcgen05_plain.cu. Launch any number of blocks of 192 threads, with
// 97 kB of dynamic shared memory.

#include "tcgen05.cuh"

constexpr int BM = 128, BN = 128, BK = 64, STAGES = 3, ACCUMULATORS = 2;
constexpr int PRODUCER = 4, ISSUER = 5;  // warps 0 to 3 are the epilogue

struct Shared {
  char a[STAGES][BM * 128], b[STAGES][BN * 128];
  Barrier full[STAGES], empty[STAGES];
  Barrier finished[ACCUMULATORS], drained[ACCUMULATORS];
  unsigned sums;
};

// The tiles of D that this block takes, one after another.
struct Tiles {
  int m, n, done = 0;

  __device__ int number() const { return blockIdx.x + done * gridDim.x; }
  __device__ int across() const { return (n + BN - 1) / BN; }
  __device__ int top() const { return number() / across() * BM; }
  __device__ int left() const { return number() % across() * BN; }
  __device__ int slot() const { return done % ACCUMULATORS; }
  __device__ int phase() const { return done / ACCUMULATORS % 2; }
};

__device__ void produce(Shared& s, const TensorMap& a, const TensorMap& b, Tiles tile, int k) {
  for (int step = 0; tile.top() < tile.m; ++tile.done)
    for (int k0 = 0; k0 < k; k0 += BK, ++step) {
      const int stage = step % STAGES, phase = step / STAGES % 2;
      s.empty[stage].wait(phase ^ 1);
      s.full[stage].arrive_and_expect(sizeof(s.a[0]) + sizeof(s.b[0]));
      tma_load(s.a[stage], a, k0, tile.top(), s.full[stage]);
      tma_load(s.b[stage], b, k0, tile.left(), s.full[stage]);
    }
}

__device__ void issue(Shared& s, Tiles tile, int k) {
  for (int step = 0; tile.top() < tile.m; ++tile.done) {
    s.drained[tile.slot()].wait(tile.phase() ^ 1);
    for (int k0 = 0; k0 < k; k0 += BK, ++step) {
      const int stage = step % STAGES, phase = step / STAGES % 2;
      s.full[stage].wait(phase);
      fence_after_barrier();
      for (int byte = 0; byte < 128; byte += 32)
        mma_f16(s.sums + tile.slot() * BN, shared_descriptor(s.a[stage] + byte),
                shared_descriptor(s.b[stage] + byte), f16_product(BM, BN), k0 + byte > 0);
      commit(s.empty[stage]);
    }
    commit(s.finished[tile.slot()]);
  }
}

__device__ void drain(Shared& s, float* d, Tiles tile) {
  for (; tile.top() < tile.m; ++tile.done) {
    s.finished[tile.slot()].wait(tile.phase());
    __syncwarp();
    fence_after_barrier();
    store_sums<BN>(s.sums + tile.slot() * BN, d, tile.top(), tile.left(), tile.m, tile.n);
    fence_before_barrier();
    s.drained[tile.slot()].arrive();
  }
}

extern "C" __global__ void __launch_bounds__(192)
    gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map, float* d,
         int m, int n, int k) {
  extern __shared__ __align__(1024) char memory[];
  Shared& s = *reinterpret_cast<Shared*>(memory);

  const int warp = threadIdx.x / 32;
  if (warp == ISSUER) allocate_columns(s.sums, ACCUMULATORS * BN);
  if (threadIdx.x < STAGES) s.full[threadIdx.x].init(1), s.empty[threadIdx.x].init(1);
  if (threadIdx.x < ACCUMULATORS) s.finished[threadIdx.x].init(1), s.drained[threadIdx.x].init(128);
  fence_before_barrier();
  __syncthreads();

  if (warp < PRODUCER) drain(s, d, {m, n});
  if (warp == PRODUCER && elect_one()) produce(s, a_map, b_map, {m, n}, k);
  if (warp == ISSUER && elect_one()) issue(s, {m, n}, k);
  __syncthreads();  // the epilogue has read the last sums
  if (warp == ISSUER) free_columns(s.sums, ACCUMULATORS * BN);
}
