// Finds out whether every element of alpha·A·B + beta·C fits an int32. Sums that wrap on the way
// do no harm: arithmetic modulo 2³² gives the exact result whenever that one fits.
#include "params.cuh"

struct Findings {
  unsigned largest[3], overflows;  // the first are magnitudes in A, B and C
};

struct Question {
  Matrix<const In> a, b;
  Matrix<const int> c;
  const int* partial;  // A·B over slices of K that are too short to overflow, one after another
  Findings* findings;
  int m, n, k, slices;
  int alpha, beta;
  int must_stop;  // inside a CUDA graph, no host waits to read the findings
};

__device__ inline size_t first_index() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline size_t thread_count() { return size_t(gridDim.x) * blockDim.x; }

extern "C" __global__ void find_largest(const int* x, long long row_stride, long long col_stride,
                                        long long rows, long long cols, unsigned* largest) {
  unsigned mine = 0;
  for (long long i = first_index(); i < rows * cols; i += thread_count())
    mine = max(mine, unsigned(llabs(x[i / cols * row_stride + i % cols * col_stride])));
  if (mine > 0) atomicMax(largest, mine);
}

// A 64-bit integer may wrap too, and a double rounds. Together they settle whether a value fits.
struct WideSum {
  unsigned long long wrapped = 0;
  double rough = 0;

  __device__ void add(long long term, int factor) {
    wrapped += static_cast<unsigned long long>(term) * factor;
    rough += double(term) * factor;
  }
  __device__ bool fits() const { return fabs(rough) < 0x1p62 && wrapped + (1u << 31) < 1ull << 32; }
};

extern "C" __global__ void find_overflow(const Question q) {
  const unsigned* largest = q.findings->largest;
  const double largest_term = TYPE == INT8 ? 128 * 128 : double(largest[0]) * largest[1];
  if (fabs(double(q.alpha)) * q.k * largest_term + fabs(double(q.beta)) * largest[2] < 0x1p31)
    return;

  const size_t size = size_t(q.m) * q.n;
  for (size_t i = first_index(); i < size; i += thread_count()) {
    const int row = i / q.n, col = i % q.n;
    WideSum sum;
    if (q.beta != 0) sum.add(*q.c.at(row, col), q.beta);
    for (int slice = 0; slice < q.slices; ++slice) sum.add(q.partial[slice * size + i], q.alpha);
    for (int k = 0; q.slices == 0 && q.alpha != 0 && k < q.k; ++k)
      sum.add(static_cast<long long>(*q.a.at(row, k)) * *q.b.at(k, col), q.alpha);
    if (sum.fits()) continue;
    if (q.must_stop) __trap();
    atomicOr(&q.findings->overflows, 1);
  }
}
EXPORT(find_overflow, MATRIX_FIELDS(Question, a), MATRIX_FIELDS(Question, b),
       MATRIX_FIELDS(Question, c), FIELD(Question, partial), FIELD(Question, findings),
       FIELD(Question, m), FIELD(Question, n), FIELD(Question, k), FIELD(Question, slices),
       FIELD(Question, alpha), FIELD(Question, beta), FIELD(Question, must_stop),
       FIELD(Findings, overflows));
