"""Load it one way, use it the other.

In lesson 1 you computed D = A·Wᵀ, and a warp's loads from W were a whole row apart. Shared memory
can mend that: a block may load a tile in one order and read it in another.

`a` is M×K, `w` is N×K and `d` is M×N, all row-major. Add the tile of W and the inner loop. The
result must be right for any shape, with every global load coalesced and no bank conflicts.
"""

KERNEL = r"""
// D = A·Wᵀ. Launched with 32×32 threads a block and one block for each 32×32 tile of D.
extern "C" __global__ void gemm(const float* a, const float* w, float* d, int m, int n, int k) {
  __shared__ float a_tile[32][32];
#if STUB
  // Your code here: declare a tile for W.
#else
  __shared__ float w_tile[32][33];
#endif

  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * 32, left = blockIdx.x * 32;

  float sum = 0;
  for (int k0 = 0; k0 < k; k0 += 32) {
    a_tile[y][x] = top + y < m && k0 + x < k ? a[(top + y) * k + k0 + x] : 0;
#if STUB
    // Your code here: load the tile of W, and add this pair of tiles' share to sum.
#else
    w_tile[y][x] = left + y < n && k0 + x < k ? w[(left + y) * k + k0 + x] : 0;
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int i = 0; i < 32; ++i) sum += a_tile[y][i] * w_tile[x][i];
    __syncthreads();  // everyone has finished reading before the next tiles arrive
#endif
  }
  if (top + y < m && left + x < n) d[(top + y) * n + left + x] = sum;
}
"""

HINTS = [
    "The block needs rows `left` to `left + 31` of W. Load them just as A's rows are loaded, with "
    "`x` running along K.",
    "The thread that *loads* from row `left + y` of W *uses* row `left + x`. Guard the load by the "
    "row that it loads, and remember both barriers.",
    "In `w_tile[x][i]` the lanes go down a column of the tile. Which banks do they meet if a row "
    "has 32 words? And if it has 33?",
]

EXPLANATION = """
Both tiles are loaded with `x` along K, the direction in which both matrices are contiguous, so
every global load is coalesced. The transposition happens when the tile is read, as `w_tile[x][i]`.

That read goes down a column, which would put all 32 lanes in one bank. A 33rd word in each row
moves every lane to a bank of its own. Transposing on the way in, with `w_tile[x][y] = ...`, works
as well and needs the same padding.
"""

STUB_FAILS = "wrong"


def judge(trial, shapes=((35, 79, 19), (3, 33, 65), (32, 64, 64))):
    for shape in shapes:
        trial.gemm(shape, tile=(32, 32), block=(32, 32), layout="nt")
    trial.budget("global_load_sectors")
    trial.budget("global_load_bytes", 2 * (32 + 32) * 64 * 4)  # two blocks load their strips once
    trial.budget("shared_load_wavefronts")
    trial.budget("shared_store_wavefronts")
