// The best matches of each query: local arrays, and real calls on pointers into every memory space.
struct Match {
  float score;
  int index;
};

__device__ __noinline__ Match compare(const float* p, const float* q, int length, int index) {
  float score = 0;
  while (length--) score = fmaf(*p++, *q++, score);
  return {score, index};
}

__device__ __noinline__ void insert(Match* best, int& count, int limit, Match match) {
  if (count == limit && match.score <= best[count - 1].score) return;
  int at = count < limit ? count++ : limit - 1;
  for (; at > 0 && best[at - 1].score < match.score; at--) best[at] = best[at - 1];
  best[at] = match;
}

// Takes up to 16 dimensions, at least 4 keys, and a top of up to 8.
extern "C" __global__ void nearest_neighbours(const float* queries, const float* keys,
                                              float* scores, int* indices, int num_queries,
                                              int num_keys, int dim, int top) {
  __shared__ float cached[4 * 16];
  for (int i = threadIdx.x; i < 4 * dim; i += blockDim.x) cached[i] = keys[i];
  __syncthreads();

  int q = blockIdx.x * blockDim.x + threadIdx.x;
  if (q >= num_queries) return;
  float query[16] = {};
  memcpy(query, queries + q * dim, dim * sizeof(float));

  Match best[8];
  int count = 0;
  for (int step = 0; step < num_keys; step++) {
    int key = (step + q) % num_keys;
    insert(best, count, top, compare(query, (key < 4 ? cached : keys) + key * dim, dim, key));
  }
  for (int i = 0; i < count; i++) {
    scores[q * top + i] = best[i].score;
    indices[q * top + i] = best[i].index;
  }
}
