// Tensor cores beside cuBLAS, with a header of helpers that is not here.
#include <cublas_v2.h>
#include <curand.h>
#include <helper_cuda.h>
#include <mma.h>

#include <cstdio>

using namespace nvcuda;

enum class Method { Wmma, Cublas };
static cublasHandle_t handle;

template <typename T>
struct Traits;
template <>
struct Traits<half> {
  using Accumulator = float;
  static constexpr cudaDataType_t type = CUDA_R_16F;
  static constexpr cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

static __global__ void hgemm(const half* a, const half* b, float* c, int m, int n, int k) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b_part;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Traits<half>::Accumulator> sum;
  wmma::fill_fragment(sum, 0);
  for (int i = 0; i < k; i += 16) {
    wmma::load_matrix_sync(a_part, a + blockIdx.y * 16 * k + i, k);
    wmma::load_matrix_sync(b_part, b + i * n + blockIdx.x * 16, n);
    wmma::mma_sync(sum, a_part, b_part, sum);
  }
  wmma::store_matrix_sync(c + blockIdx.y * 16 * n + blockIdx.x * 16, sum, n, wmma::mem_row_major);
}

void run(Method method, half* a, half* b, float* c, int n) {
  const float one = 1, zero = 0;
  if (method == Method::Wmma)
    hgemm<<<dim3(n / 16, n / 16), 32>>>(a, b, c, n, n, n);
  else
    checkCudaErrors(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, b,
                                 Traits<half>::type, n, a, Traits<half>::type, n, &zero, c,
                                 CUDA_R_32F, n, Traits<half>::compute, CUBLAS_GEMM_DEFAULT));
}
