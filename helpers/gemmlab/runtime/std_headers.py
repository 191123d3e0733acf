"""The C headers that kernels commonly include. NVRTC has their functions built in, but no files."""

_INTEGERS = """
typedef signed char int8_t;  typedef unsigned char uint8_t;
typedef short int16_t;       typedef unsigned short uint16_t;
typedef int int32_t;         typedef unsigned uint32_t;
typedef long long int64_t;   typedef unsigned long long uint64_t;
typedef long long intptr_t;  typedef unsigned long long uintptr_t;
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t;
}
"""
# libcu++ defines some of these too, and may come first.
_MACROS = {
    "stdint": {
        **{f"INT{bits}_MAX": f"{2 ** (bits - 1) - 1}" for bits in (8, 16, 32, 64)},
        **{f"INT{bits}_MIN": f"(-INT{bits}_MAX - 1)" for bits in (8, 16, 32, 64)},
        "UINT8_MAX": "255",
        "UINT16_MAX": "65535",
        "UINT32_MAX": "4294967295u",
        "UINT64_MAX": "18446744073709551615ull",
        "SIZE_MAX": "18446744073709551615ul",
    },
    "limits": {
        "CHAR_BIT": "8",
        "INT_MAX": "2147483647",
        "INT_MIN": "(-INT_MAX - 1)",
        "UINT_MAX": "4294967295u",
        "LLONG_MAX": "9223372036854775807ll",
        "LLONG_MIN": "(-LLONG_MAX - 1)",
    },
    "float": {
        "FLT_EPSILON": "0x1p-23f",
        "FLT_MIN": "0x1p-126f",
        "FLT_MAX": "0x1.fffffep127f",
        "FLT_MANT_DIG": "24",
        "FLT_MAX_EXP": "128",
        "DBL_MANT_DIG": "53",
        "DBL_MAX_EXP": "1024",
        "DBL_EPSILON": "0x1p-52",
        "DBL_MIN": "0x1p-1022",
        "DBL_MAX": "0x1.fffffffffffffp1023",
    },
    "math": {
        "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
        "NAN": "__builtin_bit_cast(float, 0x7fffffff)",
        "HUGE_VAL": "((double)INFINITY)",
        "HUGE_VALF": "INFINITY",
        "M_E": "2.718281828459045",
        "M_LOG2E": "1.4426950408889634",
        "M_LOG10E": "0.4342944819032518",
        "M_LN2": "0.6931471805599453",
        "M_LN10": "2.302585092994046",
        "M_PI": "3.141592653589793",
        "M_PI_2": "(M_PI / 2)",
        "M_PI_4": "(M_PI / 4)",
        "M_1_PI": "(1 / M_PI)",
        "M_2_PI": "(2 / M_PI)",
        "M_2_SQRTPI": "1.1283791670955126",
        "M_SQRT2": "1.4142135623730951",
        "M_SQRT1_2": "(M_SQRT2 / 2)",
    },
}


def _header(stem: str) -> str:
    macros = "".join(
        f"#ifndef {name}\n#define {name} {value}\n#endif\n"
        for name, value in _MACROS.get(stem, {}).items()
    )
    types = _INTEGERS if stem == "stdint" else ""
    return f"#ifndef GEMMLAB_{stem}\n#define GEMMLAB_{stem}\n{types}{macros}#endif\n"


STD_HEADERS = {
    name: _header(stem)
    for stem in (*_MACROS, "assert", "stddef", "stdio", "stdlib")
    for name in (f"{stem}.h", f"c{stem}")
}
