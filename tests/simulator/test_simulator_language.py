"""The parts of CUDA C++ beyond arithmetic: calls, tables, pointers, warps, atomics and printf."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import evaluate, fault, program, run

from gemmlab import simulator

T = np.arange(64)
LANE = T % 32

HELPERS = """
struct Pair { double x; char tag; };
struct Entry { char tag; const int* values; };
__constant__ short table[5] = {3, -1, 4, -1, 5};
__device__ int primes[4] = {2, 3, 5, 7};
__device__ Entry entries[2] = {{1, primes}, {2, primes + 2}};
__device__ __noinline__ Pair swap(Pair p) { return {(double)p.tag, (char)p.x}; }
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int negate(int x) { return -x; }
__device__ int (*functions[2])(int) = {twice, negate};
__device__ __noinline__ int fetch(const int* p) { return *p; }
__device__ __noinline__ int mirror(int t) {
  __shared__ int s[64]; s[t] = t; __syncthreads(); return s[63 - t];
}
__device__ int from_any_space(int t) {
  __shared__ int s[64]; s[t] = 100 + t; int own = -t;
  return fetch(t % 3 == 0 ? s + t : t % 3 == 1 ? &own : primes + 1);
}
__device__ __noinline__ int is_global(const int* p) { return __isGlobal(p); }
struct Shape { __device__ virtual int corners() const { return 0; } };
struct Square : Shape { __device__ int corners() const override { return 4; } };
__device__ __noinline__ int corners(const Shape& shape) { return shape.corners(); }
__device__ int by_table(int x) {
  asm volatile("{ ts: .branchtargets A, B; brx.idx %0, ts; A: mov.b32 %0, 8; bra C; B: mov.b32 %0, 9; C: }" : "+r"(x));
  return x;
}
__device__ int collatz(int x) { int n = 0; for (; x > 1; ++n) x = x % 2 ? 3 * x + 1 : x / 2; return n; }
"""  # noqa: E501


def collatz(x):
    return 0 if x <= 1 else 1 + collatz(3 * x + 1 if x % 2 else x // 2)


CASES = {
    "table[a % 5]": np.array([3, -1, 4, -1, 5])[T % 5],
    "entries[a % 2].values[1]": np.where(T % 2, 7, 3),
    "swap({2.0 * a, (char)-a}).x + swap({2.0 * a, 0}).tag": T,
    "fibonacci(a % 8)": np.array([0, 1, 1, 2, 3, 5, 8, 13])[T % 8],
    "functions[a % 2](a)": np.where(T % 2, -T, 2 * T),
    "is_global(a % 2 ? primes : &b)": T % 2,
    "mirror(a)": 63 - T,
    "from_any_space(a)": np.choose(T % 3, [100 + T, -T, 3]),
    "a % 2 ? corners(Square()) : corners(Shape())": 4 * (T % 2),
    "by_table(a % 2)": 8 + T % 2,
    "collatz(a)": [collatz(x) for x in range(64)],
    "__shfl_sync(~0u, a, 5)": T - LANE + 5,
    "__shfl_sync(~0u, a, a * 3, 8)": T - T % 8 + 3 * T % 8,
    "__shfl_up_sync(~0u, a, 3, 16)": np.where(T % 16 < 3, T, T - 3),
    "__shfl_down_sync(~0u, a, 3, 16)": np.where(T % 16 > 12, T, T + 3),
    "(int)__shfl_xor_sync(~0u, 0.5 * a, 6)": (T ^ 6) // 2,
    "__ballot_sync(~0u, a % 32 < 3 + a / 32)": np.where(T < 32, 7, 15),
    "__all_sync(~0u, a != 40) + 2 * __any_sync(~0u, a == 40)": np.where(T < 32, 1, 2),
    "a % 32 < 4 ? __activemask() : 0": np.where(LANE < 4, 15, 0),
    "__reduce_add_sync(0xffff << (a & 16), a)": T.reshape(4, 16).sum(1).repeat(16),
    "__reduce_min_sync(~0u, 9 - a)": np.where(T < 32, -22, -54),
    "__match_any_sync(~0u, a / 4) >> (a & 28) & 15": [15] * 64,
}


@pytest.fixture(scope="module")
def results():
    return evaluate(CASES, "int", np.int32([T, T, T]).T, HELPERS)


@pytest.mark.parametrize("expression", CASES)
def test_expression(results, expression):
    np.testing.assert_array_equal(results[expression], CASES[expression])


def test_a_large_struct_by_value_can_be_indexed():
    source = """struct Big { char tag; int values[300]; };
    __device__ __noinline__ int pick(const Big& big, int i) { return big.values[i]; }
    extern "C" __global__ void k(char c, Big copy, const __grid_constant__ Big fixed, int* out) {
      copy.values[threadIdx.x] += c;
      out[threadIdx.x] = copy.values[threadIdx.x % 7] + pick(fixed, 299 - threadIdx.x);
    }"""
    big, out, t = np.arange(-1, 300, dtype=np.int32).tobytes(), np.zeros(32, np.int32), T[:32]
    run(source, np.int8(5), big, big, out)
    np.testing.assert_array_equal(out, t % 7 + 5 * (t < 7) + 299 - t)


def test_device_variables_keep_their_values_between_launches():
    source = """__device__ int calls = 10;
    extern "C" __global__ void k(int* out) { *out = ++calls; }"""
    out = np.zeros(1, np.int32)
    run(source, out, block=1)
    run(source, out, block=1)
    assert out[0] == 12


def test_python_threads_that_launch_one_kernel_keep_their_own_arguments():
    source = """extern "C" __global__ void k(volatile int* out, int n, int x) {
      for (int i = 0; i < n; ++i) out[i % 2] += x; }"""

    def total(x):
        out = np.zeros(2, np.int32)
        run(source, out, 100, x, block=1)
        return out.sum()

    with ThreadPoolExecutor(4) as pool:
        assert [total(9), *pool.map(total, range(8))] == [900, *range(0, 800, 100)]


def test_thread_and_block_numbers_in_three_dimensions():
    source = """extern "C" __global__ void k(int* out) {
      int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      out[block * 105 + thread] += block * 105 + thread;
    }"""
    out = np.zeros(105 * 2 * 30 * 25, np.int32)
    run(source, out, grid=(2, 30, 25), block=(3, 5, 7))
    np.testing.assert_array_equal(out, np.arange(out.size))


def test_atomics_lose_no_update():
    source = """extern "C" __global__ void k(int* ints, int* tickets, double* sum, __half2* pair) {
      const int t = blockIdx.x * blockDim.x + threadIdx.x;
      tickets[t] = atomicAdd(ints, 1);
      atomicMax(ints + 1 + t % 2, t);
      atomicInc((unsigned*)ints + 3, 9);
      atomicXor(ints + 4, t * t);
      for (int old = 0, seen; (seen = atomicCAS(ints + 5, old, old + 2)) != old;) old = seen;
      atomicAdd(sum + t % 40, 0.5);
      atomicAdd(pair, __half2(1, 2));
    }"""
    ints, tickets = np.zeros(6, np.int32), np.zeros(128, np.int32)
    sums, pair = np.zeros(40), np.zeros(2, np.float16)
    run(source, ints, tickets, sums, pair, grid=2, block=64)
    assert ints.tolist() == [128, 126, 127, 8, np.bitwise_xor.reduce(np.arange(128) ** 2), 256]
    assert sorted(tickets) == list(range(128))
    assert sums.tolist() == [2] * 8 + [1.5] * 32
    assert pair.tolist() == [128, 256]


def test_cp_async_reads_only_its_source_size():
    source = """extern "C" __global__ void k(const char* in, int4* out) {
      __shared__ int4 s[3];
      const int t = threadIdx.x, sizes[] = {16, 5, 0};
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;"
          ::"r"((int)__cvta_generic_to_shared(s + t)), "l"(t < 2 ? in + 16 * t : 0), "r"(sizes[t]) : "memory");
      out[t] = s[t];
    }"""  # noqa: E501
    out = np.ones(48, np.int8)
    counts = run(source, np.arange(1, 22, dtype=np.int8), out, block=3, count=True)
    assert out.tolist() == [*range(1, 22), *[0] * 27]
    assert "out of bounds" in fault(source, np.zeros(20, np.int8), out, block=3)
    assert 21 in counts.bytes_read.values()


def test_printf(capsys):
    source = r"""extern "C" __global__ void k() {
      int t = threadIdx.x;
      if (t < 2) printf("%d|%5.2f|%-4s|%c|%lld|%#x|%*u|%%\n", -t, t + .5f, t ? "é" : "no", 'a' + t, -1LL << 40, 255, 3, t);
    }"""  # noqa: E501
    run(source)
    assert capsys.readouterr().out == (
        "0| 0.50|no  |a|-1099511627776|0xff|  0|%\n-1| 1.50|é   |b|-1099511627776|0xff|  1|%\n"
    )


def test_runaway_recursion_is_a_stack_overflow():
    source = """__device__ __noinline__ int f(int* p) { return *p ? f(p) * f(p + 1) + 1 : 0; }
    extern "C" __global__ void k(int* p) { p[1] = f(p); }"""
    assert "stack overflow" in fault(source, np.ones(2, np.int32), block=1)


def test_memory_starts_as_nan_and_is_gone_once_freed():
    allocation = simulator.allocate(8)
    assert allocation.address % 256 == 0
    assert np.isnan(allocation.bytes.view(np.float32)).all()
    source, address = 'extern "C" __global__ void k(int* p) { *p = 1; }', allocation.address
    run(source, np.uint64(address))
    del allocation
    assert "no live allocation" in fault(source, np.uint64(address))


@pytest.mark.parametrize(
    ("name", "params", "block", "error", "words"),
    [
        ("other", [bytes(8)], 32, ValueError, "there are: k"),
        ("k", [bytes(4)], 32, TypeError, "bytes"),
        ("k", [bytes(8)], 65, ValueError, "at most 64"),
        ("k", [bytes(8)], 0, ValueError, "at least 1"),
    ],
)
def test_a_bad_launch_is_refused(name, params, block, error, words):
    compiled = program('extern "C" __global__ void __launch_bounds__(64) k(int* p) { *p = 1; }')
    with pytest.raises(error, match=words):
        compiled.launch(name, params, (1, 1, 1), (block, 1, 1), 0)
