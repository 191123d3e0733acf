// C++20, and more of the standard library.
#include <array>
#include <bit>
#include <concepts>
#include <format>
#include <tuple>
#include <utility>

template <std::floating_point T, std::size_t N>
__device__ constexpr auto horner(const std::array<T, N>& terms, T x) {
  T value = 0, slope = 0;
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    ((slope = slope * x + value, value = value * x + terms[I]), ...);
  }(std::make_index_sequence<N>{});
  return std::pair{value, slope};
}

template <std::floating_point T>
__global__ void polynomial(T* x, T* slopes) {
  const auto [value, slope] = horner(std::array<T, 3>{2, -3, 5}, x[threadIdx.x]);
  x[threadIdx.x] = value * std::popcount(3u);
  slopes[threadIdx.x] = slope;
}

std::string describe(std::floating_point auto x) { return std::format("{:.3f}", x); }
