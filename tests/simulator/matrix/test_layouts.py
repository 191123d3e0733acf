"""gl.check names the layout on which a kernel's writer and reader disagree."""

import numpy as np
import pytest
from harness import line_of

import gemmlab as gl

MMA = """#include <cuda_fp16.h>
#define AT(p) "r"((unsigned)__cvta_generic_to_shared(p))
// A is 16×64, and B is 64×16 with N contiguous.
__global__ void k(const int4* a, const int4* b, half2* d) {
  __shared__ int4 a_tile[16 * 9], b_tile[64 * 2], d_tile[16 * 2];
  const int lane = threadIdx.x;
  for (int i = lane; i < 16 * 9; i += 32) a_tile[i] = a[i % 128];
  __syncwarp();
  for (int i = lane; i < 128; i += 32) {
    const int row = i / 8, chunk = i % 8;
    a_tile[row * 8 + (chunk ^ row % 8)] = a[i];  // writer
    b_tile[i] = b[i];
  }
  __syncwarp();
  float c[2][4] = {};
  for (int step = 0; step < 4; ++step) {
    unsigned x[4], y[4];
    const int r = lane % 16, column = 2 * step + lane / 16;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
      : AT(&a_tile[r * 8 + (column ^ r % 8)]));  // reader
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(y[0]), "=r"(y[1]), "=r"(y[2]), "=r"(y[3])
      : AT(&b_tile[32 * step + 2 * r + lane / 16]));
    for (int j = 0; j < 2; ++j)
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"
          "{%8, %9}, {%0, %1, %2, %3};" : "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
          : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[2 * j]), "r"(y[2 * j + 1]));
  }
  for (int i = 0; i < 4; ++i) {
    const int j = i / 2, down = i % 2, out_row = lane / 4 + 8 * down;
    ((half2*)&d_tile[out_row * 2 + j])[lane % 4] =
        __floats2half2_rn(c[j][2 * down], c[j][2 * down + 1]);
  }
  __syncwarp();
  ((int4*)d)[lane] = d_tile[lane];
}"""

MMA_SLIPS = {
    "the reader has no swizzle": (
        "(column ^ r % 8)",
        "column",
        "{writer} and .*{reader} .*the swizzle",
    ),
    "the writer has none": ("(chunk ^ row % 8)", "chunk", "disagree on the swizzle"),
    "another swizzle": ("(column ^ r % 8)", "(column ^ r / 2 % 4)", "disagree on the swizzle"),
    "the reader pads": ("r * 8 + (column", "r * 9 + (column", "leading dimension"),
    "A's registers": (
        '"=r"(x[1]), "=r"(x[2])',
        '"=r"(x[2]), "=r"(x[1])',
        "{reader} disagree on the order",
    ),
    "A's addresses": (
        "a_tile[r * 8 + (column ^ r % 8)]",
        "a_tile[(lane / 16 * 8 + r % 8) * 8 + (2 * step + r / 8 ^ r % 8)]",
        "order of the fragment",
    ),
    "B's registers": ('"=r"(y[0]), "=r"(y[1])', '"=r"(y[1]), "=r"(y[0])', "order of the fragments"),
    "B's pairs": ('"=r"(y[1]), "=r"(y[2])', '"=r"(y[2]), "=r"(y[1])', "order of the fragment"),
    "no .trans": ("x4.trans", "x4", r"gets B transposed.*\.trans"),
    "a needless .trans": ("x4.shared", "x4.trans.shared", r"gets A transposed.*\.trans"),
    "B's swizzle": ("b_tile[i] = b", "b_tile[i ^ i / 8 % 2] = b", "B scrambled.*the swizzle"),
    "another k": ("32 * step + 2", "32 * (step ^ 1) + 2", "offsets along K"),
    "the accumulators": (
        "c[j][2 * down], c[j][2 * down + 1]",
        "c[j][down], c[j][down + 2]",
        "16×8 tile",
    ),
    "the output's swizzle": ("out_row * 2 + j]", "out_row * 2 + (j ^ out_row % 2)]", "output tile"),
}


def operands(m, n, k):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n))]


def edited(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


def by_mma(kernel):
    (a, b), d = operands(16, 16, 64), gl.empty((16, 16), np.float16)
    kernel(gl.to_gpu(a), gl.to_gpu(b), d, grid=1, block=32)
    return gl.check(d, a, b)


@pytest.mark.parametrize("name", MMA_SLIPS)
def test_a_slip_around_mma_is_named(kernel_of, name):
    old, new, words = MMA_SLIPS[name]
    lines = {side: line_of(MMA, side) for side in ("writer", "reader")}
    with pytest.raises(AssertionError, match=words.format(**lines)):
        by_mma(kernel_of(edited(MMA, old, new)))


def test_another_slip_is_not_put_down_to_the_layout(kernel_of):
    assert by_mma(kernel_of(MMA))
    with pytest.raises(AssertionError, match="k = 48 to 63 are missing") as caught:
        by_mma(kernel_of(edited(MMA, "step < 4", "step < 3")))
    assert "Layout" not in str(caught.value)


WGMMA = """#include <cuda_fp16.h>
struct alignas(64) Map { char bytes[128]; };
#define AT(p) (unsigned)__cvta_generic_to_shared(p)
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
__device__ long long describe(void* tile, int step) {
  return (AT(tile) + 32 * step) / 16 | 1ll << 16 | 64ll << 32 | 1ll << 62;
}
// A is 64×64 and comes by TMA. B is 64×8 with K contiguous, and is copied by hand.
__global__ void k(const __grid_constant__ Map map, const int4* b, float2* d) {
  __shared__ __align__(1024) int4 room[1280];
  __shared__ long long full;
  int4 *a_tile = room, *b_tile = room + 1024;
  const int t = threadIdx.x;
  for (int i = t; i < 1280; i += 128) room[i] = {};
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 1;", "r"(AT(&full)));
  __syncthreads();
  if (t < 64) b_tile[t ^ t / 8] = b[t];
  PTX("fence.proxy.async;", );
  __syncthreads();
  if (t == 0)
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 8192;"  // writer
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%1], [%2, {0, 0}], [%0];", "r"(AT(&full)), "r"(AT(a_tile)), "l"(&map));
  PTX("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }",
      "r"(AT(&full)));
  float c[4] = {};
  PTX("wgmma.fence.sync.aligned;", );
  for (int step = 0; step < 4; ++step)
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
      " {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "l"(describe(a_tile, step)), "l"(describe(b_tile, step)));  // reader
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]));
  for (int i = 0; i < 2; ++i) d[t / 32 * 64 + 32 * i + t % 32] = {c[2 * i], c[2 * i + 1]};
}"""

WGMMA_SLIPS = {
    "the descriptor's swizzle": ("1ll << 62", "2ll << 62", "128-byte swizzle.*64-byte swizzle"),
    "a store with no swizzle": ("[t ^ t / 8]", "[t]", "the swizzle. The descriptor says"),
    "an unaligned tile": ("room + 1024", "room + 1040", "256 bytes past a multiple of 1024"),
    "the stride": ("64ll << 32", "128ll << 32", "stride byte offset 2048"),
    "the step along K": ("b_tile, step)", "b_tile, step ^ 1)", "start address"),
    "the transpose bit": ("1, 1, 1, 0, 0;", "1, 1, 1, 1, 0;", "transpose bit"),
    "bytes for chunks": ("step) / 16 |", "step) * 2 |", "count 16 bytes at a time"),
}


def by_wgmma(kernel, swizzle=128, arrange=lambda a: a):
    (a, b), d = operands(64, 8, 64), gl.empty((64, 8), np.float32)
    a_map = gl.tensor_map(gl.to_gpu(arrange(a)), (64, 64), swizzle)
    kernel(a_map, gl.to_gpu(np.asfortranarray(b)), d, grid=1, block=128)
    return gl.check(d, a, b, out_dtype=np.float32)


@pytest.mark.parametrize("name", WGMMA_SLIPS)
def test_a_slip_around_wgmma_is_named(kernel_of, name):
    old, new, words = WGMMA_SLIPS[name]
    with pytest.raises((AssertionError, gl.KernelError), match=words):
        by_wgmma(kernel_of(edited(WGMMA, old, new)))


def test_a_map_with_no_swizzle_is_blamed_only_if_the_result_is_wrong(kernel_of):
    def swizzled(a):
        rows, chunks = np.ogrid[:64, :8]
        return a.reshape(64, 8, 8)[rows, chunks ^ rows % 8].reshape(64, 64)

    kernel = kernel_of(WGMMA)
    writer, reader = line_of(WGMMA, "writer"), line_of(WGMMA, "reader")
    with pytest.raises(AssertionError, match=f"{writer} .* no swizzle.*{reader} .* 128-byte"):
        by_wgmma(kernel, swizzle=0)
    assert by_wgmma(kernel)
    report = gl.sanitize(by_wgmma, kernel, swizzle=0, arrange=swizzled)
    assert report.check() and "no swizzle" in report.notes[0]


ROW_MAJOR = """__global__ void k(const float* a, const float* b, float* d, int n, int k) {
  const int row = blockIdx.x, col = threadIdx.x;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + col];
  d[row * n + col] = sum;
}"""


def view_of(matrix, form):
    if form == "column-major":
        return gl.to_gpu(matrix.T.copy()).T
    if form == "a slice":
        return gl.to_gpu(np.hstack([matrix, matrix + 1]))[:, : matrix.shape[1]]
    return gl.to_gpu(matrix)


@pytest.mark.parametrize("form", ["column-major", "a slice"])
@pytest.mark.parametrize("which", ["A", "B", "D", "AB"])
@pytest.mark.parametrize("sides", [(24, 20, 12), (16, 16, 16)])
def test_a_view_that_a_kernel_takes_for_row_major_is_named(kernel_of, form, which, sides):
    m, n, k = sides
    a, b = (gl.to_host(each) for each in gl.operands(m, n, k))
    arrays = zip("ABD", (a, b, np.zeros((m, n), np.float32)), strict=True)
    a, b, d = (view_of(values, form if name in which else "") for name, values in arrays)
    kernel_of(ROW_MAJOR)(a, b, d, n, k, grid=m, block=n)
    with pytest.raises(AssertionError, match=".*".join(f"{name} is {form}" for name in which)):
        gl.check(d, a, b)


@pytest.mark.parametrize(("form", "words"), [("column-major", "A is column"), ("a slice", "slice")])
def test_a_view_is_named_though_the_check_gets_a_plain_copy(kernel_of, form, words):
    a, b = (gl.to_host(each) for each in gl.operands(24, 20, 12))
    d = gl.empty((24, 20), np.float32)
    kernel_of(ROW_MAJOR)(view_of(a, form), gl.to_gpu(b), d, 20, 12, grid=24, block=20)
    with pytest.raises(AssertionError, match=words):
        gl.check(d, a, b)
