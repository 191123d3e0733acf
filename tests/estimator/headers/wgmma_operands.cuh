// Inline assembly must spell out every register, and wgmma has up to 128 of them for its
// accumulator. NAMES_n and VALUES_n are the two halves of that list for an accumulator `acc` of n
// columns. Operands 0 to 6 are left for the instruction's other arguments.
#pragma once

#define FOUR(i) ACC_KIND(acc[i]), ACC_KIND(acc[i + 1]), ACC_KIND(acc[i + 2]), ACC_KIND(acc[i + 3])
#define EIGHT(i) FOUR(i), FOUR(i + 4)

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

#define VALUES_16 EIGHT(0)
#define VALUES_32 VALUES_16, EIGHT(8)
#define VALUES_48 VALUES_32, EIGHT(16)
#define VALUES_64 VALUES_48, EIGHT(24)
#define VALUES_80 VALUES_64, EIGHT(32)
#define VALUES_96 VALUES_80, EIGHT(40)
#define VALUES_112 VALUES_96, EIGHT(48)
#define VALUES_128 VALUES_112, EIGHT(56)
#define VALUES_144 VALUES_128, EIGHT(64)
#define VALUES_160 VALUES_144, EIGHT(72)
#define VALUES_176 VALUES_160, EIGHT(80)
#define VALUES_192 VALUES_176, EIGHT(88)
#define VALUES_208 VALUES_192, EIGHT(96)
#define VALUES_224 VALUES_208, EIGHT(104)
#define VALUES_240 VALUES_224, EIGHT(112)
#define VALUES_256 VALUES_240, EIGHT(120)
