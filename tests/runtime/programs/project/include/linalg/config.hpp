#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>

#define LINALG_BEGIN \
  namespace linalg { \
  inline namespace v2 {
#define LINALG_END \
  }                \
  }
#ifdef __CUDACC__
#define LINALG_HD __host__ __device__
#else
#define LINALG_HD
#endif

LINALG_BEGIN

struct CudaError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class T>
using DevicePtr = std::unique_ptr<T, decltype(&cudaFree)>;

constexpr std::size_t round_up(std::size_t n, std::size_t step) {
  return (n + step - 1) / step * step;
}

template <int Lanes, class Accumulator>
struct Policy {
  static constexpr int lanes = Lanes;
  using Sum = Accumulator;
  static std::string name() { return std::to_string(lanes) + " lanes"; }
};

LINALG_END
