"""Habits from Hopper.

Someone has ported a pipeline of two stages from `wgmma` to `tcgen05`, for one 128×32 tile. Three
habits came along that were right on Hopper: how the sums start, how a stage is released, and how
the kernel ends. Mend them one at a time, and keep both stages.
"""

import numpy as np

import gemmlab as gl

KERNEL = r"""
#include "tcgen05.cuh"

constexpr int M = 128, N = 32;

extern "C" __global__ void gemm(const __grid_constant__ TensorMap a_map,
                                const __grid_constant__ TensorMap b_map, float* d, int steps) {
  __shared__ __align__(1024) char a_tiles[2][M * 128], b_tiles[2][N * 128];
  __shared__ Barrier full[2], empty[2], finished;
  __shared__ unsigned sums;
  const int warp = threadIdx.x / 32;
  if (warp == 0) allocate_columns(sums, N);
  if (threadIdx.x < 2) full[threadIdx.x].init(1), empty[threadIdx.x].init(1);
  if (threadIdx.x == 0) finished.init(1);
  fence_before_barrier();
  __syncthreads();

  if (threadIdx.x == 0)  // the producer
    for (int step = 0; step < steps; ++step) {
      const int stage = step % 2;
      empty[stage].wait(step / 2 % 2 ^ 1);
      full[stage].arrive_and_expect(sizeof(a_tiles[0]) + sizeof(b_tiles[0]));
      tma_load(a_tiles[stage], a_map, 64 * step, 0, full[stage]);
      tma_load(b_tiles[stage], b_map, 64 * step, 0, full[stage]);
    }
  if (threadIdx.x == 32) {  // the issuer
    for (int step = 0; step < steps; ++step) {
      const int stage = step % 2;
      full[stage].wait(step / 2 % 2);
      fence_after_barrier();
      for (int byte = 0; byte < 128; byte += 32)
        mma_f16(sums, shared_descriptor(a_tiles[stage] + byte),
#if STUB
                shared_descriptor(b_tiles[stage] + byte), f16_product(M, N), true);
      empty[stage].arrive();
#else
                shared_descriptor(b_tiles[stage] + byte), f16_product(M, N), step + byte > 0);
      commit(empty[stage]);
#endif
    }
    commit(finished);
  }
  finished.wait(0);
  __syncwarp();
  fence_after_barrier();
  store_sums<N>(sums, d, 0, 0, M, N);
#if STUB
#else
  fence_before_barrier();
  __syncthreads();
  if (warp == 0) free_columns(sums, N);
#endif
}
"""

HINTS = [
    "Hopper's kernel zeroed its registers. Tensor memory starts with whatever was there.",
    "The issuer has only queued its products when it arrives. Who knows when they are done?",
    "Registers go back by themselves. Columns do not, and all four warps read these.",
]

EXPLANATION = """
The first product of the tile replaces the sums, and the rest add to them.

There is no `wgmma_wait`, so the issuing thread never knows that its products are done. `commit`
has the tensor cores make the arrival themselves. A plain arrival lets TMA refill a stage that they
are still reading, which shows only from the third step on.

One warp frees the columns, after a barrier that says that every warp has read its lanes.
"""

STUB_FAILS = "must not accumulate"


def judge(trial, cases=(1, 2, 5)):
    for steps in cases:
        a, b = map(gl.to_gpu, gl.operands(128, 32, 64 * steps, "f16", "nt"))
        maps = [gl.tensor_map(x, box=(x.shape[0], 64), swizzle=128) for x in (a, b.T)]
        d = gl.empty((128, 32), np.float32)
        trial.launch(f"K = {64 * steps}", *maps, d, steps, grid=1, block=128)
        gl.check(d, a, b)
    trial.uses("tcgen05.mma")
