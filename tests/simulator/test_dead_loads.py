"""A load that races is a bug only if its value is used."""

import numpy as np
import pytest
from harness import assert_blames, fault, run

LOADS = {
    "ldmatrix": '"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"',
    "ld": '"ld.shared.b32 %0, [%1];"',
}
# What follows the loop that has prefetched from the stage after its last.
SEQUELS = {
    "rewritten": "tile[n % 2][63 - t] = t; __syncthreads(); sum += tile[n % 2][t];",
    "never written": "",
    "being written": "",
}


def prefetching(load, sequel, use):
    stage = {"never written": "i + 1 < n ? (i + 1) % 2 : 2"}.get(sequel, "(i + 1) % 2")
    late = "if (i + 1 == n) tile[n % 2][63 - t] = -1;" if sequel == "being written" else ""
    return f"""extern "C" __global__ void k(int* out, int n) {{
      __shared__ __align__(16) int tile[3][64];
      const int t = threadIdx.x;
      tile[0][t] = tile[1][t] = 1;
      __syncthreads();
      int sum = 0, next = 1;
      for (int i = 0; i < n; ++i) {{
        __syncthreads();
        const int now = next;
        {late}
        const int at = __cvta_generic_to_shared(&tile[{stage}][t % 8 * 4]);
        asm volatile({LOADS[load]} : "=r"(next) : "r"(at) : "memory");  // there
        sum += now;
      }}
      {SEQUELS[sequel]}
      __syncthreads();
      if ({use}) out[64] = next;
      out[t] = sum;
    }}"""


@pytest.mark.parametrize("load", LOADS)
@pytest.mark.parametrize("sequel", SEQUELS)
def test_a_prefetch_is_blamed_only_if_its_value_is_used(load, sequel):
    out = np.zeros(65, np.int32)
    for use in ("false", "n == 99"):
        run(prefetching(load, sequel, use), out, 5, block=64)
        assert np.array_equal(out[:64], 5 + (63 - np.arange(64)) * (sequel == "rewritten"))
    source = prefetching(load, sequel, "n == 5 && t == 3")
    assert_blames(fault(source, out, 5, block=64), source)
