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
