// Inline assembly must spell out every register, and wgmma has up to 128 of them for its
// accumulator. COLUMNS_n lists those of n columns, by eights: as NAMES in the instruction's text,
// or as the FLOATS or INTS of `acc`. Operands 0 to 6 are the instruction's others.
#pragma once

#define NAMES(i, names) names
#define FLOATS(i, names) , FOUR("+f", i), FOUR("+f", i + 4)
#define INTS(i, names) , FOUR("+r", i), FOUR("+r", i + 4)
#define FOUR(KIND, i) KIND(acc[i]), KIND(acc[i + 1]), KIND(acc[i + 2]), KIND(acc[i + 3])

// clang-format off
#define COLUMNS_16(DO) DO(0, "%7, %8, %9, %10, %11, %12, %13, %14")
#define COLUMNS_32(DO) COLUMNS_16(DO) DO(8, ", %15, %16, %17, %18, %19, %20, %21, %22")
#define COLUMNS_48(DO) COLUMNS_32(DO) DO(16, ", %23, %24, %25, %26, %27, %28, %29, %30")
#define COLUMNS_64(DO) COLUMNS_48(DO) DO(24, ", %31, %32, %33, %34, %35, %36, %37, %38")
#define COLUMNS_80(DO) COLUMNS_64(DO) DO(32, ", %39, %40, %41, %42, %43, %44, %45, %46")
#define COLUMNS_96(DO) COLUMNS_80(DO) DO(40, ", %47, %48, %49, %50, %51, %52, %53, %54")
#define COLUMNS_112(DO) COLUMNS_96(DO) DO(48, ", %55, %56, %57, %58, %59, %60, %61, %62")
#define COLUMNS_128(DO) COLUMNS_112(DO) DO(56, ", %63, %64, %65, %66, %67, %68, %69, %70")
#define COLUMNS_144(DO) COLUMNS_128(DO) DO(64, ", %71, %72, %73, %74, %75, %76, %77, %78")
#define COLUMNS_160(DO) COLUMNS_144(DO) DO(72, ", %79, %80, %81, %82, %83, %84, %85, %86")
#define COLUMNS_176(DO) COLUMNS_160(DO) DO(80, ", %87, %88, %89, %90, %91, %92, %93, %94")
#define COLUMNS_192(DO) COLUMNS_176(DO) DO(88, ", %95, %96, %97, %98, %99, %100, %101, %102")
#define COLUMNS_208(DO) COLUMNS_192(DO) DO(96, ", %103, %104, %105, %106, %107, %108, %109, %110")
#define COLUMNS_224(DO) COLUMNS_208(DO) DO(104, ", %111, %112, %113, %114, %115, %116, %117, %118")
#define COLUMNS_240(DO) COLUMNS_224(DO) DO(112, ", %119, %120, %121, %122, %123, %124, %125, %126")
#define COLUMNS_256(DO) COLUMNS_240(DO) DO(120, ", %127, %128, %129, %130, %131, %132, %133, %134")

// Each width, with the numbers of the two operands that come after its accumulator.
#define EACH_WIDTH(DO, ...) \
  DO(16, 15, 16, __VA_ARGS__) DO(32, 23, 24, __VA_ARGS__) DO(48, 31, 32, __VA_ARGS__) \
  DO(64, 39, 40, __VA_ARGS__) DO(80, 47, 48, __VA_ARGS__) DO(96, 55, 56, __VA_ARGS__) \
  DO(112, 63, 64, __VA_ARGS__) DO(128, 71, 72, __VA_ARGS__) DO(144, 79, 80, __VA_ARGS__) \
  DO(160, 87, 88, __VA_ARGS__) DO(176, 95, 96, __VA_ARGS__) DO(192, 103, 104, __VA_ARGS__) \
  DO(208, 111, 112, __VA_ARGS__) DO(224, 119, 120, __VA_ARGS__) DO(240, 127, 128, __VA_ARGS__) \
  DO(256, 135, 136, __VA_ARGS__)
// clang-format on
