// Split-K's reduction on its own. It gives alpha, beta, strides and an epilogue to the plain
// kernels, which only write a dense A·B.
#undef PARALLEL_SPLIT
#define PARALLEL_SPLIT 1
#include "params.cuh"

struct Config : CallConfig {
  static constexpr int bm = 1, bn = 1, bk = 1;
};
using Output = Epilogue<Config, EPILOGUE>;
EXPORT_GEMM(Config, Output, 0, 0);
