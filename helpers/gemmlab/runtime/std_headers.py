"""The C headers that kernels commonly include. NVRTC has their functions built in, but no files."""

_STDINT = """
typedef signed char int8_t;  typedef unsigned char uint8_t;
typedef short int16_t;       typedef unsigned short uint16_t;
typedef int int32_t;         typedef unsigned uint32_t;
typedef long long int64_t;   typedef unsigned long long uint64_t;
typedef long long intptr_t;  typedef unsigned long long uintptr_t;
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t;
}
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295u
"""
_LIMITS = """
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
"""
_FLOAT = """
#define FLT_EPSILON 0x1p-23f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
"""
_MATH = """
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_PI 3.14159265358979323846
"""
_CONTENTS = {"stdint": _STDINT, "limits": _LIMITS, "float": _FLOAT, "math": _MATH}

STD_HEADERS = {
    name: f"#ifndef GEMMLAB_{stem}\n#define GEMMLAB_{stem}\n{_CONTENTS.get(stem, '')}\n#endif\n"
    for stem in (*_CONTENTS, "assert", "stddef", "stdio", "stdlib")
    for name in (f"{stem}.h", f"c{stem}")
}
