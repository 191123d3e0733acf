"""A cure worse than the disease.

Each thread sums four neighbouring columns, so lanes 0, 8, 16 and 24 would meet in one bank of
`w_tile`. The author avoided that by having them start at different columns. The conflicts went, and
the kernel became many times slower.

Find out why, and mend it without bringing the conflicts back or loading more from shared memory.
`a` is M×K and `w` is N×K, both row-major. M and K are multiples of 32, and N of 128.
"""

KERNEL = r"""
// D = A·Wᵀ. Launched with 32×8 threads a block and one block for each 32×128 tile of D.
extern "C" __global__ void gemm(const float* a, const float* w, float* d, int m, int n, int k) {
  __shared__ float a_tile[32][32];
  __shared__ float w_tile[32][129];

  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * 32, left = blockIdx.x * 128;

  float acc[4][4] = {};
  for (int k0 = 0; k0 < k; k0 += 32) {
    for (int i = 0; i < 32; i += 8) a_tile[y + i][x] = a[(top + y + i) * k + k0 + x];
    for (int j = 0; j < 128; j += 8) w_tile[x][y + j] = w[(left + y + j) * k + k0 + x];
    __syncthreads();  // the tiles are whole before anyone reads them

    for (int step = 0; step < 32; ++step) {
      for (int turn = 0; turn < 4; ++turn) {
        const int j = (turn + x / 8) % 4;
        const float w_value = w_tile[step][4 * x + j];
#if STUB
        for (int i = 0; i < 4; ++i) acc[i][j] += a_tile[4 * y + i][step] * w_value;
#else
        for (int i = 0; i < 4; ++i) acc[i][turn] += a_tile[4 * y + i][step] * w_value;
#endif
      }
    }
    __syncthreads();  // everyone has finished reading before the next tiles arrive
  }

  d += (top + 4 * y) * n + left + 4 * x;
  for (int i = 0; i < 4; ++i)
#if STUB
    for (int j = 0; j < 4; ++j) d[i * n + j] = acc[i][j];
#else
    for (int turn = 0; turn < 4; ++turn) d[i * n + (turn + x / 8) % 4] = acc[i][turn];
#endif
}
"""

HINTS = [
    "Look at the report's line on registers. Every loop has a fixed length, but can the compiler "
    "know every index into `acc`?",
    "`j` differs from lane to lane. That is fine in an address, and impossible in the number of a "
    "register. Does it matter which of its four registers a thread uses for a column?",
    "Sum into `acc[i][turn]`, and work out which column that was when you store it.",
]

EXPLANATION = """
All the lanes of a warp run one instruction, which names the same registers for each of them. An
index that depends on the lane cannot be known at compile time, however far the loops are unrolled,
so `acc` went to local memory.

Only the *addresses* need to be staggered. Each lane keeps its sums in the order in which it visits
the columns, and the store puts them in their places.
"""

STUB_FAILS = "local_"


def judge(trial, shapes=((64, 256, 32), (32, 128, 64))):
    for shape in shapes:
        trial.gemm(shape, tile=(32, 128), block=(32, 8), layout="nt")
    trial.budget("local_store_sectors", 0)
    trial.budget("global_load_bytes", (32 + 128) * 64 * 4)  # the block loads its strips once
    trial.budget("shared_load_wavefronts")
    trial.budget("shared_load_wavefronts", 8 * 64 * (4 + 4))  # warps, steps, and values in each
    trial.budget("shared_store_wavefronts")
