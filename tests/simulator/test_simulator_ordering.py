"""Correct kernels that synchronise in unusual ways raise no false alarm."""

import numpy as np
import pytest
from harness import run

I = np.arange(64)  # noqa: E741

PRELUDE = """
__device__ int acquire(int* p) {
  int x;
  asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(x) : "l"(p) : "memory");
  return x;
}
__device__ void release(int* p, int x) {
  asm volatile("st.release.gpu.global.b32 [%0], %1;" ::"l"(p), "r"(x) : "memory");
}
extern "C" __global__ void k(int* out, int* flags, int n) {
  const int t = threadIdx.x, b = blockIdx.x, blocks = gridDim.x;
  __shared__ int s[64];
"""

# name: body, blocks, the start of `out`
CASES = {
    "blocks take turns, last first": (
        """if (t == 0) while (acquire(flags) != blocks - 1 - b) __nanosleep(20);
        __syncthreads(); out[t] = 2 * out[t] + b; __syncthreads();
        if (t == 0) release(flags, blocks - b);""",
        5,
        [4 * 16 + 3 * 8 + 2 * 4 + 1 * 2] * 64,
    ),
    "a block waits for one in a later batch": (
        """if (b == blocks - 1) { out[64 + t] = t; __syncthreads(); if (t == 0) release(flags, 1); }
        if (b == 0) { while (acquire(flags) == 0) {} out[t] = out[127 - t]; }""",
        1200,
        63 - I,
    ),
    "the whole block waits, through shared memory": (
        """if (b == blocks - 1 && t == 0) { out[64] = 9; release(flags, 1); }
        if (b == 0) {
          do { __syncthreads(); if (t == 0) s[0] = acquire(flags); __syncthreads(); } while (!s[0]);
          out[t] = out[64];
        }""",
        600,
        [9] * 64,
    ),
    "a barrier across the grid": (
        """if (t == 0) flags[1 + b] = b;
        __syncthreads();
        if (t == 0) { __threadfence(); atomicAdd(flags, 1); while (acquire(flags) < blocks) {} }
        __syncthreads();
        if (b == 0) out[t] = flags[blocks - t];""",
        600,
        599 - I,
    ),
    "the last block adds up and resets the counter": (
        """if (t == 0) { flags[1 + b] = b; __threadfence();
                      s[0] = atomicInc((unsigned*)flags, 999); }
        __syncthreads();
        if (s[0] == blocks - 1 && t == 0) {
          for (int i = 1; i <= blocks; ++i) out[0] += flags[i];
          flags[0] = 0;
        }""",
        20,
        [190],
    ),
    "a warp spins on a shared flag": (
        """volatile int* flag = s + 63;
        if (t == 0) *flag = 0;
        __syncthreads();
        if (t < 32) { while (*flag == 0) {} out[t] = s[t]; }
        else { s[t - 32] = t; __syncwarp(); __threadfence_block(); if (t == 32) *flag = 1; }""",
        1,
        I[32:],
    ),
    "a long sum through a volatile pointer": (
        "int x = 0; for (int i = 0; i < 100 * n; ++i) x += 1 + *(volatile int*)flags; out[t] = x;",
        1,
        [6400] * 64,
    ),
    "threads return before the barrier": (
        "if (t >= n - 20) return; s[t] = t; __syncthreads(); out[t] = s[43 - t];",
        1,
        43 - I[:44],
    ),
    "some blocks skip the barrier": (
        """s[t] = t; int x = 0; if (b == 1) { __syncthreads(); x = s[63 - t]; }
        atomicAdd(out + t, x);""",
        3,
        63 - I,
    ),
    "everybody raises the same flag": (
        "s[0] = 1; __syncthreads(); if (t % 3) out[0] = s[0];",
        4,
        [1],
    ),
    "a shuffle lies between the reads and the write": (
        """s[t] = t; __syncthreads();
        if (t < 32) {
          int x = s[t] + s[t + 32];
          for (int d = 16; d; d /= 2) x += __shfl_down_sync(~0u, x, d);
          if (t == 0) s[5] = x;
        }
        __syncthreads(); out[t] = s[5];""",
        1,
        [2016] * 64,
    ),
    "lanes meet at different copies of an instruction": (
        """int x;
        if (t % 2) { s[t] = t; __syncwarp(); x = s[t - 1]; x = __shfl_xor_sync(~0u, x, 1); }
        else { s[t] = -t; __syncwarp(); x = __shfl_xor_sync(~0u, s[t + 1] * n, 1) + 1; }
        out[t] = x;""",
        1,
        np.where(I % 2, 64 * I, 1 - I),
    ),
    "a producer and a consumer on named barriers": (
        """for (int i = 0; i < n / 16; ++i) {
          if (t < 32) {
            if (i) asm volatile("bar.sync 2, 64;" ::: "memory");
            s[t] = t + i;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
          } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            if (b == 0) out[t - 32] += s[63 - t];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
          }
        }""",
        2,
        4 * (31 - I[:32]) + 6,
    ),
    "each warp has a barrier of its own": (
        """s[t] = t; asm volatile("bar.sync %0, 32;" ::"r"(1 + t / 32) : "memory");
        out[t] = s[t ^ 31];""",
        1,
        I ^ 31,
    ),
    "a plain read gives an atomicCAS loop its first guess": (
        """int old = *out, guess;
        do old = atomicCAS(out, guess = old, __float_as_int(__int_as_float(old) + 1));
        while (old != guess);""",
        2,
        [np.float32(128).view(np.int32)],
    ),
    "a struct is copied with its padding": (
        """struct Best { double value; int index; };
        __shared__ Best best[64];
        best[t].value = t * 37 % n; best[t].index = t; __syncthreads();
        for (int d = n / 2; d; d /= 2) {
          if (t < d && best[t + d].value > best[t].value) best[t] = best[t + d];
          __syncthreads();
        }
        out[t] = best[0].index;""",
        1,
        [(I * 37 % 64).argmax()] * 64,
    ),
    "a barrier and a load with guards": (
        """s[t] = t; int x = -1;
        asm volatile("{.reg .pred p; setp.lt.s32 p, %1, 32; @p bar.sync 1, 32;"
                     "@p ld.shared.b32 %0, [%2];}"
            : "+r"(x) : "r"(t), "r"((int)__cvta_generic_to_shared(s + 31 - t)) : "memory");
        out[t] = x;""",
        1,
        np.maximum(31 - I, -1),
    ),
    "the compiler hoists loads of unwritten elements": (
        """if (t < n - 20) s[t] = t;
        __syncthreads();
        #pragma unroll
        for (int i = 0; i < 64; ++i) out[t] += i < n - 20 ? s[i] : 0;""",
        1,
        [sum(range(44))] * 64,
    ),
    "the compiler hoists a load that only one warp may make": (
        """if (t == 0) s[0] = n;
        __syncwarp();
        int x = 0;
        for (int i = 0; i < n; ++i) if (t < 32 && flags[i] == 0) x += s[0];
        out[t] = x;""",
        1,
        np.where(I < 32, 4096, 0),
    ),
    "barriers that count": (
        """out[t] = __syncthreads_count(t % 4 == 0) + 100 * __syncthreads_and(t < n)
                 + 1000 * __syncthreads_or(t == 9) + 10000 * __syncthreads_and(t != 9);""",
        1,
        [1116] * 64,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_no_false_alarm(name):
    body, blocks, expected = CASES[name]
    out = np.zeros(128, np.int32)
    run(PRELUDE + body + "}", out, np.zeros(2048, np.int32), 64, grid=blocks, block=64)
    np.testing.assert_array_equal(out[: len(expected)], expected)
