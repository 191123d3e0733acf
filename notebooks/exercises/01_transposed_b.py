"""B, stored the other way round.

A neural network's layer keeps its weights with one row for each output, so the product that it
needs is D = A·Wᵀ. Nobody transposes W first: the kernel just indexes it differently.

`a` is M×K, `w` is N×K and `d` is M×N, all row-major. Complete the kernel. It is launched like the
lesson's, with one block of 32×32 threads for each 32×32 tile of D, and must be right for any M, N
and K.
"""

KERNEL = r"""
// D = A·Wᵀ. A is m×k, W is n×k and D is m×n, all row-major.
extern "C" __global__ void gemm(const float* a, const float* w, float* d, int m, int n, int k) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
#if STUB
  // Your code here: compute d at (row, col).
#else
  if (row >= m || col >= n) return;

  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * w[col * k + i];
  d[row * n + col] = sum;
#endif
}
"""

HINTS = [
    "Column `col` of Wᵀ is row `col` of W. So D[row, col] is the dot product of two rows.",
    "Element (r, c) of a row-major matrix is at `r * width + c`. A and W are both `k` wide.",
    "The blocks on the edge hang over it. A thread with `row >= m` or `col >= n` must do nothing.",
]

EXPLANATION = """
Only the index into the second matrix has changed: `b[i * n + col]` became `w[col * k + i]`.

The change has a price. Neighbouring lanes have neighbouring values of `col`, so their loads from
`w` are now a whole row apart, and no assignment of threads suits both `a` and `w`. Shared memory,
in the next lesson, lets a block load a matrix in one order and use it in another.
"""

STUB_FAILS = "never written"


def judge(trial):
    for shape in (32, 32, 8), (35, 79, 19), (1, 3, 50):
        trial.gemm(shape, tile=(32, 32), block=(32, 32), layout="nt")
