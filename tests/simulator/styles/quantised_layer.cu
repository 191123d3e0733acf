// An int8 layer with a zero point: dp4a, dp2a, byte-wise SIMD, and requantising to char4.
__device__ signed char requantise(int sum, float scale) {
  return max(-128, min(127, __float2int_rn(sum * scale)));
}

// Each thread makes four neighbouring outputs; k counts groups of four bytes.
extern "C" __global__ void quantised_layer(const char4* x, const char4* w, char4* y, int* sums,
                                           uint2* extras, signed char zero_point, float scale,
                                           unsigned short m, unsigned short quads, int k) {
  const int id = blockDim.x * blockIdx.x + threadIdx.x;
  if (id >= m * quads) return;
  const int row = id / quads, first = id % quads * 4;
  const int* x_words = (const int*)x;
  const int* w_words = (const int*)w;

  int acc[4];
  unsigned unsigned_dot = 0, distance = 0;
  for (int j = 0; j < 4; j++) {
    int dot = 0, weight_sum = 0;
    for (int i = 0; i < k; i++) {
      dot = __dp4a(x[row * k + i], w[(first + j) * k + i], dot);
      const int p = x_words[row * k + i], q = w_words[(first + j) * k + i];
      weight_sum = __dp2a_hi(0x00010001, q, __dp2a_lo(0x00010001, q, weight_sum));
      unsigned_dot = __dp4a(unsigned(p), unsigned(q), unsigned_dot);
      distance += __vsadu4(p, q) + (__vmaxs4(__vsubss4(p, q), 0) >> 8);
    }
    sums[id * 4 + j] = acc[j] = dot - zero_point * weight_sum;
  }
  y[id] = make_char4(requantise(acc[0], scale), requantise(acc[1], scale),
                     requantise(acc[2], scale), requantise(acc[3], scale));
  extras[id] = make_uint2(unsigned_dot, distance);
}
