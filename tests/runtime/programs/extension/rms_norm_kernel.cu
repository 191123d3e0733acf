// A PyTorch extension in one file: a kernel, its dispatch and its bindings.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include <optional>

namespace py = pybind11;
using torch::Tensor;

#define CHECK_INPUT(x) TORCH_CHECK(x.is_cuda() && x.is_contiguous(), #x " must be dense, on a GPU")

namespace ops {

template <typename scalar_t>
__global__ void rms_norm_kernel(scalar_t* __restrict__ out, const scalar_t* __restrict__ input,
                                const scalar_t* __restrict__ weight, const float epsilon,
                                const int64_t width) {
  using acc_t = at::acc_type<scalar_t, true>;
  const scalar_t* row = input + blockIdx.x * width;
  acc_t squares = 0;
  for (int i = threadIdx.x; i < width; i += C10_WARP_SIZE) squares += acc_t(row[i]) * row[i];
  for (int step = 16; step; step /= 2) squares += __shfl_xor_sync(~0u, squares, step);
  const acc_t scale = rsqrt(squares / width + epsilon);
  for (int i = threadIdx.x; i < width; i += C10_WARP_SIZE)
    out[blockIdx.x * width + i] = static_cast<scalar_t>(row[i] * scale) * weight[i];
}

Tensor rms_norm(const Tensor& input, const Tensor& weight, std::optional<double> epsilon) {
  CHECK_INPUT(input);
  const at::cuda::OptionalCUDAGuard guard(device_of(input));
  auto out = torch::empty_like(input);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "rms_norm", [&] {
    rms_norm_kernel<scalar_t><<<input.size(0), 32, 0, at::cuda::getCurrentCUDAStream()>>>(
        out.data_ptr<scalar_t>(), input.data_ptr<scalar_t>(), weight.data_ptr<scalar_t>(),
        epsilon.value_or(1e-6), input.size(1));
  });
  return out;
}

}  // namespace ops

TORCH_LIBRARY(ops, m) { m.def("rms_norm(Tensor input, Tensor weight, float? epsilon) -> Tensor"); }
TORCH_LIBRARY_IMPL(ops, CUDA, m) { m.impl("rms_norm", &ops::rms_norm); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("rms_norm", &ops::rms_norm, py::arg("input"), py::arg("weight"),
        py::arg("epsilon") = py::none());
}
