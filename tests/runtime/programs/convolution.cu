// A filter in constant memory, which main fills.
#include <sys/time.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#define RADIUS 2
__constant__ float c_filter[2 * RADIUS + 1];
float h_filter[2 * RADIUS + 1];
FILE* g_log = stderr;

static double seconds() {
  struct timeval now;
  gettimeofday(&now, NULL);
  return now.tv_sec + 1e-6 * now.tv_usec;
}

__global__ void convolve(float* out, const float* in, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  register float sum = 0;
#pragma unroll
  for (int j = -RADIUS; j <= RADIUS; ++j)
    if (i + j >= 0 && i + j < n) sum += c_filter[j + RADIUS] * in[i + j];
  if (i < n) out[i] = sum;
}

int main() {
  std::ifstream("filter.bin").read(reinterpret_cast<char*>(h_filter), sizeof h_filter);
  cudaMemcpyToSymbol(c_filter, h_filter, sizeof h_filter);
  const double start = seconds();
#pragma omp parallel for
  for (int i = 0; i < 4; ++i) {
#ifdef VERBOSE
    fprintf(g_log, "run %d\n", i);
  }
#else
    convolve<<<1, 32> > >(nullptr, nullptr, 0);
  }
#endif
  return seconds() - start > 1;
}
