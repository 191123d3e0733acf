"""One solid patch for each thread.

This kernel gives each thread a solid 4×4 patch of D, just as the lesson's picture does. Its results
are right, but its stores touch four times the sectors that they need.

Bring that count down to the ideal, with no bank conflicts in the reads of shared memory. Keep the
launch, and keep 4×4 outputs for each thread.
(`__device__` marks a function that a kernel can call.)
"""

KERNEL = r"""
// D = A·B. Launched with 16×16 threads a block and one block for each 64×64 tile of D.
constexpr int SIDE = 16, TM = 4, TN = 4, BM = SIDE * TM, BN = SIDE * TN, BK = SIDE;

// Where this thread's acc[i][j] lies in the block's tile.
#if STUB
__device__ int own_row(int i) { return threadIdx.y * TM + i; }
__device__ int own_col(int j) { return threadIdx.x * TN + j; }
#else
__device__ int own_row(int i) { return threadIdx.y + i * SIDE; }
__device__ int own_col(int j) { return threadIdx.x + j * SIDE; }
#endif

extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[BM][BK], b_tile[BK][BN];
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * BM, left = blockIdx.x * BN;

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = y; i < BM; i += SIDE)
      a_tile[i][x] = top + i < m && k0 + x < k ? a[(top + i) * k + k0 + x] : 0;
    for (int j = x; j < BN; j += SIDE)
      b_tile[y][j] = left + j < n && k0 + y < k ? b[(k0 + y) * n + left + j] : 0;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < BK; ++step) {
      float a_column[TM], b_row[TN];
      for (int i = 0; i < TM; ++i) a_column[i] = a_tile[own_row(i)][step];
      for (int j = 0; j < TN; ++j) b_row[j] = b_tile[step][own_col(j)];
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) acc[i][j] += a_column[i] * b_row[j];
    }
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  for (int i = 0; i < TM; ++i) {
    for (int j = 0; j < TN; ++j) {
      const int row = top + own_row(i), col = left + own_col(j);
      if (row < m && col < n) d[row * n + col] = acc[i][j];
    }
  }
}
"""

HINTS = [
    "A warp has `x` from 0 to 15, and two values of `y`. For one `i` and `j`, which elements of D "
    "do its lanes store, and how many of those share a sector?",
    "A sector holds eight floats. To fill it with one store, eight neighbouring lanes must own "
    "eight neighbouring columns.",
    "Only `own_row` and `own_col` need to change. Neighbouring threads should own neighbouring "
    "rows and columns.",
]

EXPLANATION = """
With solid patches, a store writes every fourth float, and so touches four times the sectors that it
needs. Interleaving the threads' columns mends that, and changes no arithmetic.

The stub seems to have bank conflicts too: lanes x and x + 8 read words of `b_tile` that are 32
apart. But each thread reads runs of four words, and the compiler fetches a run with one 16-byte
load, which has no conflict here. It cannot do that for the stores, because it does not know that a
row of D starts at a multiple of 16 bytes. `registers.cu` stores runs of four where it does.
"""

STUB_FAILS = "global_store_sectors"


def judge(trial, shapes=((35, 79, 19), (65, 9, 81), (64, 64, 32))):
    for shape in shapes:
        trial.gemm(shape, tile=(64, 64), block=(16, 16))
    trial.budget("global_store_sectors")
    trial.budget("shared_load_wavefronts")
    trial.budget("global_load_bytes", (64 + 64) * 32 * 4)
