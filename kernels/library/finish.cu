// The epilogue as a kernel of its own. It gives alpha, beta, strides and split-K to the plain
// kernels, which only write a dense A·B.

#undef PARALLEL_SPLIT
#define PARALLEL_SPLIT 1
#include "epilogue.cuh"
