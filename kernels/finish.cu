// The epilogue as a kernel of its own. It gives alpha, beta, strides and split-K to the plain
// kernels, which only write a dense A·B, and it serves K = 0, where there is nothing to multiply.

#undef PARALLEL_SPLIT
#define PARALLEL_SPLIT 1
#include "epilogue.cuh"
