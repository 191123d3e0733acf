#ifndef SGEMM_UTILS_H
#define SGEMM_UTILS_H

#include <iostream>
#include <vector>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define DEVICE static __device__ __forceinline__

inline void cuda_check(cudaError_t error, const char* file, int line) {
  if (error != cudaSuccess) std::cerr << file << ':' << line << cudaGetErrorString(error);
}

DEVICE float at(const float* matrix, uint row, uint col, uint rows, uint cols) {
  return row < rows && col < cols ? matrix[row * cols + col] : 0;
}

void randomise(std::vector<float>& matrix);

#endif
