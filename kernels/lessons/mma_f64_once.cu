// One warp and one tensor-core instruction: D = A·B + C. Needs Ampere (sm_80).
// A is 8×4, B is 4×8, C and D are 8×8, and all are row-major. Launch one block of 32 threads.

extern "C" __global__ void multiply_add(const double* a, const double* b, const double* c,
                                        double* d) {
  const int lane = threadIdx.x, groupID = lane / 4, threadID_in_group = lane % 4;

  const double a0 = a[groupID * 4 + threadID_in_group];  // a group holds a row of A,
  const double b0 = b[threadID_in_group * 8 + groupID];  // a column of B,
  const int pair = groupID * 8 + 2 * threadID_in_group;  // and a row of C and of D, in pairs
  const double c0 = c[pair], c1 = c[pair + 1];

  double d0, d1;
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %5};"
               : "=d"(d0), "=d"(d1)
               : "d"(a0), "d"(b0), "d"(c0), "d"(c1));

  d[pair] = d0;
  d[pair + 1] = d1;
}
