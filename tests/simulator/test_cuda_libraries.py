"""Kernels that lean on cooperative groups and libcu++, as other people's do."""

import numpy as np
import pytest
from harness import fault, run

I = np.arange(128, dtype=np.int32)  # noqa: E741


def kernel(header, body):
    return f"""#include <cooperative_groups.h>
    #include <{header}>
    namespace cg = cooperative_groups;
    extern "C" __global__ void k(int* out) {{
      const int t = threadIdx.x;
      {body}
    }}"""


def test_a_tile_of_two_warps_reduces_through_reserved_shared_memory():
    body = """auto tile = cg::tiled_partition<64>(cg::this_thread_block());
      out[t] = cg::reduce(tile, t, cg::plus<int>());"""
    out = np.zeros_like(I)
    run(kernel("cooperative_groups/reduce.h", body), out, block=128)
    assert np.array_equal(out, I.reshape(2, 64).sum(1).repeat(64))


def test_threads_that_drop_out_of_a_barrier_are_not_waited_for_again():
    body = """__shared__ cuda::barrier<cuda::thread_scope_block> b;
      __shared__ int s[128];
      if (t == 0) init(&b, 128);
      __syncthreads();
      s[t] = t;
      if (t >= 64) return b.arrive_and_drop();
      b.arrive_and_wait();
      s[t] += s[64 + t];
      b.arrive_and_wait();
      out[t] = s[63 - t];"""
    out = np.zeros(64, np.int32)
    run(kernel("cuda/barrier", body), out, block=128)
    assert np.array_equal(out, 190 - 2 * I[:64])


def test_a_grid_wide_barrier_says_what_it_needs():
    assert "cooperative launch" in fault(kernel("cuda_fp16.h", "cg::this_grid().sync();"), I.copy())


@pytest.mark.parametrize(
    ("mode", "source_of"),
    [
        ("f4e", lambda choice, byte: choice + byte),
        ("b4e", lambda choice, byte: (choice - byte) % 8),
        ("rc8", lambda choice, byte: choice + 0 * byte),
        ("ecl", np.maximum),
        ("ecr", np.minimum),
        ("rc16", lambda choice, byte: choice % 2 * 2 + byte % 2),
    ],
)
def test_the_special_modes_of_prmt(mode, source_of):
    source = f"""extern "C" __global__ void k(unsigned* out) {{
      asm("prmt.b32.{mode} %0, 0x03020100, 0x07060504, %1;"
          : "=r"(out[threadIdx.x]) : "r"(threadIdx.x));
    }}"""
    out = np.zeros((4, 4), np.uint8)
    run(source, out, block=4)
    assert np.array_equal(out, source_of(*np.ogrid[:4, :4]))
