// Every kernel comes from a header. The helpers' header is reached by two paths.
#include <map>
#include <functional>

#include "common/utils.h"
#include "kernels/1_naive.cuh"
#include "kernels/2_tiled.cuh"

#define SIDE 16

using Runner = std::function<void(int, float*)>;

static const std::map<std::string, Runner> runners = {
    {"naive", [](int n, float* x) { sgemm_naive<<<1, dim3(n, n)>>>(n, n, n, 1, x, x, 0, x); }},
    {"tiled",
     [](int n, float* x) {
       const dim3 grid(CEIL_DIV(n, SIDE), CEIL_DIV(n, SIDE));
       sgemm_tiled<SIDE, SIDE, 8><<<grid, dim3(SIDE, SIDE)>>>(n, n, n, 1, x, x, 0, x);
     }},
};

int main(int, char** argv) try {
  runners.at(argv[1])(32, nullptr);
  cuda_check(cudaDeviceSynchronize(), __FILE__, __LINE__);
} catch (const std::out_of_range&) {
  return 2;
}
