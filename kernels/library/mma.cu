// Tensor cores with mma.sync, fed by ldmatrix from swizzled tiles: f16, bf16, tf32 and int8.
// Every type's instruction is 16×8 and 32 bytes deep, so one loop serves them all.

#ifndef TYPE  // the stage passes its own settings; these serve when the file is loaded alone
#define TYPE F16
#endif
#ifndef BM
constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, STAGES = 3, BLOCKS_PER_SM = 1;
#endif
#include "params.cuh"
// To fuse an epilogue of your own, define it here. epilogue.cuh says how.
#include "claim.cuh"
#include "k_sums.cuh"
#include "redo_in_f32.cuh"
#include "tf32x3.cuh"

// A panel is as wide as the tile's lines allow, up to the 128 bytes that span all the banks.
__device__ constexpr int span(int width) {
  return width * sizeof(In) < 128 ? width * sizeof(In) : 128;
}
using ATile = SwizzledTile<BM, BK, A_K_MAJOR, span(A_K_MAJOR ? BK : BM)>;
using BTile = SwizzledTile<BN, BK, B_K_MAJOR, span(B_K_MAJOR ? BK : BN)>;
#include "pipeline.cuh"

// acc += a·b for 16 rows of A and the left (side 0) or right (side 1) 8 columns of B.
__device__ inline void mma(Acc (&acc)[4], const Fragment<true>& a, const Fragment<false>& b,
                           int side) {
#if TYPE == F16
  mma_m16n8k16_f16(acc, a.r, b.r + 2 * side);
#elif TYPE == BF16
  mma_m16n8k16_bf16(acc, a.r, b.r + 2 * side);
#elif TYPE == INT8
  mma_m16n8k32_int8(acc, a.r, b.r + 2 * side);
#elif TYPE == TF32
  mma_m16n8k8_tf32(acc, a.rounded_to_tf32().r, b.rounded_to_tf32().r + 2 * side);
#elif TYPE == TF32X3
  constexpr float SCALE = 1024;
  Fragment<true> a_high, a_low;
  Fragment<false> b_high, b_low;
  split_fragment(scaled(a, SCALE), a_high, a_low);
  split_fragment(scaled(b, SCALE), b_high, b_low);
  // Tensor cores truncate as they add, so the long sum is left to ordinary additions.
  float product[4] = {};
  mma_m16n8k8_tf32(product, a_low.r, b_high.r + 2 * side);
  mma_m16n8k8_tf32(product, a_high.r, b_low.r + 2 * side);
  mma_m16n8k8_tf32(product, a_high.r, b_high.r + 2 * side);
#pragma unroll
  for (int i = 0; i < 4; ++i) acc[i] += product[i] * (1 / (SCALE * SCALE));
#else
#error "TYPE must be F16, BF16, TF32, TF32X3 or INT8"
#endif
}

struct Warp {
  static constexpr int STEP_K = FRAGMENT_K, ROWS = WM / 16, COLS = WN / 8;
  Fragment<true> a[2][ROWS];
  Fragment<false> b[2][COLS / 2];
  Acc acc[ROWS][COLS][4] = {};

  __device__ void load(int set, Stage& stage, int k) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i) a[set][i].load(stage.a, warp_top(), k, i);
#pragma unroll
    for (int j = 0; j < COLS / 2; ++j) b[set][j].load(stage.b, warp_left(), k, j);
  }

  __device__ void multiply(int set) {
#pragma unroll
    for (int j = 0; j < COLS; ++j) {
#pragma unroll
      for (int m = 0; m < ROWS; ++m) {
        const int i = j % 2 ? ROWS - 1 - m : m;  // to and fro: each reuses one of the last's inputs
        mma(acc[i][j], a[set][i], b[set][j / 2], j % 2);
      }
    }
  }

  __device__ void spill(Slab<WN>& slab, int row) const {
#pragma unroll
    for (int j = 0; j < COLS; ++j) {
      slab.put(0, 8 * j, acc[row / 16][j][0], acc[row / 16][j][1]);
      slab.put(8, 8 * j, acc[row / 16][j][2], acc[row / 16][j][3]);
    }
  }
};

// The fused K-reduction: a Warp that also sums the fragments that it has loaded to multiply.
struct SummingWarp : Warp {
  static constexpr int COUNT = (SUM_A ? WM : WN) / 16;
  KSums sums[COUNT];

  __device__ void multiply(int set) {
    Warp::multiply(set);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) SUM_A ? sums[i].add(a[set][i]) : sums[i].add(b[set][i]);
  }

  __device__ void store_sums(const Params& p, const Tile& tile) const {
    if ((SUM_A ? warp_left() : warp_top()) != 0) return;  // its neighbour has the same sums
    const int first = SUM_A ? tile.row + warp_top() : tile.col + warp_left();
#pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[i].store(p, tile, first + 16 * i);
  }
};

#ifndef OWN_KERNEL  // a file that includes this one brings its own entry point
#include "persistent.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) gemm(const Params p) {
  if constexpr (PERSISTENT) return persistent_gemm<Warp>(p);
  if (!owns_sums(find_tile<BM, BN>(p, blockIdx.x, blockIdx.y))) return pipelined_gemm<Warp>(p);

  const Tile tile = find_tile<BM, BN>(p, blockIdx.x, claim_slice(p));
  SummingWarp warp;
  main_loop(p, tile, warp);
  const Turn turn(p, tile);
  store_warp_tile(p, tile, warp);
  warp.store_sums(p, tile);
}
#endif
