"""A sum of outer products.

To train a layer, a network needs D = Aᵀ·B, where A is K×M and B is K×N, with a row for each of K
examples. Row k of A and row k of B are just the two vectors of one outer product.

The tiles are loaded for you. Write the inner loop, for a thread tile of 8 rows and 4 columns. A
warp may load no more than 12 wavefronts from shared memory for each step along K.
"""

KERNEL = r"""
// D = Aᵀ·B. A is k×m, B is k×n and D is m×n, all row-major.
// Launched with 16×16 threads a block and one block for each BM×BN tile of D.
constexpr int SIDE = 16, TM = 8, TN = 4, BM = SIDE * TM, BN = SIDE * TN, BK = SIDE;

extern "C" __global__ void gemm(const float* a, const float* b, float* d, int m, int n, int k) {
  __shared__ float a_tile[BK][BM], b_tile[BK][BN];
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * BM, left = blockIdx.x * BN;

  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = x; i < BM; i += SIDE)
      a_tile[y][i] = k0 + y < k && top + i < m ? a[(k0 + y) * m + top + i] : 0;
    for (int j = x; j < BN; j += SIDE)
      b_tile[y][j] = k0 + y < k && left + j < n ? b[(k0 + y) * n + left + j] : 0;
    __syncthreads();  // the tiles are whole before anyone reads them

#if STUB
    // Your code here: add BK outer products to acc.
#else
    for (int step = 0; step < BK; ++step) {
      float from_a[TM], from_b[TN];
      for (int i = 0; i < TM; ++i) from_a[i] = a_tile[step][y + i * SIDE];
      for (int j = 0; j < TN; ++j) from_b[j] = b_tile[step][x + j * SIDE];
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) acc[i][j] += from_a[i] * from_b[j];
    }
#endif
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  for (int i = 0; i < TM; ++i) {
    for (int j = 0; j < TN; ++j) {
      const int row = top + y + i * SIDE, col = left + x + j * SIDE;
      if (row < m && col < n) d[row * n + col] = acc[i][j];
    }
  }
}
"""

HINTS = [
    "Read the store at the end. Which row and column of the block's tile is `acc[i][j]`?",
    "Both tiles have K as their first index, so one step uses one row of each.",
    "In each step, copy `a_tile[step][y + i * SIDE]` for every `i` and "
    "`b_tile[step][x + j * SIDE]` for every `j` into two small arrays. Then multiply all pairs.",
]

EXPLANATION = """
Each step loads 8 + 4 values and does 8 · 4 multiply-adds. Only the order of `a_tile`'s indices
differs from the lesson's kernel.

This is the layout that an outer product likes best, since the values for one step lie in one row of
each tile. `registers.cu` transposes A's tile on its way into shared memory to get it.
"""

STUB_FAILS = "all zero"


def judge(trial):
    for shape in (35, 79, 19), (129, 5, 33), (128, 64, 32):
        trial.gemm(shape, tile=(128, 64), block=(16, 16), layout="tn")
    warps, steps = 8, 32
    trial.budget("shared_load_wavefronts", 12 * warps * steps)
    trial.budget("global_load_bytes", (128 + 64) * steps * 4)
