// One macro writes each kernel and its C launcher, as bindings for other languages do.
#include <cuda_fp16.h>

#include <cfloat>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define ACTIVATION(name, expression)                                        \
  __global__ void name##_kernel(const half* in, half* out, uint n) {        \
    const uint i = blockIdx.x * blockDim.x + threadIdx.x;                   \
    if (i >= n) return;                                                     \
    const float x = in[i];                                                  \
    out[i] = expression;                                                    \
  }                                                                         \
  EXPORT int name(const half* in, half* out, uint n, cudaStream_t stream) { \
    name##_kernel<<<(n + 127) / 128, 128, 0, stream>>>(in, out, n);         \
    return cudaGetLastError();                                              \
  }

ACTIVATION(relu, fmaxf(x, 0))
ACTIVATION(gelu, 0.5f * x * (1 + erff(x * M_SQRT1_2)))
ACTIVATION(silu, x / (1 + __expf(-x)))

extern "C" {
int device_count() {
  int count;
  cudaGetDeviceCount(&count);
  return count;
}
__global__ void clear(half* out) { out[threadIdx.x] = 0; }
}
