// One tcgen05 instruction on given sums. Needs sm_100a. Launch one block of 128 threads.
// A and B are 128 and 32 rows of 32 bytes. `cells` are the first 32 columns of tensor memory,
// before and after. In INSTRUCTION, %0 is their address, %1 and %2 describe A and B, %3 is the
// instruction descriptor, %4 and %5 are the scales' addresses, and `keep` is true.

#include "tcgen05.cuh"

#define PROBE(NAME, INSTRUCTION)                                                                  \
  extern "C" __global__ void NAME(const int4* a, const int4* b, const int4* scales, float* cells, \
                                  unsigned product) {                                             \
    probe(a, b, scales, cells, [=](unsigned sums, unsigned long long a, unsigned long long b) {   \
      asm volatile("{ .reg .pred keep;\nsetp.eq.b32 keep, 0, 0;\n" INSTRUCTION "; }" ::"r"(sums), \
                   "l"(a), "l"(b), "r"(product), "r"(sums + 32), "r"(sums + 36)                   \
                   : "memory");                                                                   \
    });                                                                                           \
  }

template <class Issue>
__device__ void probe(const int4* a, const int4* b, const int4* scales, float* cells, Issue issue) {
  __shared__ __align__(128) int4 a_tile[2][128], b_tile[2][32], scale_tile[64];
  __shared__ Barrier done;
  __shared__ unsigned sums;
  const int row = threadIdx.x, warp = row / 32;
  if (warp == 0) allocate_columns(sums, 64);
  if (row == 0) done.init(1);
  if (row < 64) scale_tile[row] = scales[row], b_tile[row % 2][row / 2] = b[row];
  a_tile[0][row] = a[2 * row], a_tile[1][row] = a[2 * row + 1];
  fence_async_proxy();
  fence_before_barrier();
  __syncthreads();
  fence_after_barrier();
  for (int column = 0; column < 32; ++column)
    asm volatile(
        "tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(sums + (warp << 21) + column),
        "f"(cells[32 * row + column])
        : "memory");
  asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
  fence_before_barrier();
  __syncthreads();
  fence_after_barrier();
  if (row == 0) {
    copy_scales(sums + 32, scale_tile);
    copy_scales(sums + 36, scale_tile + 32);
    issue(sums, shared_descriptor(a_tile, UNSWIZZLED, 128, sizeof(a_tile[0])),
          shared_descriptor(b_tile, UNSWIZZLED, 128, sizeof(b_tile[0])));
    commit(done);
  }
  done.wait(0);
  __syncwarp();
  fence_after_barrier();
  store_sums<32>(sums, cells, 0, 0, 128, 32);
  fence_before_barrier();
  __syncthreads();
  if (warp == 0) free_columns(sums, 64);
}

#define MMA(KIND) "tcgen05.mma.cta_group::1.kind::" KIND " [%0], %1, %2, %3, "
#define COPY(SHAPE) "tcgen05.cp.cta_group::1." SHAPE " [%0], %1"

PROBE(f16, MMA("f16") "keep")
PROBE(halving, MMA("f16") "keep, 3")
PROBE(tf32, MMA("tf32") "keep")
PROBE(i8, MMA("i8") "keep")
PROBE(fp8, MMA("f8f6f4") "keep")
PROBE(mxfp8, MMA("mxf8f6f4.block_scale.scale_vec::1X") "[%4], [%5], keep")
PROBE(mxfp4, MMA("mxf4.block_scale.scale_vec::2X") "[%4], [%5], keep")
PROBE(nvfp4, MMA("mxf4nvf4.block_scale.scale_vec::4X") "[%4], [%5], keep")
PROBE(copy_128, COPY("128x128b"))
PROBE(copy_02_13, COPY("64x128b.warpx2::02_13"))
PROBE(copy_01_23, COPY("64x128b.warpx2::01_23"))
