"""Too much work is refused before it is done, and nothing is lost."""

import tracemalloc

import numpy as np
import pytest
from harness import assert_blames, fault, run, twins

import gemmlab as gl
from gemmlab import runtime, simulator
from gemmlab.simulator import budget
from gemmlab.simulator.execution import loops

LOOP = """extern "C" __global__ void k(unsigned* out, int trips) {
  unsigned x = 1;
  if (blockIdx.x == 0) out[threadIdx.x] = 1;
  #pragma unroll 1
  for (int i = 0; i < trips; ++i) x = x * x + i;
  if (x == 12345) out[0] = x;
}"""


def refusal(trips, grid):
    out = np.zeros(256, np.uint32)
    with pytest.raises(simulator.TooLarge) as caught:
        run(LOOP, out, trips, grid=grid, block=256)
    assert not out.any(), "the refused launch left its mark"
    return caught.value.factor


@pytest.mark.parametrize(("trips", "grid"), [(200, 1_000_000), (10**6, 1000), (10**9, 1)])
def test_the_factor_grows_with_the_work(trips, grid):
    assert refusal(2 * trips, grid) / refusal(trips, grid) == pytest.approx(2, rel=0.05)


def test_nested_loops_are_judged_as_a_whole():
    source = """extern "C" __global__ void k(float* out, int m, int n) {
      for (int i = 0; i < m; ++i)
        for (int j = 0; j < n; ++j)
          for (int k = 0; k < n; ++k) *out = *out * *out + i * j * k;
    }"""
    factors = []
    for m in (1000, 3000):
        with pytest.raises(simulator.TooLarge) as caught:
            run(source, np.zeros(1, np.float32), m, 4096, block=1)
        factors.append(caught.value.factor)
    assert factors[1] / factors[0] == pytest.approx(3, rel=0.05)


def test_an_unsigned_counter_may_wrap_to_end_its_loop():
    source = """extern "C" __global__ void k(unsigned* out, unsigned n) {
      unsigned x = 0;
      #pragma unroll 1
      for (unsigned i = n - 1; i < n; i -= 3) x = x * x + i;
      *out = x | 1;
    }"""
    out = np.zeros(1, np.uint32)
    run(source, out, 20_000)
    assert out[0]


def test_many_short_blocks_are_judged_by_the_first(monkeypatch):
    monkeypatch.setattr(budget, "LIMIT", 2e8)
    assert refusal(3, 100_000) > 1


def test_an_enormous_grid_is_refused():
    assert refusal(0, (2**31 - 1, 65535)) > 10**6


def test_a_launch_smaller_by_the_factor_runs(monkeypatch):
    monkeypatch.setattr(budget, "LIMIT", 2e8)
    out = np.zeros(256, np.uint32)
    run(LOOP, out, int(0.9 * 50_000 / refusal(50_000, 10)), grid=10, block=256)
    assert out.all()


def test_a_far_bound_is_no_reason_to_refuse_a_loop_with_a_break():
    source = """extern "C" __global__ void k(int* out, int bound, int wanted) {
      int i = 0;
      #pragma unroll 1
      for (; i < bound; ++i) if (i * i == wanted) break;
      *out = i;
    }"""
    out = np.zeros(1, np.int32)
    run(source, out, 2**31 - 1, 4000**2)
    assert out[0] == 4000


@pytest.mark.parametrize("limit", [(budget, "LIMIT", 2e8), (loops, "MAX_UNCOUNTED_TRIPS", 3000)])
def test_a_loop_that_outlasts_a_limit_is_called_endless(monkeypatch, limit):
    monkeypatch.setattr(*limit)
    source = """extern "C" __global__ void k(unsigned* out) {
      unsigned x = *out;
      while (x != 2) x = x * 6 + 3 + (x >> 7 << 1);
      *out = 0;
    }"""
    assert "k.cu:3: block (0, 0, 0), thread (0, 0, 0): endless" in fault(source, np.ones(1, "u4"))


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6


@pytest.mark.parametrize(("trips", "grid", "limit"), [(10**9, 1, "work"), (0, 2**21, "blocks")])
def test_a_refusal_names_its_limit(trips, grid, limit):
    with pytest.raises(simulator.TooLarge) as caught:
        run(LOOP, np.zeros(256, np.uint32), trips, grid=grid)
    assert caught.value.limit == limit


STACKS = {
    "a huge local array": """extern "C" __global__ void k(int* out, int n) {
      int r[«4096 * 4096|64»];
      for (int i = 0; i < n; ++i) r[i] = i;  // here
      if (blockIdx.x == 0) out[threadIdx.x] = r[threadIdx.x % n];
    }""",
    "endless recursion": """__device__ __noinline__ int down(int i, int n) {
      volatile int frame[256];
      frame[n] = i;
      const int below = «i == -n * n * n * n|i == 0» ? 0 : down(i - 1, n);  // here
      return below + frame[n];
    }
    extern "C" __global__ void k(int* out, int n) {
      const int x = down(blockIdx.x ? 2 : n - 8, n);
      if (blockIdx.x == 0) out[threadIdx.x] = x + threadIdx.x % n;
    }""",
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_overflow_is_found_in_little_memory(name, little_memory):
    broken, mended = twins(STACKS[name])
    out = np.zeros(1024, np.int32)
    message = fault(broken, out, 8, grid=32, block=1024, rehearse=True)
    assert "stack overflow" in message
    assert_blames(message, broken)
    run(mended, out, 8, grid=2, block=1024)
    np.testing.assert_array_equal(out, np.arange(1024) % 8)


@pytest.mark.parametrize(
    "declarations", ["__device__ int r[1 << 29];\n#define LOCAL", "#define LOCAL int r[100000];"]
)
def test_arrays_that_only_a_gpu_could_hold_are_refused(declarations, little_memory):
    source = f"""{declarations}
    extern "C" __global__ void k(int* out) {{ LOCAL r[out[0]] = 1; out[1] = r[out[1]]; }}"""
    with pytest.raises(simulator.TooLarge) as caught:
        run(source, np.zeros(2, np.int32), block=1024)
    assert caught.value.limit == "memory"


def test_a_huge_array_is_refused(little_memory):
    with runtime.simulating(), pytest.raises(simulator.TooLarge, match="3,600,000,000 bytes"):
        gl.empty((30000, 30000), np.float32)


def test_the_records_of_a_launch_are_limited(monkeypatch):
    monkeypatch.setattr(budget, "MAX_RECORD_BYTES", 2048)
    assert refusal(0, 1) == 1.5  # a backup of 1,024 bytes, and 8 bytes for each of 256 stamps


@pytest.mark.parametrize(
    "loop", ["while (true)", "for (int i = 0; i < 5; i += n)", "for (int i = 0; i < 5; --i)"]
)
def test_printf_in_an_endless_loop_is_stopped(loop, capsys):
    source = (
        f'extern "C" __global__ void k(int n) {{ {loop} printf("thread %d\\n", threadIdx.x); }}'
    )
    with pytest.raises((gl.KernelError, simulator.TooLarge), match=r"endless loop|the loop at"):
        run(source, 0, block=256)
    assert len(capsys.readouterr().out) < budget.MAX_PRINTED


def test_a_flood_of_output_is_cut_and_the_kernel_ends(capsys):
    source = """extern "C" __global__ void k(int* out) {
      printf("%1000d\\n", threadIdx.x);
      if (blockIdx.x == 7) out[threadIdx.x] = 1;
    }"""
    out = np.zeros(256, np.int32)
    run(source, out, grid=8, block=256)
    printed = capsys.readouterr().out
    assert out.all()
    assert len(printed) < 1.01 * budget.MAX_PRINTED
    assert printed.endswith("output is dropped]\n")
