// The checker's reference for a reader's own semiring: one thread per output and exactly k steps in
// ascending order. Only the reader's operators are shared with the kernel that it judges.
#include "operators.cuh"
#include "semiring_operators.cuh"

// A compiler may fuse the two operators into one rounding. Both outcomes are right, so both are
// computed. The outputs arrive filled with the semiring's starting value.
extern "C" __global__ void reference(const In* a, const In* b, Acc* fused, Acc* separate, int m,
                                     int n, int k) {
  long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= (long long)m * n) return;
  const In* row = a + index / n * k;
  const In* column = b + index % n;

  Acc acc = fused[index];
  for (long long i = 0; i < k; ++i)
    acc = semiring_add(acc, semiring_multiply(row[i], column[i * n]));
  fused[index] = acc;

  acc = separate[index];
  volatile Acc* rounded = separate + index;  // a trip through memory keeps the operators apart
  for (long long i = 0; i < k; ++i) {
    *rounded = semiring_multiply(row[i], column[i * n]);
    acc = semiring_add(acc, *rounded);
  }
  separate[index] = acc;
}
