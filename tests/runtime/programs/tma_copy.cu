// TMA by the book: the driver's own CUtensorMap, encoded by a host function.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cassert>
#include <iostream>

constexpr int ROWS = 8, COLS = 32;

PFN_cuTensorMapEncodeTiled_v12000 encoder() {
  void* found = nullptr;
  cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &found, cudaEnableDefault);
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(found);
}

__host__ static inline CUtensorMap make_map(int* data, uint64_t rows, uint64_t cols) {
  CUtensorMap map;
  cuuint64_t sides[] = {cols, rows}, stride = cols * sizeof(int);
  cuuint32_t box[] = {COLS, ROWS}, ones[] = {1, 1};
  encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, data, sides, &stride, box, ones, {}, {}, {},
            {});
  return map;
}

__global__ void negate(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int tile[ROWS][COLS];
  __shared__ uint64_t full;
  const uint32_t to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&full);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    asm volatile(R"({
      mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;  // not a C++ comment
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
          [%2], [%3, {0, %4}], [%0];
    })" ::"r"(barrier),
                 "n"(sizeof tile), "r"(to), "l"(&map), "r"(blockIdx.x * ROWS)
                 : "memory");
  }
  __syncthreads();
  asm volatile(
      "{ .reg .pred done; WAIT: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
      " @!done bra WAIT; }" ::"r"(barrier)
      : "memory");
  for (int row = 0; row < ROWS; ++row)
    out[(blockIdx.x * ROWS + row) * COLS + threadIdx.x] = -tile[row][threadIdx.x];
}

int main() { negate<<<4, COLS>>>(make_map(nullptr, 4 * ROWS, COLS), nullptr); }
