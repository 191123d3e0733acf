// Thrust on the host, and a kernel of its own in an unnamed namespace.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/sort.h>

#include <random>

namespace {

constexpr int BINS = 16;

__global__ void histogram(const uint8_t* bytes, uint32_t* counts, int64_t n) {
  __shared__ uint32_t local[BINS];
  if (threadIdx.x < BINS) local[threadIdx.x] = 0;
  __syncthreads();
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&local[bytes[i] / (256 / BINS)], 1u);
  __syncthreads();
  if (threadIdx.x < BINS) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

std::mt19937 generator{std::random_device{}()};

}  // namespace

auto count(const thrust::device_vector<uint8_t>& bytes) -> thrust::host_vector<uint32_t> {
  thrust::device_vector<uint32_t> counts(BINS);
  thrust::for_each(counts.begin(), counts.end(), [] __device__(uint32_t& each) { each = 0; });
  histogram<<<8, 128>>>(bytes.data().get(), counts.data().get(), bytes.size());
  return counts;
}
