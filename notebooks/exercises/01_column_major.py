"""Right, but wasteful.

Fortran, Julia and cuBLAS store a matrix column by column. Someone has ported the coalesced kernel
to that order, and its results are right. But it now moves far more sectors than it needs.

Find out which loads and stores are to blame, and bring both counts down to the ideal. The launch
stays as it is: one block of 32×32 threads for each 32×32 tile of D.
"""

KERNEL = r"""
// D = A·B. All three matrices are column-major: element (r, c) is at c * height + r.
extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
#if STUB
  const int row = blockIdx.y * 32 + threadIdx.y;
  const int col = blockIdx.x * 32 + threadIdx.x;
#else
  const int row = blockIdx.y * 32 + threadIdx.x;
  const int col = blockIdx.x * 32 + threadIdx.y;
#endif
  if (row >= m || col >= n) return;

  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[i * m + row] * b[col * k + i];
  d[col * m + row] = sum;
}
"""

HINTS = [
    "The lanes of a warp differ in `threadIdx.x`. How far apart are their addresses in `d`?",
    "In a column-major matrix, neighbours in memory are in neighbouring *rows*.",
    "The loop and the indexing can stay. Change which thread of the block takes which element.",
]

EXPLANATION = """
With `threadIdx.x` running down a column, a warp reads 32 neighbouring elements of A and one element
of B, and writes 32 neighbouring elements of D.

This is the assignment that made the naive kernel slow. Neither is good in itself: `threadIdx.x`
should follow whichever index is contiguous in memory.
"""

STUB_FAILS = "global_load_sectors"


def judge(trial):
    for shape in (35, 79, 19), (64, 32, 16):
        trial.gemm(shape, tile=(32, 32), block=(32, 32), layout="tt", out_order="F")
    trial.budget("global_load_sectors")
    trial.budget("global_store_sectors")
