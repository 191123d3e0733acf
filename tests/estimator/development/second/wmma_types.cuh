// The wmma types for each KIND: 0 is f16, 1 is bf16, 2 is int8 and 3 is tf32.
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda::wmma;

#if KIND == 0
using Stored = half;
using Operand = half;
using Sum = float;
#elif KIND == 1
using Stored = __nv_bfloat16;
using Operand = __nv_bfloat16;
using Sum = float;
#elif KIND == 2
using Stored = signed char;
using Operand = signed char;
using Sum = int;
#else
using Stored = float;
using Operand = precision::tf32;
using Sum = float;
#endif
constexpr int STEP = KIND == 3 ? 8 : 16;
using SumFragment = fragment<accumulator, 16, 16, STEP, Sum>;

template <class Fragment>
__device__ void load(Fragment& f, const Stored* from, int stride) {
  load_matrix_sync(f, from, stride);
#if KIND == 3
  for (int i = 0; i < f.num_elements; i++) f.x[i] = __float_to_tf32(f.x[i]);
#endif
}
