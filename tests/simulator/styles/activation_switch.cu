// A grid-stride GEMM with a different activation in each column, so that every warp diverges.
__device__ __forceinline__ float activate(float x, unsigned kind) {
  switch (kind) {
    case 0:
      return fminf(fmaxf(x, 0.f), 1.5f);
    case 1:
      return 1.f / (1.f + expf(-x));
    case 2:
      return 0.5f * x * (1.f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    case 3:
      return 0.5f * x * (1.f + erff(x * 0.70710678f));
    case 4:
      return logf(1.f + expf(x));
    case 5:
      return powf(fabsf(x) + 0.5f, 1.7f);
    case 6:
      x *= 1e6f;
      [[fallthrough]];  // large arguments take sinf's long reduction
    case 7:
      return sinf(x);
    case 8:
      return x * rsqrtf(1.f + x * x);
    case 9:
      return __fdividef(x, 1.f + __expf(-x));
    case 10:
      return __sinf(x) + __cosf(x) + __logf(2.f + __saturatef(x));
    case 11:
      return atan2f(x, 0.3f) + cbrtf(x);
    case 12:
      return fmodf(x, 0.37f) + floorf(x) + roundf(3.f * x);
    case 13:
      return x > 0.f ? log1pf(x) : expm1f(x);
    case 14:
      return isnan(sqrtf(x)) ? ldexpf(x, -2) : exp2f(-x);
    default:
      return x;
  }
}

extern "C" __global__ void __launch_bounds__(96)
    activation_switch(const float* __restrict__ x, const float* __restrict__ w,
                      const float* __restrict__ bias, float* __restrict__ y, unsigned batch,
                      unsigned outputs, unsigned inputs) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size_t(batch) * outputs;
       i += gridDim.x * blockDim.x) {
    const unsigned sample = i / outputs, unit = i % outputs;
    float z = __ldg(bias + unit);
#pragma unroll 3
    for (unsigned k = 0; k < inputs; k++) z = fmaf(x[sample * inputs + k], w[unit * inputs + k], z);
    y[i] = activate(z, unit % 16);
  }
}
