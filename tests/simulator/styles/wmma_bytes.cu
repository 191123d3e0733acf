// Signed and unsigned 8-bit WMMA in two shapes, chosen by warp, on top of a bias matrix.
#include <mma.h>
using namespace nvcuda::wmma;

template <typename Byte, int M, int N>
__device__ __noinline__ void tile(const void* a, const void* b, const int* bias, int* d, int n,
                                  int k, bool saturate) {
  fragment<matrix_a, M, N, 16, Byte, row_major> x;
  fragment<matrix_b, M, N, 16, Byte, col_major> y;
  fragment<accumulator, M, N, 16, int> acc;
  load_matrix_sync(acc, bias, n, mem_row_major);
  for (int step = 0; step < k / 16; step++) {
    load_matrix_sync(x, static_cast<const Byte*>(a) + step * 32 * 16, 16);
    load_matrix_sync(y, static_cast<const Byte*>(b) + step * n * 16, 16);
    mma_sync(acc, x, y, acc, saturate);
  }
  for (int& value : acc.x) value = value < 0 ? value / 4 : value;
  store_matrix_sync(d, acc, n, mem_row_major);
}

// A block of four warps makes 32x16 of both results. Operands are stored as [k / 16][side][16].
extern "C" __global__ void wmma_bytes(const char* a, const char* b, const int* bias, int* as_signed,
                                      int* as_unsigned, int n, int k) {
  const int warp = threadIdx.y;
  if (warp < 2) {
    const int top = warp * 16, left = blockIdx.x * 16;
    tile<signed char, 16, 16>(a + top * 16, b + left * 16, bias + top * n + left,
                              as_signed + top * n + left, n, k, false);
  } else {
    const int left = blockIdx.x * 16 + (warp - 2) * 8;
    tile<unsigned char, 32, 8>(a, b + left * 16, bias + left, as_unsigned + left, n, k, true);
  }
}
