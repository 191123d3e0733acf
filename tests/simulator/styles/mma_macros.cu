// Hand-written PTX behind macros: ldmatrix from a swizzled tile, mma.sync, and packed stores.
#include <cuda_fp16.h>

#define SHARED_ADDRESS(out, pointer)                                           \
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" \
      : "=r"(out)                                                              \
      : "l"(pointer))
#define LOAD_X4(r, address)                                                         \
  asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];\n" \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                     \
               : "r"(address)                                                       \
               : "memory")
#define LOAD_X2_TRANSPOSED(r, address)                                        \
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1},[%2];" \
               : "=r"(r[0]), "=r"(r[1])                                       \
               : "r"(address)                                                 \
               : "memory")
#define MMA(c, a, b)                                                   \
  asm volatile(                                                        \
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32\n\t"          \
      "{%0,%1,%2,%3},\n\t{%4,%5,%6,%7},\n\t{%8,%9},\n\t{%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// Two warps make a 16x16 tile; n and k are multiples of 8.
extern "C" __global__ void mma_macros(const half* A, const half* B, half* D, int m, int n, int k) {
  __shared__ uint4 tiles[2][16][2];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = blockIdx.y * 16, left = blockIdx.x * 16;
  const int r = lane % 16, chunk = lane / 16, flip = r >> 2 & 1;

  float c[4] = {0, 0, 0, 0};
  for (int base = 0; base < k; base += 16) {
    uint4 eight = make_uint4(0, 0, 0, 0);
    if (warp == 0 && top + r < m && base + chunk * 8 < k)
      eight = *(const uint4*)&A[(top + r) * k + base + chunk * 8];
    if (warp == 1 && base + r < k && left + chunk * 8 < n)
      eight = *(const uint4*)&B[(base + r) * n + left + chunk * 8];
    tiles[warp][r][chunk ^ flip] = eight;
    asm volatile("bar.sync 1, 64;" ::: "memory");

    unsigned a[4], b[2], address;
    SHARED_ADDRESS(address, &tiles[0][r][chunk ^ flip]);
    LOAD_X4(a, address);
    SHARED_ADDRESS(address, &tiles[1][r][warp ^ flip]);
    LOAD_X2_TRANSPOSED(b, address);
    MMA(c, a, b);
    __syncthreads();
  }

  const int col = left + warp * 8 + lane % 4 * 2;
  for (int part = 0; part < 2; part++) {
    const int row = top + lane / 4 + part * 8;
    unsigned pair;
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(c[part * 2 + 1]), "f"(c[part * 2]));
    if (row < m && col < n) *(unsigned*)&D[row * n + col] = pair;
  }
}
