// Scientific style: a column-major complex product in double, then special functions of it.
static __device__ double2 operator*(double2 p, double2 q) {
  return make_double2(fma(p.x, q.x, -__dmul_rn(p.y, q.y)), fma(p.x, q.y, __dmul_rn(p.y, q.x)));
}

static __device__ void operator+=(double2& p, double2 q) {
  p.x += q.x;
  p.y += q.y;
}

extern "C" __global__ void complex_doubles(long long m, long long n, long long k, const double2* a,
                                           const double2* b, double2* c, double* special) {
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  const long long j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < m && j < n) {
    double2 z = {0, 0};
    for (long long l = 0; l < k; l++) z += a[i + l * m] * b[l + j * k];
    c[i + j * m] = z;

    const double r = hypot(z.x, z.y);
    double* out = special + 8 * (i + j * m);
    out[0] = exp(-r);
    out[1] = tanh(z.x) + erf(z.y);
    out[2] = log(1 + r);
    out[3] = pow(1 + r, 0.3);
    out[4] = sin(i % 4 ? z.x : z.x * 1e12);
    out[5] = rsqrt(1 + r) + sqrt(r) / 3;
    out[6] = atan2(z.y, z.x) * cos(z.y);
    out[7] = fmin(rint(z.x), ceil(z.y)) + (double)(long long)(z.x * 4) + (float)z.y;
  }
}
