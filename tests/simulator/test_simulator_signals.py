"""Barriers, flags and fences that look right and are not, each beside its mended twin."""

import numpy as np
import pytest
from harness import assert_blames, fault, run, twins

from gemmlab.simulator.checks import shadow

I = np.arange(64)  # noqa: E741

PRELUDE = r"""#define AT(p) (unsigned)__cvta_generic_to_shared(p)
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define INIT(n) if (t == 0) PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(AT(&bar)), "r"(n))
#define ARRIVE() PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(AT(&bar)))
#define WAIT() PTX("{.reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;" \
                   "@!p bra W;}", "r"(AT(&bar)))
#define MATRIX "matrix.sync.aligned.m8n8.x1.shared.b16 "
#define ROW "r"(AT(s + t % 8 * 4))
#define LDMATRIX(x) asm volatile("ld" MATRIX "{%0}, [%1];" : "=r"(x) : ROW : "memory")
#define STMATRIX(x) PTX("st" MATRIX "[%0], {%1};", ROW, "r"(x))
__device__ void add_to(int& sum, int x) { sum += x; }
extern "C" __global__ void CLUSTER k(int* out, int n) {
  const int t = threadIdx.x, b = blockIdx.x;
  __shared__ __align__(16) int s[64]; __shared__ long long bar;
  volatile int *v = s, *flags = out + 192;
"""

# name: body, words of the error, blocks, the start of `out` from the mended kernel
BUGS = {
    "volatile shared data": (
        "v[t] = t;  // there\n «|__syncthreads();»\n out[t] = v[63 - t];  // here",
        "`volatile` orders nothing",
        1,
        63 - I,
    ),
    "a volatile tile is refilled too soon": (
        """int sum = 0;
        for (int i = 0; i < n / 32; ++i) {
          v[t] = t + i;  // here
          __syncthreads();
          sum += v[63 - t];  // there
          «|__syncthreads();»
        }
        out[t] = sum;""",
        "race on shared memory",
        1,
        2 * (63 - I) + 1,
    ),
    "a volatile sum within a warp": (
        """v[t] = t; __syncthreads();
        for (int d = 16; d; d /= 2) { if (t < d) v[t] += v[t + d]; «|__syncwarp();» }  // here
        if (t == 0) out[0] = v[0];""",
        "race on shared memory",
        1,
        [496],
    ),
    "volatile global data": (
        "«((volatile int*)out)[t] += 1|atomicAdd(out + t, 1)»;  // here",
        "race on global memory",
        2,
        [2] * 64,
    ),
    "volatile data with a flag that nobody waits for": (
        """if (t == 0) v[63] = 0;
        __syncthreads();
        if (t >= 32) { v[t - 32] = t; __syncwarp(); __threadfence_block(); v[63] = 1; }
        else { «|while (v[63] == 0) {}» out[t] = v[t]; }""",
        "shared memory",
        1,
        I[32:],
    ),
    "a barrier in each arm": (
        """if («t < 32|b == 0») {
          s[t] = t; __syncthreads(); out[t] = s[63 - t];  // here
        } else {
          s[t] = n; __syncthreads(); atomicAdd(out + 64, s[1]);  // there
        }""",
        "divergent barrier",
        2,
        63 - I,
    ),
    "a barrier in each arm, where a named one would do": (
        """#define SYNC «__syncthreads()|PTX("bar.sync 1, 64;")»
        if (t < 32) { s[t] = t; SYNC; }  // here
        else { SYNC; out[t - 32] = s[t - 32]; }  // there""",
        "divergent barrier",
        1,
        I[:32],
    ),
    "barriers in both arms, which the compiler merges": (
        """s[t] = t;
        if (t < «32|n») __syncthreads();  // here
        else __syncthreads();  // there
        out[t] = s[63 - t];""",
        "divergent barrier",
        1,
        63 - I,
    ),
    "a conditional barrier before a read": (
        """for (int i = 0; i < n / 64; ++i) {
          s[t] = t;
          if (t < «32|n») __syncthreads();  // here
          out[t] = s[t ^ 1]; __syncthreads();  // there
        }""",
        "divergent barrier: this thread skips it",
        1,
        I ^ 1,
    ),
    "a conditional barrier at the end of a loop": (
        """for (int i = 0; i < n / 32; ++i) {
          s[t] = t + i; __syncthreads();
          out[t] += s[63 - t];
          if (t < «32|n») __syncthreads();  // here
        }""",
        "divergent barrier",
        1,
        2 * (63 - I) + 1,
    ),
    "a conditional barrier after mbarrier.init": (
        """INIT(64);
        if (t < «32|n») __syncthreads();  // here
        ARRIVE(); WAIT(); out[t] = t;""",
        "divergent barrier",
        1,
        I,
    ),
    "one lane arrives for its warp's writes": (
        """INIT(1); __syncthreads();
        if (t < 32) { s[t] = t; «|__syncwarp();» if (t == 0) ARRIVE(); }  // there
        else { WAIT(); out[t - 32] = s[t - 32]; }  // here""",
        "is a __syncwarp() missing",
        1,
        I[:32],
    ),
    "one lane arrives for its warp's reads": (
        """INIT(1); s[t] = t; __syncthreads();
        if (t < 32) { out[t] = s[t + 32]; «|__syncwarp();» if (t == 0) ARRIVE(); }  // there
        else { WAIT(); s[t] = 0; }  // here""",
        "is a __syncwarp() missing",
        1,
        I[32:],
    ),
    "one lane waits for its warp": (
        """INIT(32); __syncthreads();
        if (t < 32) { s[t] = t; ARRIVE(); }  // there
        PTX(""); if (t == 32) WAIT();
        «|__syncwarp();» if (t >= 32) out[t - 32] = s[t - 32];  // here""",
        "is a __syncwarp() missing",
        1,
        I[:32],
    ),
    "one lane sets a flag for its warp": (
        """if (t >= 32) return;
        if (b == 0) { out[64 + t] = t; __threadfence(); «|__syncwarp();» if (t == 0) *flags = 1; }
        else { while (*flags == 0) {} out[t] = out[64 + t]; }  // here""",
        "is a __syncwarp() missing",
        2,
        I[:32],
    ),
    "one warp sets a flag for its block": (
        """if (b == 0) {
          out[64 + t] = t; __threadfence();  // there
          «__syncwarp|__syncthreads»(); if (t == 0) *flags = 1;
        } else { while (*flags == 0) {} out[t] = out[64 + t]; }  // here""",
        "race on global memory",
        2,
        I,
    ),
    "a wait on another block's flag": (
        """if (b < 2) {
          out[64 + 64 * b + t] = t; __threadfence(); __syncthreads();  // there
          if (t == 0) flags[b] = 1;
        } else { while (flags[«1|0»] == 0) {} out[t] = out[64 + t]; }  // here""",
        "race on global memory",
        3,
        I,
    ),
    "a relay of flags with a link missing": (
        """if (b == 0) { out[64 + t] = t; __threadfence(); __syncthreads(); flags[0] = 1; }
        if (b == 1) { «|while (flags[0] == 0) {}» __threadfence(); flags[1] = 1; }
        if (b == 2) { while (flags[1] == 0) {} out[t] = out[64 + t]; }  // here""",
        "race on global memory",
        3,
        I,
    ),
    "a block exits under its bulk store": (
        """s[t] = t; PTX("fence.proxy.async;"); __syncthreads();
        #define STORE "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
        if (t == 0) PTX(STORE "cp.async.bulk.commit_group;", "l"(out), "r"(AT(s)));  // here
        «|PTX("cp.async.bulk.wait_group.read 0;");»""",
        "missing wait: the block exits",
        1,
        I,
    ),
    "a relaxed cluster barrier after mbarrier.init": (
        """INIT(64);  // there
        «|PTX("fence.mbarrier_init.release.cluster;");»
        #define MEET() PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;")
        #define REMOTE "mbarrier.arrive.shared::cluster.b64 _, [a];}"
        MEET(); const int at = AT(&bar), to = 1 - b;
        PTX("{.reg .b32 a; mapa.shared::cluster.u32 a, %0, %1;" REMOTE, "r"(at), "r"(to));  // here
        WAIT(); MEET(); out[64 * b + t] = t;""",
        "needs fence.mbarrier_init",
        2,
        I,
    ),
    "one local array runs into the next": (
        """int x[4], y[4], z[4];
        for (int i = 0; i < 4; ++i) x[i] = y[i] = z[i] = t + i;
        out[t] = x[t % 2] + z[t % 3] + y[t % «5|4»];  // here""",
        "byte 16 of a local array",
        1,
        3 * I + I % 2 + I % 3 + I % 4,
    ),
    "an unrolled loop runs past its local array": (
        """int x[4] = {}, y[4] = {};
        for (int i = 0; i «<=|<» 4; ++i) x[i] += t;  // here
        for (int i = 0; i < 4; ++i) y[i] = x[i];
        out[t] = y[3];""",
        "out of bounds",
        1,
        I,
    ),
    "a loop runs past a shared array too, and the optimiser cuts it short": (
        """int x[2];
        s[t] = t; __syncthreads();
        for (int i = 0; i «<=|<» 2; ++i) x[i] = s[t % 32 + 32 * i];  // here
        out[t] = x[0];""",
        "out of bounds",
        1,
        I % 32,
    ),
    "a load comes before its guard": (
        """const int x = «out[t + 224]|t < 32 ? out[t + 224] : 0»;  // here
        if (t < 32) out[t] = x + t;""",
        "out of bounds",
        1,
        I[:32],
    ),
    "a function is handed an element past a local array": (
        """int x[2] = {}, y[2] = {}, z[2] = {};
        for (int i = 0; i «<=|<» 2; ++i) add_to(y[i], t);
        out[t] = x[1] + y[1] + z[0];""",
        "byte 8 of a local array",
        1,
        I,
    ),
    "a stored pointer runs back past its local array": (
        """int x[2] = {}, y[2] = {}, z[2] = {};
        int* const arrays[] = {x, y, z};
        arrays[1 + t % 2][«-1|1»] = t;  // here
        out[t] = y[1] + z[1];""",
        "byte -4 of a local array",
        1,
        I,
    ),
    "a struct is copied from unwritten shared memory, and used": (
        """struct Four { int at[4]; };
        if (t < «32|n») s[t] = t;
        __syncthreads(); const Four mine = ((Four*)s)[t / 4];
        out[t] = mine.at[t % 4];""",
        "uninitialised shared memory",
        1,
        I,
    ),
    "lanes write what ldmatrix reads": (
        """if (t >= 32) return;
        s[t] = t;  // there
        «|__syncwarp();»
        int x; LDMATRIX(x); out[t] = x;  // here""",
        "a matrix load or store needs __syncwarp()",
        1,
        I[:32],
    ),
    "lanes read what stmatrix writes": (
        """if (t >= 32) return;
        STMATRIX(t);  // there
        «|__syncwarp();»
        out[t] = s[31 - t];  // here""",
        "a matrix load or store needs __syncwarp()",
        1,
        31 - I[:32],
    ),
    "stmatrix overwrites what lanes read": (
        """if (t >= 32) return;
        s[t] = t; __syncwarp();
        out[t] = s[31 - t];  // there
        «|__syncwarp();»
        STMATRIX(n);  // here""",
        "a matrix load or store needs __syncwarp()",
        1,
        31 - I[:32],
    ),
    "every thread initialises an mbarrier": (
        """«|if (t == 0)» PTX("mbarrier.init.shared.b64 [%0], 64;", "r"(AT(&bar)));  // here
        __syncthreads(); ARRIVE(); WAIT(); out[t] = t;""",
        "initialises it too",
        1,
        I,
    ),
    "a block exits under its bulk load": (
        """INIT(1); __syncthreads(); out[t] = t;
        #define LOAD "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
        if (t != 0) return;
        PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;", "r"(AT(&bar)));
        PTX(LOAD " [%0], [%1], 256, [%2];", "r"(AT(s)), "l"(out + 64), "r"(AT(&bar)));  // here
        «|WAIT();»""",
        "missing wait: the block exits",
        1,
        I,
    ),
    "a read from long ago": (
        """s[t] = t; __syncthreads();
        int x = s[t ^ 32];  // there
        #pragma unroll 1
        for (int i = 0; i < n; ++i) x += v[63] - 63;
        «|__syncthreads();»
        out[t] = x; if (t < 63) v[t] = 0;  // here""",
        "race on shared memory",
        1,
        I ^ 32,
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_and_its_twin_runs(name, monkeypatch):
    body, words, blocks, expected = BUGS[name]
    monkeypatch.setattr(shadow, "_MAX_READS", 16)
    cluster = "__cluster_dims__(2, 1, 1)" if "barrier.cluster" in body else ""
    broken, mended = twins(PRELUDE.replace("CLUSTER", cluster) + body + "\n}")
    launch = {"grid": blocks, "block": 64, "rehearse": True}

    message = fault(broken, np.zeros(256, np.int32), 64, **launch)
    assert words in message
    assert_blames(message, broken)

    out = np.zeros(256, np.int32)
    run(mended, out, 64, **launch)
    np.testing.assert_array_equal(out[: len(expected)], expected)


def test_the_compilers_copies_of_one_barrier_are_one_barrier():
    source = """extern "C" __global__ void k(int* out, int n) {
      __shared__ int s[64];
      const int t = threadIdx.x;
      #define ARM(text) asm volatile("{.reg .pred p; setp.lt.s32 p, %0, 32; @p bra A;" \\
        "bar.sync 0; bra B; A: bar.sync 0; B: }" :: "r"(t) : "memory")
      s[t] = t; ARM(); out[t] = s[63 - t];
    }"""
    out = np.zeros(64, np.int32)
    run(source, out, 64, block=64)
    np.testing.assert_array_equal(out, 63 - I)


def test_a_warp_needs_no_barrier_after_its_matrix_load_or_a_product():
    body = """s[t] = t; __syncwarp();
    int x = s[31 - t]; double d[2] = {};
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%2}, {%0, %1};"
                 : "+d"(d[0]), "+d"(d[1]) : "d"(double(x)));
    STMATRIX(x); LDMATRIX(x); out[t] = x; }"""
    out = np.zeros(256, np.int32)
    run(PRELUDE.replace("CLUSTER", "") + body, out, 32)
    np.testing.assert_array_equal(out[:32], 31 - I[:32])
    body = "s[t] = t; __syncwarp(); int x; LDMATRIX(x); v[31 - t] = n; out[t] = x; }"
    run(PRELUDE.replace("CLUSTER", "") + body, out, 32)
    np.testing.assert_array_equal(out[:32], I[:32])


LDMATRIX = """extern "C" __global__ void k(int* out, int n) {
  __shared__ __align__(16) int s[64];
  const int t = threadIdx.x;
  s[t] = t, s[t + 32] = t + 32; __syncwarp();
  const unsigned at = __cvta_generic_to_shared(s) + 16 * («t < 16 ? t : n|t % 16»);
  int x, y;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(x), "=r"(y) : "r"(at) : "memory");  // here
  out[t] = x + y;
}"""


def test_only_turing_needs_addresses_in_the_spare_lanes_of_ldmatrix():
    broken, mended = twins(LDMATRIX)
    message = fault(broken, np.zeros(32, np.int32), 10**5, arch="sm_75")
    assert "thread (16, 0, 0): out of bounds" in message
    assert "Turing" in message
    assert_blames(message, broken)
    for source, arch in (mended, "sm_75"), (broken, "sm_80"):
        out = np.zeros(32, np.int32)
        run(source, out, 10**5, arch=arch)
        np.testing.assert_array_equal(out, 2 * I[:32] + 32)
