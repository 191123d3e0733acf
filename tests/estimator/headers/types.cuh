// The element types of one compiled kernel. TYPE names the operands' type and OUT_TYPE the
// result's, for example -DTYPE=F16 -DOUT_TYPE=F32.
#pragma once

#define F32 1
#define F64 2
#define F16 3
#define BF16 4
#define TF32 5  // f32 in memory, rounded to 10 fraction bits for the tensor cores
#define INT8 7
#define INT32 8

#ifndef TYPE
#define TYPE F32
#endif
#ifndef OUT_TYPE
#define OUT_TYPE (TYPE == INT8 ? INT32 : TYPE)
#endif

template <int ID>
struct Element {
  using Stored = float;
  using Summed = float;
};
template <>
struct Element<F64> {
  using Stored = double;
  using Summed = double;
};
template <>
struct Element<INT8> {
  using Stored = signed char;
  using Summed = int;
};
template <>
struct Element<INT32> {
  using Stored = int;
  using Summed = int;
};

// These two headers take longer to compile than most kernels do, so only their users get them.
#if TYPE == F16 || OUT_TYPE == F16
#include <cuda_fp16.h>
template <>
struct Element<F16> {
  using Stored = half;
  using Summed = float;
};
#endif
#if TYPE == BF16 || OUT_TYPE == BF16
#include <cuda_bf16.h>
template <>
struct Element<BF16> {
  using Stored = nv_bfloat16;
  using Summed = float;
};
#endif

using In = Element<TYPE>::Stored;       // elements of A and B
using Acc = Element<TYPE>::Summed;      // running sums
using Out = Element<OUT_TYPE>::Stored;  // elements of C and D

// N neighbouring elements, aligned so that one instruction moves up to 16 bytes of them.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  T at[N];
};

template <int N, class T>
__device__ Vector<T, N> load_vector(const T* first) {
  return *reinterpret_cast<const Vector<T, N>*>(first);
}

template <int N, class T>
__device__ void store_vector(T* first, const Vector<T, N>& values) {
  *reinterpret_cast<Vector<T, N>*>(first) = values;
}

template <class To, class From>
__device__ To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  return reinterpret_cast<const To&>(value);
}

__device__ constexpr int ceil_div(int count, int size) { return (count + size - 1u) / size; }
