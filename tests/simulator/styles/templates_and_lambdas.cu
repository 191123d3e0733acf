// Library style: unrolling by templates, lambdas, float4 accesses and a functor by value.
namespace tiny {

template <int N, int I = 0, class F>
__device__ void repeat(F&& f) {
  if constexpr (I < N) {
    f(I);
    repeat<N, I + 1>(f);
  }
}

struct Affine {
  bool clamp;
  float scale;
  float shifts[5];

  __device__ float operator()(float x, int row) const {
    x = scale * x + shifts[row % 5];
    return clamp ? max(x, -1.f) : x;
  }
};

// Each thread owns Rows rows of four columns; n is a multiple of 4 and k of 2.
template <int Rows, class Epilogue>
__device__ void gemm(const float* a, const float* b, float* d, int m, int n, int k,
                     const Epilogue& epilogue) {
  const int top = (blockIdx.y * blockDim.y + threadIdx.y) * Rows;
  const int left = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  if (left >= n) return;
  auto axpy = [](float s, float4 x, float4& y) {
    y = {s * x.x + y.x, s * x.y + y.y, s * x.z + y.z, s * x.w + y.w};
  };
  auto b_row = [=](int i) { return __ldg(reinterpret_cast<const float4*>(b + i * n + left)); };

  float4 acc[Rows] = {};
  for (int i = 0; i < k; i += 2) {
    repeat<Rows>([&](int r) {
      const int row = min(top + r, m - 1);
      const auto [first, second] = *reinterpret_cast<const float2*>(a + row * k + i);
      axpy(first, b_row(i), acc[r]);
      axpy(second, b_row(i + 1), acc[r]);
    });
  }
  repeat<Rows>([&](int r) {
    const int row = top + r;
    if (row >= m) return;
    for (float& x : reinterpret_cast<float (&)[4]>(acc[r])) x = epilogue(x, row);
    __stcs(reinterpret_cast<float4*>(d + row * n + left), acc[r]);
  });
}

}  // namespace tiny

extern "C" __global__ void templates_and_lambdas(const float* a, const float* b, float* d, int m,
                                                 int n, int k, tiny::Affine epilogue) {
  tiny::gemm<3>(a, b, d, m, n, k, epilogue);
}
