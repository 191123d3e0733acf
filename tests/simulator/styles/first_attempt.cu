// Homework style: a flat index, early returns, BLAS flags, and double literals in float code.
#define AT(matrix, row, col, rows, cols, flag) \
  ((flag) == 'T' ? matrix[(col) * (rows) + (row)] : matrix[(row) * (cols) + (col)])

extern "C" __global__ void first_attempt(char transA, char transB, int M, int N, int K,
                                         double alpha, float* A, float* B, float beta, float* C,
                                         short* skipped) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  if (id >= M * N) return;
  int i = id / N;
  int j = id % N;
  if (j > i + 9) {
    C[id] = 0;
    return;
  }

  float sum = 0.0;
  short tiny = 0;
  int k = 0;
  while (true) {
    if (k == K) break;
    float a = AT(A, i, k, M, K, transA);
    float b = AT(B, k, j, K, N, transB);
    k++;
    if (fabs(a) < 0.1) {
      tiny++;
      continue;
    }
    if (b > 0.97) goto done;
    sum += a * b * 1.0;
  }
  tiny = -tiny;
done:
  C[id] = alpha * sum + beta * C[id];
  skipped[id] = tiny;
}
