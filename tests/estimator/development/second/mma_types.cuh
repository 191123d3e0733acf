// mma.sync, 32 bytes deep, for each KIND: 0 is f16, 1 is bf16, 2 is int8 and 3 is tf32.
#include "../../headers/ptx.cuh"

constexpr int BYTES = KIND == 2 ? 1 : KIND == 3 ? 4 : 2;
#if KIND == 2
using Sum = int;
using SumPair = int2;
#define MMA mma_m16n8k32_int8
#else
using Sum = float;
using SumPair = float2;
#if KIND == 0
#define MMA mma_m16n8k16_f16
#elif KIND == 1
#define MMA mma_m16n8k16_bf16
#else
#define MMA mma_m16n8k8_tf32
#endif
#endif
