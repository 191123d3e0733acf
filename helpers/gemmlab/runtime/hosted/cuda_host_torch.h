// What the kernels of a PyTorch extension use of PyTorch's headers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP(i, n) \
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

namespace c10 {

// A 16-bit float that computes in f32. Only a result of two such numbers is rounded to 16 bits.
template <class Cuda16>
struct alignas(2) Float16 {
  unsigned short x;

  Float16() = default;
  __device__ Float16(Cuda16 value) { memcpy(&x, &value, 2); }
  __device__ Float16(float value) : Float16(Cuda16(value)) {}
  __device__ operator float() const { return float(operator Cuda16()); }
  __device__ operator Cuda16() const { return *reinterpret_cast<const Cuda16*>(&x); }

#define GEMMLAB_OPERATOR(op)                                                                    \
  friend __device__ Float16 operator op(Float16 a, Float16 b) { return float(a) op float(b); }  \
  friend __device__ Float16 operator op(Float16 a, int b) { return a op Float16(b); }           \
  friend __device__ Float16 operator op(int a, Float16 b) { return Float16(a) op b; }           \
  friend __device__ float operator op(Float16 a, float b) { return float(a) op b; }             \
  friend __device__ float operator op(float a, Float16 b) { return a op float(b); }             \
  friend __device__ double operator op(Float16 a, double b) { return float(a) op b; }           \
  friend __device__ double operator op(double a, Float16 b) { return a op float(b); }           \
  friend __device__ Float16& operator op##=(Float16& a, Float16 b) { return a = a op b; }       \
  friend __device__ float& operator op##=(float& a, Float16 b) { return a op##= float(b); }
  GEMMLAB_OPERATOR(+)
  GEMMLAB_OPERATOR(-)
  GEMMLAB_OPERATOR(*)
  GEMMLAB_OPERATOR(/)
#undef GEMMLAB_OPERATOR
  friend __device__ Float16 operator-(Float16 a) { return -float(a); }
};

using Half = Float16<__half>;
using BFloat16 = Float16<__nv_bfloat16>;

}  // namespace c10

namespace at {
using namespace c10;

template <class Scalar>
using opmath_type = std::conditional_t<
    std::is_same_v<Scalar, Half> || std::is_same_v<Scalar, BFloat16>, float, Scalar>;
template <class Scalar, bool on_gpu>
using acc_type = std::conditional_t<std::is_integral_v<Scalar>, int64_t, opmath_type<Scalar>>;

// These say whether an accessor's pointer is __restrict__, which changes no result.
template <class Scalar>
struct DefaultPtrTraits {};
template <class Scalar>
struct RestrictPtrTraits {};

// What is left of an accessor after its first index.
template <class Scalar, size_t Rank, template <class> class Traits = DefaultPtrTraits,
          class Index = int64_t>
struct TensorAccessor {
  Scalar* start;
  const Index *lengths, *steps;

  __device__ Scalar* data() const { return start; }
  __device__ Index size(Index axis) const { return lengths[axis]; }
  __device__ Index stride(Index axis) const { return steps[axis]; }
  __device__ decltype(auto) operator[](Index i) const {
    if constexpr (Rank == 1) return start[i * steps[0]];
    else
      return TensorAccessor<Scalar, Rank - 1, Traits, Index>{start + i * steps[0], lengths + 1,
                                                             steps + 1};
  }
};

// A tensor as a kernel's parameter: its pointer, sizes and strides, in that order.
template <class Scalar, size_t Rank, template <class> class Traits = DefaultPtrTraits,
          class Index = int64_t>
struct GenericPackedTensorAccessor {
  Scalar* start;
  Index lengths[Rank], steps[Rank];

  __device__ Scalar* data() const { return start; }
  __device__ Index size(Index axis) const { return lengths[axis]; }
  __device__ Index stride(Index axis) const { return steps[axis]; }
  __device__ decltype(auto) operator[](Index i) const {
    return TensorAccessor<Scalar, Rank, Traits, Index>{start, lengths, steps}[i];
  }
};
template <class Scalar, size_t Rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<Scalar, Rank, Traits, int32_t>;
template <class Scalar, size_t Rank, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<Scalar, Rank, Traits, int64_t>;

}  // namespace at

namespace torch {
using namespace at;
}

template <class Scalar>
__device__ Scalar gpuAtomicAdd(Scalar* address, std::type_identity_t<Scalar> value) {
  return atomicAdd(address, value);
}
template <class Cuda16>
__device__ c10::Float16<Cuda16> gpuAtomicAdd(c10::Float16<Cuda16>* address,
                                             std::type_identity_t<c10::Float16<Cuda16>> value) {
  return atomicAdd(reinterpret_cast<Cuda16*>(address), value.operator Cuda16());
}
