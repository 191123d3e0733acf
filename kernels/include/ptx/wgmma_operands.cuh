// Inline assembly must spell out every register, and wgmma has up to 128 of them for its
// accumulator. COLUMNS_n lists those of n columns, by fours: as NAMES in the instruction's text,
// or as the FLOATS or INTS of `acc`. Operands 0 to 6 are the instruction's others.
#pragma once

#define NAMES(i, names) names
#define FLOATS(i, names) , FOUR("+f", i)
#define INTS(i, names) , FOUR("+r", i)
#define FOUR(KIND, i) KIND(acc[i]), KIND(acc[i + 1]), KIND(acc[i + 2]), KIND(acc[i + 3])

// clang-format off
#define COLUMNS_8(DO) DO(0, "%7, %8, %9, %10")
#define COLUMNS_16(DO) COLUMNS_8(DO) DO(4, ", %11, %12, %13, %14")
#define COLUMNS_24(DO) COLUMNS_16(DO) DO(8, ", %15, %16, %17, %18")
#define COLUMNS_32(DO) COLUMNS_24(DO) DO(12, ", %19, %20, %21, %22")
#define COLUMNS_40(DO) COLUMNS_32(DO) DO(16, ", %23, %24, %25, %26")
#define COLUMNS_48(DO) COLUMNS_40(DO) DO(20, ", %27, %28, %29, %30")
#define COLUMNS_56(DO) COLUMNS_48(DO) DO(24, ", %31, %32, %33, %34")
#define COLUMNS_64(DO) COLUMNS_56(DO) DO(28, ", %35, %36, %37, %38")
#define COLUMNS_72(DO) COLUMNS_64(DO) DO(32, ", %39, %40, %41, %42")
#define COLUMNS_80(DO) COLUMNS_72(DO) DO(36, ", %43, %44, %45, %46")
#define COLUMNS_88(DO) COLUMNS_80(DO) DO(40, ", %47, %48, %49, %50")
#define COLUMNS_96(DO) COLUMNS_88(DO) DO(44, ", %51, %52, %53, %54")
#define COLUMNS_104(DO) COLUMNS_96(DO) DO(48, ", %55, %56, %57, %58")
#define COLUMNS_112(DO) COLUMNS_104(DO) DO(52, ", %59, %60, %61, %62")
#define COLUMNS_120(DO) COLUMNS_112(DO) DO(56, ", %63, %64, %65, %66")
#define COLUMNS_128(DO) COLUMNS_120(DO) DO(60, ", %67, %68, %69, %70")
#define COLUMNS_136(DO) COLUMNS_128(DO) DO(64, ", %71, %72, %73, %74")
#define COLUMNS_144(DO) COLUMNS_136(DO) DO(68, ", %75, %76, %77, %78")
#define COLUMNS_152(DO) COLUMNS_144(DO) DO(72, ", %79, %80, %81, %82")
#define COLUMNS_160(DO) COLUMNS_152(DO) DO(76, ", %83, %84, %85, %86")
#define COLUMNS_168(DO) COLUMNS_160(DO) DO(80, ", %87, %88, %89, %90")
#define COLUMNS_176(DO) COLUMNS_168(DO) DO(84, ", %91, %92, %93, %94")
#define COLUMNS_184(DO) COLUMNS_176(DO) DO(88, ", %95, %96, %97, %98")
#define COLUMNS_192(DO) COLUMNS_184(DO) DO(92, ", %99, %100, %101, %102")
#define COLUMNS_200(DO) COLUMNS_192(DO) DO(96, ", %103, %104, %105, %106")
#define COLUMNS_208(DO) COLUMNS_200(DO) DO(100, ", %107, %108, %109, %110")
#define COLUMNS_216(DO) COLUMNS_208(DO) DO(104, ", %111, %112, %113, %114")
#define COLUMNS_224(DO) COLUMNS_216(DO) DO(108, ", %115, %116, %117, %118")
#define COLUMNS_232(DO) COLUMNS_224(DO) DO(112, ", %119, %120, %121, %122")
#define COLUMNS_240(DO) COLUMNS_232(DO) DO(116, ", %123, %124, %125, %126")
#define COLUMNS_248(DO) COLUMNS_240(DO) DO(120, ", %127, %128, %129, %130")
#define COLUMNS_256(DO) COLUMNS_248(DO) DO(124, ", %131, %132, %133, %134")

// Each width, with the numbers of the two operands that come after its accumulator.
#define EACH_WIDTH(DO, ...) \
  DO(16, 15, 16, __VA_ARGS__) DO(24, 19, 20, __VA_ARGS__) DO(32, 23, 24, __VA_ARGS__) \
  DO(40, 27, 28, __VA_ARGS__) DO(48, 31, 32, __VA_ARGS__) DO(56, 35, 36, __VA_ARGS__) \
  DO(64, 39, 40, __VA_ARGS__) DO(72, 43, 44, __VA_ARGS__) DO(80, 47, 48, __VA_ARGS__) \
  DO(88, 51, 52, __VA_ARGS__) DO(96, 55, 56, __VA_ARGS__) DO(104, 59, 60, __VA_ARGS__) \
  DO(112, 63, 64, __VA_ARGS__) DO(120, 67, 68, __VA_ARGS__) DO(128, 71, 72, __VA_ARGS__) \
  DO(136, 75, 76, __VA_ARGS__) DO(144, 79, 80, __VA_ARGS__) DO(152, 83, 84, __VA_ARGS__) \
  DO(160, 87, 88, __VA_ARGS__) DO(168, 91, 92, __VA_ARGS__) DO(176, 95, 96, __VA_ARGS__) \
  DO(184, 99, 100, __VA_ARGS__) DO(192, 103, 104, __VA_ARGS__) DO(200, 107, 108, __VA_ARGS__) \
  DO(208, 111, 112, __VA_ARGS__) DO(216, 115, 116, __VA_ARGS__) DO(224, 119, 120, __VA_ARGS__) \
  DO(232, 123, 124, __VA_ARGS__) DO(240, 127, 128, __VA_ARGS__) DO(248, 131, 132, __VA_ARGS__) \
  DO(256, 135, 136, __VA_ARGS__)
// clang-format on
