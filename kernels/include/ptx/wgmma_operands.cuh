// Inline assembly must spell out every register, and wgmma has up to 128 of them for its
// accumulator. NAMES_n and VALUES_n are the two halves of that list for an accumulator `acc` of n
// columns. Operands 0 to 6 are left for the instruction's other arguments.
#pragma once

#define FOUR(KIND, i) KIND(acc[i]), KIND(acc[i + 1]), KIND(acc[i + 2]), KIND(acc[i + 3])
#define EIGHT(KIND, i) FOUR(KIND, i), FOUR(KIND, i + 4)

#define NAMES_16 "%7, %8, %9, %10, %11, %12, %13, %14"
#define NAMES_32 NAMES_16 ", %15, %16, %17, %18, %19, %20, %21, %22"
#define NAMES_48 NAMES_32 ", %23, %24, %25, %26, %27, %28, %29, %30"
#define NAMES_64 NAMES_48 ", %31, %32, %33, %34, %35, %36, %37, %38"
#define NAMES_80 NAMES_64 ", %39, %40, %41, %42, %43, %44, %45, %46"
#define NAMES_96 NAMES_80 ", %47, %48, %49, %50, %51, %52, %53, %54"
#define NAMES_112 NAMES_96 ", %55, %56, %57, %58, %59, %60, %61, %62"
#define NAMES_128 NAMES_112 ", %63, %64, %65, %66, %67, %68, %69, %70"
#define NAMES_144 NAMES_128 ", %71, %72, %73, %74, %75, %76, %77, %78"
#define NAMES_160 NAMES_144 ", %79, %80, %81, %82, %83, %84, %85, %86"
#define NAMES_176 NAMES_160 ", %87, %88, %89, %90, %91, %92, %93, %94"
#define NAMES_192 NAMES_176 ", %95, %96, %97, %98, %99, %100, %101, %102"
#define NAMES_208 NAMES_192 ", %103, %104, %105, %106, %107, %108, %109, %110"
#define NAMES_224 NAMES_208 ", %111, %112, %113, %114, %115, %116, %117, %118"
#define NAMES_240 NAMES_224 ", %119, %120, %121, %122, %123, %124, %125, %126"
#define NAMES_256 NAMES_240 ", %127, %128, %129, %130, %131, %132, %133, %134"

#define VALUES_16(KIND) EIGHT(KIND, 0)
#define VALUES_32(KIND) VALUES_16(KIND), EIGHT(KIND, 8)
#define VALUES_48(KIND) VALUES_32(KIND), EIGHT(KIND, 16)
#define VALUES_64(KIND) VALUES_48(KIND), EIGHT(KIND, 24)
#define VALUES_80(KIND) VALUES_64(KIND), EIGHT(KIND, 32)
#define VALUES_96(KIND) VALUES_80(KIND), EIGHT(KIND, 40)
#define VALUES_112(KIND) VALUES_96(KIND), EIGHT(KIND, 48)
#define VALUES_128(KIND) VALUES_112(KIND), EIGHT(KIND, 56)
#define VALUES_144(KIND) VALUES_128(KIND), EIGHT(KIND, 64)
#define VALUES_160(KIND) VALUES_144(KIND), EIGHT(KIND, 72)
#define VALUES_176(KIND) VALUES_160(KIND), EIGHT(KIND, 80)
#define VALUES_192(KIND) VALUES_176(KIND), EIGHT(KIND, 88)
#define VALUES_208(KIND) VALUES_192(KIND), EIGHT(KIND, 96)
#define VALUES_224(KIND) VALUES_208(KIND), EIGHT(KIND, 104)
#define VALUES_240(KIND) VALUES_224(KIND), EIGHT(KIND, 112)
#define VALUES_256(KIND) VALUES_240(KIND), EIGHT(KIND, 120)

// Each width, with the numbers of the two operands that come after its accumulator.
// clang-format off
#define EACH_WIDTH(DO, ...) \
  DO(16, 15, 16, __VA_ARGS__) DO(32, 23, 24, __VA_ARGS__) DO(48, 31, 32, __VA_ARGS__) \
  DO(64, 39, 40, __VA_ARGS__) DO(80, 47, 48, __VA_ARGS__) DO(96, 55, 56, __VA_ARGS__) \
  DO(112, 63, 64, __VA_ARGS__) DO(128, 71, 72, __VA_ARGS__) DO(144, 79, 80, __VA_ARGS__) \
  DO(160, 87, 88, __VA_ARGS__) DO(176, 95, 96, __VA_ARGS__) DO(192, 103, 104, __VA_ARGS__) \
  DO(208, 111, 112, __VA_ARGS__) DO(224, 119, 120, __VA_ARGS__) DO(240, 127, 128, __VA_ARGS__) \
  DO(256, 135, 136, __VA_ARGS__)
// clang-format on
