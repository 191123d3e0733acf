"""Too much work is refused before it is done, and nothing is lost."""

import numpy as np
import pytest
from harness import fault, run

from gemmlab import simulator
from gemmlab.simulator import budget, loops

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
