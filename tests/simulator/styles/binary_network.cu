// A one-bit layer: signs packed by ballot, products by XOR and popcount, and assorted bit tricks.
// One warp a row, with k at most 128.
extern "C" __global__ void binary_network(const float* x, const unsigned* weights, int* dots,
                                          unsigned* signs, uint4* digests, int n, int k) {
  unsigned lane, lanes_below;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes_below));
  const int row = blockIdx.x, words = (k + 31) >> 5;

  int differing = 0;
  for (int w = 0; w < words; w++) {
    int i = w << 5 | lane;
    unsigned bits = __ballot_sync(~0u, i < k && __float_as_uint(x[row * k + i]) >> 31);
    unsigned valid = ~0u >> max(0, 32 * (w + 1) - k);
    if (lane < n) differing += __popc((bits ^ weights[lane * words + w]) & valid);
  }
  const int dot = k - 2 * differing;
  const unsigned positive = __ballot_sync(~0u, lane < n && dot > 0);
  if (!lane) signs[row] = positive;
  if (lane >= n) return;

  dots[row * n + lane] = dot;
  unsigned h = weights[lane * words] * 0x9E3779B1u + dot, field;
  asm("bfe.u32 %0, %1, %2, 7;" : "=r"(field) : "r"(h), "r"(lane));
  asm("lop3.b32 %0, %0, %1, %2, 0xCA;" : "+r"(field) : "r"(h), "r"(positive));
  uint4 digest;
  digest.x = __brev(h) ^ (h << 13 | h >> 19) ^ field;
  digest.y = __byte_perm(h, positive, 0x5072) + __funnelshift_r(h, positive, lane + 20);
  digest.z = __clz(h >> lane) | __ffs(h & -h) << 8 | __popc(positive & lanes_below) << 16;
  digest.w = __sad(dot, -3, __popcll((unsigned long long)h << lane | positive));
  digests[row * n + lane] = digest;
}
