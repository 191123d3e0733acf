// What device code uses of the host's standard library. nvcc gives most of it to every file.
#pragma once

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>

#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
// These three have no public header in every version of libcu++.
#include <cuda/std/__algorithm/clamp.h>
#include <cuda/std/__algorithm/max.h>
#include <cuda/std/__algorithm/min.h>

#define register  // C++17 dropped the keyword, but nvcc takes it

typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
typedef long ssize_t;

// C++ takes an integer for a double here, where NVRTC finds the call ambiguous.
#define GEMMLAB_OF_INTEGER(name)                                                     \
  template <class Integer, cuda::std::enable_if_t<cuda::std::is_integral_v<Integer>, int> = 0> \
  __device__ double name(Integer x) { return name(double(x)); }
GEMMLAB_OF_INTEGER(ceil)
GEMMLAB_OF_INTEGER(exp)
GEMMLAB_OF_INTEGER(floor)
GEMMLAB_OF_INTEGER(log)
GEMMLAB_OF_INTEGER(log2)
GEMMLAB_OF_INTEGER(sqrt)
#undef GEMMLAB_OF_INTEGER
template <class Base, class Exponent,
          cuda::std::enable_if_t<cuda::std::is_arithmetic_v<Base> &&
                                 cuda::std::is_arithmetic_v<Exponent>, int> = 0>
__device__ double pow(Base base, Exponent exponent) { return pow(double(base), double(exponent)); }

namespace std {
using namespace ::cuda::std;

using ::memcpy, ::memset, ::printf, ::ptrdiff_t, ::size_t;
using ::abs, ::ceil, ::copysign, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::frexp, ::ldexp;
using ::isfinite, ::isinf, ::isnan, ::lrint, ::lround, ::nearbyint, ::rint, ::round, ::signbit;
using ::cbrt, ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::hypot, ::lgamma, ::log, ::log10, ::log1p;
using ::acos, ::asin, ::atan, ::atan2, ::cos, ::cosh, ::log2, ::pow, ::sin, ::sinh, ::sqrt, ::tan;
using ::tanh, ::tgamma, ::trunc;
using ::ceilf, ::expf, ::fabsf, ::floorf, ::fmaf, ::fmaxf, ::fminf, ::logf, ::powf, ::sqrtf, ::tanhf;
}  // namespace std
