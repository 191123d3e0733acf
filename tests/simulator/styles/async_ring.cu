// A ring of three cp.async stages, zero-filled at the edges, feeding a tf32 mma.sync.
constexpr int kStages = 3;

struct alignas(16) Stage {
  float a[16][12];
  float b[8][16];
};

template <int kBytes>
__device__ void CopyOrZero(float* to, const float* base, int offset, bool inside) {
  const unsigned address = __cvta_generic_to_shared(to);
  const float* from = inside ? base + offset : base;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(inside ? 16 : 0)
                 : "memory");
  } else {
    asm volatile(
        "{\n .reg .pred ignore;\n setp.eq.b32 ignore, %3, 0;\n"
        " cp.async.ca.shared.global [%0], [%1], %2, ignore;\n}" ::"r"(address),
        "l"(from), "n"(kBytes), "r"(int(inside))
        : "memory");
  }
}

__device__ unsigned ToTf32(float x) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

// Two warps make a 16x16 tile; n is a multiple of 4.
extern "C" __global__ void async_ring(const float* a, const float* b, float* d, int m, int n,
                                      int k) {
  __shared__ Stage ring[kStages];
  const int t = threadIdx.x, warp = t / 32, group = t % 32 / 4, member = t % 4;
  const int top = blockIdx.y * 16, left = blockIdx.x * 16, steps = (k + 7) / 8;

  auto fetch = [&](int step) {
    if (step < steps) {
      Stage& s = ring[step % kStages];
      for (int r = t / 8, c = step * 8 + t % 8; r < 16; r += 8)
        CopyOrZero<4>(&s.a[r][t % 8], a, (top + r) * k + c, top + r < m && c < k);
      const int r = step * 8 + group, c = left + member * 4;
      if (warp == 1) CopyOrZero<16>(&s.b[group][member * 4], b, r * n + c, r < k && c < n);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };

  float acc[4] = {};
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    fetch(step + kStages - 1);
    const Stage& s = ring[step % kStages];
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(ToTf32(s.a[group][member])), "r"(ToTf32(s.a[group + 8][member])),
          "r"(ToTf32(s.a[group][member + 4])), "r"(ToTf32(s.a[group + 8][member + 4])),
          "r"(ToTf32(s.b[member][warp * 8 + group])),
          "r"(ToTf32(s.b[member + 4][warp * 8 + group])));
  }
  asm volatile("cp.async.wait_all;" ::: "memory");

  for (int i = 0; i < 4; ++i) {
    const int row = top + group + i / 2 * 8, col = left + warp * 8 + member * 2 + i % 2;
    if (row < m && col < n) d[row * n + col] = acc[i];
  }
}
