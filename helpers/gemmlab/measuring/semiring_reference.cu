// The checker's reference for a reader's own semiring: one thread per output, exactly k steps in
// ascending order, and no code shared with the kernels that it judges.
using T = ELEMENT;

__device__ T reference_multiply(T a, T b) { return MULTIPLY; }
__device__ T reference_add(T acc, T x) { return ADD; }

// A compiler may fuse the two operators into one rounding. Both outcomes are right, so both are
// computed. The outputs arrive filled with the semiring's starting value.
extern "C" __global__ void reference(const T* a, const T* b, T* fused, T* separate, int m, int n,
                                     int k) {
  long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= (long long)m * n) return;
  const T* row = a + index / n * k;
  const T* column = b + index % n;

  T acc = fused[index];
  for (long long i = 0; i < k; ++i)
    acc = reference_add(acc, reference_multiply(row[i], column[i * n]));
  fused[index] = acc;

  acc = separate[index];
  volatile T* rounded = separate + index;  // a trip through memory keeps the operators apart
  for (long long i = 0; i < k; ++i) {
    *rounded = reference_multiply(row[i], column[i * n]);
    acc = reference_add(acc, *rounded);
  }
  separate[index] = acc;
}
