// An extension's kernel that takes accessors, so that its tensors may have any strides.
#include <torch/types.h>

#include <ATen/cuda/Atomic.cuh>
#include <vector>

namespace {

template <typename scalar_t, size_t N>
using Accessor = torch::PackedTensorAccessor32<scalar_t, N, torch::RestrictPtrTraits>;

template <typename scalar_t>
__global__ void scatter_rows(const Accessor<scalar_t, 2> rows, const Accessor<int64_t, 1> targets,
                             Accessor<scalar_t, 2> out) {
  CUDA_KERNEL_LOOP(i, rows.size(0) * rows.size(1)) {
    const int row = i / rows.size(1), col = i % rows.size(1);
    CUDA_KERNEL_ASSERT(targets[row] < out.size(0));
    gpuAtomicAdd(&out[targets[row]][col], rows[row][col]);
  }
}

}  // namespace

std::vector<torch::Tensor> scatter_cuda(torch::Tensor rows, torch::Tensor targets, int64_t count) {
  auto out = rows.new_zeros({count, rows.size(1)});
  AT_DISPATCH_FLOATING_TYPES(
      rows.scalar_type(), "scatter", ([&] {
        scatter_rows<scalar_t>
            <<<4, 64>>>(rows.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>(),
                        targets.packed_accessor32<int64_t, 1, torch::RestrictPtrTraits>(),
                        out.packed_accessor32<scalar_t, 2, torch::RestrictPtrTraits>());
      }));
  return {out};
}
