// Attention scores with one warp a row and one lane a key: shuffles, votes and warp reductions.
#define EVERYONE 0xffffffff

// Takes up to 32 keys and 32 dimensions.
extern "C" __global__ void warp_softmax(const float* q, const float* keys, float* weights,
                                        float* running, int* facts, int rows, int n, int dim) {
  const int lane = threadIdx.x % warpSize;
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
  if (row >= rows) return;

  const float mine = lane < dim ? q[row * dim + lane] : 0.f;
  float score = 0.f;
  for (int d = 0; d < dim; d++) {
    float broadcast = __shfl_sync(EVERYONE, mine, d);
    if (lane < n) score = fmaf(broadcast, keys[lane * dim + d], score);
  }
  if (lane >= n) score = -__int_as_float(0x7f800000);

  float peak = score;
  for (int gap = 16; gap; gap >>= 1) peak = fmaxf(peak, __shfl_xor_sync(EVERYONE, peak, gap));
  float e = __expf(score - peak), total = e;
  for (int gap = 16; gap; gap /= 2) total += __shfl_down_sync(EVERYONE, total, gap);
  e /= __shfl_sync(EVERYONE, total, 0);

  double scan = e;  // a running sum within each group of eight lanes
  for (int gap = 1; gap < 8; gap *= 2) {
    double before = __shfl_up_sync(EVERYONE, scan, gap, 8);
    if (lane % 8 >= gap) scan += before;
  }

  const unsigned live = __ballot_sync(EVERYONE, lane < n);
  if (lane < n) {
    weights[row * n + lane] = e;
    running[row * n + lane] = scan;
    const int bucket = __float2int_rd(score);
    int* out = facts + (row * n + lane) * 4;
    out[0] = __match_any_sync(live, bucket);
    out[1] = __any_sync(live, score > 2.5f) + 2 * __all_sync(live, score > -2.5f);
    out[2] = __reduce_min_sync(live, bucket);
    const unsigned high = __ballot_sync(live, score > 0.f);
    if (score > 0.f)
      out[3] = __reduce_add_sync(high, lane);
    else
      out[3] = __shfl_sync(live & ~high, bucket, __ffs(live & ~high) - 1);
  }
}
