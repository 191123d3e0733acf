// Number theory: products modulo a 61-bit prime, signed division, and a recursive function.
typedef unsigned long long u64;
typedef long long i64;

__device__ u64 times(u64 x, u64 y, u64 prime) {  // for the prime 2^61 - 1
  u64 low = x * y, high = __umul64hi(x, y);
  return ((low & prime) + (high << 3 | low >> 61)) % prime;
}

__device__ u64 power(u64 base, unsigned exponent, u64 prime) {
  if (exponent == 0) return 1;
  u64 root = power(base, exponent / 2, prime);
  return times(times(root, root, prime), exponent % 2 ? base : 1, prime);
}

extern "C" __global__ void modular_product(const u64* a, const u64* b, u64* residues,
                                           longlong2* wide, int4* narrow, u64 prime, int m, int n,
                                           int k) {
  const int row = blockIdx.x, col = threadIdx.x;
  if (row >= m || col >= n) return;
  u64 residue = 0;
  i64 plain = 0;
  for (int i = k - 1; i >= 0; i--) {
    u64 x = a[row * k + i], y = b[i * n + col];
    residue += times(x, y, prime);
    if (residue >= prime) residue -= prime;
    plain += i64(int(x) >> 2) * (int(y) / 7);
  }
  const int at = row * n + col, divisor = col % 2 ? -col - 2 : col + 3, word = int(plain >> 9);
  residues[at] = power(residue, row + col, prime);
  wide[at] = make_longlong2(plain / divisor + llabs(plain) % 1000003,
                            min(plain % divisor, __mul64hi(plain, -plain)) ^ __clzll(residue));
  narrow[at] = make_int4(word / divisor, word % divisor, __mulhi(word, -12345),
                         __mul24(short(word), divisor) + unsigned(word) / unsigned(col + 2));
}
