"""Right kernels that hold unset values, leave memory unwritten or part ways are not accused."""

import numpy as np
import pytest
from harness import run

T = np.arange(64)
X = (T * 7 % 23 - 9).astype(np.int32)

PRELUDE = """struct Best { int value; char tag; double score; };
struct Stack { int size = 0, items[8]; __device__ void push(int x) { items[size++] = x; } };
struct Base { char kind; };
struct Derived : Base { int values[3]; };
__device__ int total(const int* first, const int* last) {
  int sum = 0;
  while (last != first) sum += *--last;
  return sum;
}
__device__ bool find(int x, int* where) { return x > 0 && (*where = x, true); }
__device__ Best better(Best a, Best b) { return a.value < b.value ? b : a; }
__device__ int depth(const int* above, int n) {
  const int mine[2] = {*above + 1, n};
  return n ? depth(mine, n - 1) : mine[0];
}
extern "C" __global__ void k(const int* x, int* out, int* flags, int n) {
  const int t = threadIdx.x, lane = t % 32;
"""

# name: body, `out`
KERNELS = {
    "a padded tile, half filled": (
        """__shared__ int s[16][9];
        s[t / 8][t % 8] = x[t]; __syncthreads(); out[t] = s[t % 8][t / 8];""",
        X.reshape(8, 8).T.ravel(),
    ),
    "a partly filled stack, copied whole": (
        """Stack a; for (int i = 0; i < t % 4; ++i) a.push(x[i]);
        const Stack b = a; out[t] = total(b.items, b.items + b.size);""",
        np.r_[0, X[:3].cumsum()][T % 4],
    ),
    "a partly filled stack, shared whole": (
        """__shared__ int raw[64][9]; Stack* const s = (Stack*)raw;
        Stack a; for (int i = 0; i < t % 4; ++i) a.push(x[i]);
        s[t] = a; __syncthreads();
        const Stack b = s[t ^ 1]; out[t] = total(b.items, b.items + b.size);""",
        np.r_[0, X[:3].cumsum()][(T ^ 1) % 4],
    ),
    "a pointer to the end of an array": (
        """int a[3] = {t, 1, 2}, b[2][2] = {{1, 2}, {3, 4}};
        out[t] = total(a, a + 3) + total(&b[0][0], &b[1][0] + 2);""",
        T + 13,
    ),
    "pointers that swap between two arrays": (
        """int a[2] = {t, 1}, b[2], *from = a, *to = b;
        for (int i = 0; i < t % 3; ++i) {
          to[0] = from[0] + from[1], to[1] = from[1];
          int* const old = from; from = to, to = old;
        }
        out[t] = from[0];""",
        T + T % 3,
    ),
    "a field's address leads back to its struct": (
        """Derived d; d.kind = 1, d.values[0] = t, d.values[1] = 2;
        Base* base = &d; const int* field = &d.values[1];
        out[t] = total(field - 1, field + 1) + base->kind;
        out[t] += static_cast<Derived*>(base)->values[0];""",
        2 * T + 3,
    ),
    "a recursion reads its caller's array": ("out[t] = depth(x + t, t % 3);", X + T % 3 + 1),
    "a result that is set only on success": (
        "int where; out[t] = find(x[t], &where) ? where : -1;",
        np.where(X > 0, X, -1),
    ),
    "a value that only the first lane sets": (
        "int v; if (lane == 0) v = x[t]; out[t] = __shfl_sync(~0u, v, 0);",
        X[T // 32 * 32],
    ),
    "a warp returns before the barrier": (
        """__shared__ int s[32]; if (t >= 32) { out[t] = x[t]; return; }
        s[31 - t] = x[31 - t]; __syncthreads(); out[t] = s[t];""",
        X,
    ),
    "a barrier in a branch that the block takes together": (
        """__shared__ int s[64]; s[t] = x[t];
        if (__syncthreads_or(x[t] > 99)) { __syncthreads(); out[t] = 0; }
        else { const int v = s[63 - t]; __syncthreads(); s[t] = v; out[t] = s[t]; }""",
        X[::-1],
    ),
    "a tree that ends within a warp": (
        """__shared__ int s[64]; s[t] = x[t]; __syncthreads();
        if (t < 32)
          for (int d = 32; d; d /= 2) {
            const int v = s[t] + s[t + d]; __syncwarp(); s[t] = v; __syncwarp();
          }
        __syncthreads(); out[t] = s[0];""",
        np.full(64, X.sum()),
    ),
    "half warps that meet apart": (
        """__shared__ int s[64];
        const auto half = cooperative_groups::tiled_partition<16>(
            cooperative_groups::this_thread_block());
        s[t] = x[t]; half.sync(); out[t] = s[t ^ 15];""",
        X[T ^ 15],
    ),
    "a reduction by cooperative groups": (
        """namespace cg = cooperative_groups;
        const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
        out[t] = x[t];
        for (int d = 16; d; d /= 2) out[t] += warp.shfl_xor(out[t], d);""",
        X.reshape(2, 32).sum(1).repeat(32),
    ),
    "a tree of padded structs": (
        """__shared__ Best s[64]; Best mine; mine.value = x[t], mine.tag = 1, mine.score = 2;
        s[t] = mine;
        for (int d = 32; d; d /= 2) { __syncthreads(); if (t < d) s[t] = better(s[t], s[t + d]); }
        __syncthreads(); out[t] = s[0].value;""",
        np.full(64, X.max()),
    ),
    "a lock": (
        """__shared__ int sum; if (t == 0) sum = 0; __syncthreads();
        while (atomicCAS(flags, 0, 1)) {}
        __threadfence(); sum += x[t]; __threadfence(); atomicExch(flags, 0);
        __syncthreads(); out[t] = sum;""",
        np.full(64, X.sum()),
    ),
    "a queue that atomics fill in part": (
        """__shared__ int s[64], count; if (t == 0) count = 0; __syncthreads();
        if (x[t] > 0) s[atomicAdd(&count, 1)] = x[t];
        __syncthreads(); out[t] = total(s, s + count);""",
        np.full(64, X[X > 0].sum()),
    ),
    "a fragment goes through memory and back": (
        """using namespace nvcuda::wmma; __shared__ __align__(32) int s[2][256];
        fragment<accumulator, 16, 16, 16, int> a, b; fill_fragment(a, n);
        store_matrix_sync(s[t / 32], a, 16, mem_row_major);
        load_matrix_sync(b, s[t / 32], 16, mem_col_major); out[t] = b.x[0];""",
        np.full(64, 64),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_is_not_accused(name):
    body, expected = KERNELS[name]
    headers = "".join(
        f"#include <{name}.h>\n" for name in ("cooperative_groups", "mma") if name in body
    )
    source = headers + PRELUDE + body + "\n}"
    out = np.zeros(64, np.int32)
    run(source, X.copy(), out, np.zeros(1, np.int32), 64, block=64, rehearse=True)
    np.testing.assert_array_equal(out, expected)


def test_a_rehearsal_sees_what_an_earlier_kernel_left_in_device_variables():
    source = """__device__ int count;
    extern "C" __global__ void prepare(int n) { count = n; }
    extern "C" __global__ void k(const int* x, int* out) {
      int copies[8];
      for (int i = 0; i < count; ++i) copies[i] = x[count - 1 - i];
      *out = copies[0] + x[count - 1];
    }"""
    out = np.zeros(1, np.int32)
    run(source, 5, name="prepare", block=1, rehearse=True)
    run(source, X.copy(), out, block=1, rehearse=True)
    assert out[0] == 2 * X[4]
