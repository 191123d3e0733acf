// The operators of the built-in semirings, on the types of the call.
#pragma once
#include "params.cuh"

#if TYPE == F32 || TYPE == F64
#define HIGHEST Acc(__int_as_float(0x7f800000))  // infinity
#define LOWEST (-HIGHEST)
#else
#define HIGHEST 0x7fffffff
#define LOWEST (-HIGHEST - 1)
#endif

// As numpy's: a NaN on either side gives NaN, where CUDA's min and max would drop it.
template <class T>
__device__ T minimum(T x, T y) {
  return x < y || x != x ? x : y;
}
template <class T>
__device__ T maximum(T x, T y) {
  return x > y || x != x ? x : y;
}

#if __CUDA_ARCH__ >= 800
__device__ inline float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
__device__ inline float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

// A float's infinity stays infinite whatever is added to it. Integers have to be taught that:
// the semiring's zero absorbs, and any other result stops at the end of the range.
__device__ Acc semiring_zero();

__device__ inline int absorb_or_saturate(int a, int b, long long exact) {
  if (a == semiring_zero() || b == semiring_zero()) return semiring_zero();
  return max(-0x80000000ll, min(exact, 0x7fffffffll));
}

__device__ inline float plus(float a, float b) { return a + b; }
__device__ inline double plus(double a, double b) { return a + b; }
__device__ inline float times(float a, float b) { return a * b; }
__device__ inline double times(double a, double b) { return a * b; }
__device__ inline int plus(int a, int b) { return absorb_or_saturate(a, b, (long long)a + b); }
__device__ inline int times(int a, int b) { return absorb_or_saturate(a, b, (long long)a * b); }
