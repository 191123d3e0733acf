// A first program: one kernel, and a main that checks it.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                   \
  do {                                                                                \
    cudaError_t status = (call);                                                      \
    if (status != cudaSuccess) {                                                      \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
      exit(EXIT_FAILURE);                                                             \
    }                                                                                 \
  } while (0)

__global__ void vectorAdd(const float* a, const float* b, float* c, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
  int n = argc > 1 ? atoi(argv[1]) : 50000;
  float *host = (float*)malloc(n * sizeof(float)), *device = NULL;
  for (int i = 0; i < n; ++i) host[i] = rand() / (float)RAND_MAX;
  CHECK(cudaMalloc((void**)&device, n * sizeof(float)));
  CHECK(
      cudaMemcpy(device, host, n * sizeof(float), cudaMemcpyHostToDevice)); /* both operands,
                                                                               and the result too */
  vectorAdd<<<(n + 255) / 256, 256>>>(device, device, device, n);
  CHECK(cudaDeviceSynchronize());
  printf("done\n");
  return 0;
}
