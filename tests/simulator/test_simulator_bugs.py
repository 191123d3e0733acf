"""Each kind of bug: a broken kernel is blamed by line, and its mended twin gives the right answer.

A kernel is written once, with `«broken|mended»` where the two differ. Lines that end in
`// here` and `// there` are those that the error must name.
"""

from dataclasses import dataclass, field

import numpy as np
import pytest
from harness import assert_blames, fault, run, twins

I = np.arange(64)  # noqa: E741


@dataclass
class Bug:
    body: str
    words: str
    expected: object  # the start of `out`, from the mended kernel
    launch: dict = field(default_factory=dict)


PRELUDE = """extern "C" __global__ void k(const int* in, int* out, int n) {
  const int t = threadIdx.x, b = blockIdx.x;
  __shared__ __align__(16) int s[64], u[64];
#define COPY(to, from, size) asm volatile("cp.async.ca.shared.global [%0], [%1], " #size ";" \\
    ::"r"((int)__cvta_generic_to_shared(to)), "l"(from) : "memory")
#define PTX(text) asm volatile(text ::: "memory")
"""

BUGS = {
    "global read past the end": Bug(
        "out[t] = «t <= 63|t < 63» ? in[t + 1] : 0;  // here",
        "thread (63, 0, 0): out of bounds: 4-byte access to byte 256 of the array in argument 1",
        I[1:],
    ),
    "global write before the start": Bug(
        "if («true|t > 0») out[t - 1] = t;  // here",
        "block (0, 0, 0), thread (0, 0, 0): out of bounds: 4-byte access to byte -4",
        I[1:],
    ),
    "null pointer": Bug(
        "int* p = «(int*)(size_t)in[0]|out»;\n p[t] = t;  // here", "null pointer", I
    ),
    "one shared array runs into the next": Bug(
        """u[t] = 1; s[«t + 1|(t + 1) % 64»] = t;  // here
        __syncthreads(); out[t] = s[t] + u[t];""",
        "byte 256 of s, which has 256 bytes",
        (I - 1) % 64 + 1,
    ),
    "too little dynamic shared memory": Bug(
        """extern __shared__ int d[];
        d[«2 * t|t»] = t;  // here
        __syncthreads(); out[t] = d[n - 1];""",
        "dynamic shared memory, which has 256 bytes",
        [63] * 64,
        {"shared": 256},
    ),
    "local array": Bug(
        """int a[8]; for (int i = 0; i < 8; ++i) a[i] = in[i];
        out[t] = a[«t|t % 8»];  // here""",
        "thread (8, 0, 0): out of bounds",
        I % 8,
    ),
    "misaligned vector": Bug(
        "int4 v = *(const int4*)(in + «1|4»); out[t] = v.x + v.y + v.z + v.w;  // here",
        "misaligned address: a global access of 16 bytes",
        [22] * 64,
    ),
    "misaligned shared": Bug(
        """if (t < 16) *(int2*)(s + «3|2» * t) = make_int2(t, t);  // here
        __syncthreads(); out[t] = s[t % 32];""",
        "thread (1, 0, 0): misaligned",
        I % 32 // 2,
    ),
    "uninitialised shared": Bug(
        """if (t < «60|64») s[t] = t;
        __syncthreads();
        out[t] = s[63 - t];  // here""",
        "uninitialised shared memory: this thread reads byte 252 of s",
        63 - I,
    ),
    "atomic on uninitialised shared": Bug(
        """«|s[t] = 0;» __syncthreads();
        atomicAdd(&s[t % 2], 1);  // here
        __syncthreads(); out[t] = s[0];""",
        "uninitialised shared memory",
        [32] * 64,
    ),
    "early return leaves the tile unfilled": Bug(
        """«if (t >= n - 4) return;|» s[t] = t;
        __syncthreads();
        out[t] = s[63 - t];  // here""",
        "have returned already",
        63 - I,
    ),
    "read after write": Bug(
        """s[t] = in[t];  // there
        «|__syncthreads();»
        out[t] = s[63 - t];  // here""",
        "race on shared memory",
        63 - I,
    ),
    "one value for everybody": Bug(
        """if (t == 0) s[0] = in[3];  // there
        «|__syncthreads();»
        const int scale = s[0];  // here
        for (int i = t; i < n; i += 64) out[i] = t < 40 ? 0 : scale * in[i];""",
        "thread (40, 0, 0): race on shared memory",
        np.where(I < 40, 0, 3 * I),
    ),
    "write after read": Bug(
        """int sum = 0;
        for (int i = 0; i < n / 32; ++i) {
          s[t] = in[t] + i;  // here
          __syncthreads();
          sum += s[63 - t];  // there
          «|__syncthreads();»
        }
        out[t] = sum;""",
        "race on shared memory",
        2 * (63 - I) + 1,
    ),
    "write after write": Bug(
        """if (t == 0) s[0] = n;  // there
        «|__syncthreads();»
        if (t == 40) s[n - 64] = 7;  // here
        __syncthreads(); out[t] = s[0];""",
        "race on shared memory",
        [7] * 64,
    ),
    "one store, two values": Bug(
        "s[t / 2] = «t|t / 2»;  // here\n __syncthreads(); out[t] = s[t / 2];",
        "also writes",
        I // 2,
    ),
    "bytes of one word": Bug(
        """char* c = (char*)s; c[t] = t;  // there
        out[t] = c[«t ^ 1|t + n - 64»];  // here""",
        "race on shared memory",
        I,
    ),
    "lanes without __syncwarp": Bug(
        """s[t] = in[t];  // there
        «|__syncwarp();»
        out[t] = s[t ^ 1];  // here""",
        "need __syncwarp()",
        I ^ 1,
    ),
    "__syncwarp between warps": Bug(
        """s[t] = in[t];  // there
        «__syncwarp|__syncthreads»();
        out[t] = s[t ^ 32];  // here""",
        "__syncthreads()",
        I ^ 32,
    ),
    "blocks add without atomics": Bug(
        "«out[t] += 1|atomicAdd(out + t, 1)»;  // here",
        "Nothing orders the two blocks",
        [3] * 64,
        {"grid": 3},
    ),
    "blocks of different batches": Bug(
        """if (b == 0) out[t] = t;  // there
        if (b == 599) out[64 + t] = «out|in»[t + n - 64];  // here""",
        "block (599, 0, 0)",
        [*I, *I],
        {"grid": 600},
    ),
    "a block overwrites what an earlier one read": Bug(
        """if (b == 0) out[64 + t] = «out|in»[t];  // there
        if (b == 599) out[t + n - 64] = t;  // here""",
        "race on global memory",
        [*I, *I],
        {"grid": 600},
    ),
    "flag without a fence": Bug(
        """volatile int* flag = out + 128;
        if (b == 1) {
          out[64 + t] = t;  // there
          «|__threadfence();» __syncthreads();
          if (t == 0) *flag = 1;
        } else {
          if (t == 0) while (*flag == 0) {}
          __syncthreads();
          out[t] = out[127 - t];  // here
        }""",
        "race on global memory",
        63 - I,
        {"grid": 2},
    ),
    "only one thread waits for the flag": Bug(
        """volatile int* flag = out + 128;
        if (b == 0) {
          out[64 + t] = t;  // here
          __syncthreads();
          if (t == 0) { __threadfence(); *flag = 1; }
        } else {
          if (t == 0) while (*flag == 0) {}
          «|__syncthreads();»
          out[t] = out[127 - t];  // there
        }""",
        "race on global memory",
        63 - I,
        {"grid": 2},
    ),
    "cp.async without a wait": Bug(
        """COPY(s + t, in + t, 4);  // there
        «|PTX("cp.async.wait_all;");» __syncthreads();
        out[t] = s[63 - t];  // here""",
        "missing wait",
        63 - I,
    ),
    "cp.async without a commit": Bug(
        """COPY(s + t, in + t, 4);  // there
        «|PTX("cp.async.commit_group;");» PTX("cp.async.wait_group 0;");
        out[t] = s[t];  // here""",
        "missing wait",
        I,
    ),
    "cp.async waits for one group too few": Bug(
        """COPY(s + t, in + t, 4); PTX("cp.async.commit_group;");  // there
        COPY(u + t, in + t, 4); PTX("cp.async.commit_group;");
        PTX("cp.async.wait_group «2|1»;");
        out[t] = s[t];  // here""",
        "missing wait",
        I,
    ),
    "cp.async waits only for the thread's own": Bug(
        """if (t < 16) COPY(s + 4 * t, in + 4 * t, 16);  // there
        PTX("cp.async.wait_all;"); «|__syncthreads();»
        out[t] = s[t];  // here""",
        "is a __syncthreads()",
        I,
    ),
    "cp.async over a tile still being read": Bug(
        """s[t] = t; __syncthreads();
        out[t] = s[63 - t];  // there
        «|__syncthreads();»
        COPY(s + t, in + t, 4);  // here""",
        "race on shared memory",
        63 - I,
    ),
    "half a warp skips the barrier": Bug(
        """s[t] = t;
        if (t < «16|n») __syncthreads();  // here
        out[t] = in[t];""",
        "divergent barrier",
        I,
    ),
    "a warp skips the barrier": Bug(
        """if (t < «32|n») __syncthreads();  // here
        out[t] = in[t];""",
        "thread (32, 0, 0): divergent barrier",
        I,
    ),
    "barrier in a loop of uneven length": Bug(
        """int sum = 0;
        #pragma unroll 1
        for (int i = «t|0»; i < n + 8; i += 64) {
          sum += in[t]; __syncthreads();  // here
        }
        out[t] = sum;""",
        "divergent barrier",
        2 * I,
    ),
    "lanes at different barriers": Bug(
        """if (t % 2 «|&& n == 0») {
          s[t] = 1; __syncthreads(); out[t] = s[t] * in[t];
        } else {
          PTX("bar.sync 1;"); out[t] = t;  // there
        }""",
        "divergent barrier",
        I,
    ),
    "shuffle that some lanes never reach": Bug(
        """int x = in[t];
        if (t % 32 < 16) x = __shfl_xor_sync(«~0u|0xffff», x, 1);  // here
        __syncthreads(); out[t] = x;""",
        "divergent shfl.sync: its mask names lanes 0xffff0000",
        I[:16] ^ 1,
    ),
    "divergent mma": Bug(
        """int d = 0, e = 0;
        if (t < «16|32») asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%2}, {%0, %1};" : "+r"(d), "+r"(e) : "r"(0x01010101));  // here
        out[t] = d;""",  # noqa: E501
        "divergent mma",
        [16] * 32,
    ),
    "named barrier with too high a count": Bug(
        """if (t < 32) { s[t] = t; PTX("bar.arrive 1, «96|64»;"); }
        else { PTX("bar.sync 1, «96|64»;"); out[t - 32] = s[t - 32]; }  // here""",
        "deadlock: barrier 1 waits for 96 threads, and only 64 reach it",
        I[:32],
    ),
    "flag that nobody sets": Bug(
        """if (t == 0) while (atomicAdd(out + 64, 0) != «b + 1|b») {}  // here
        __syncthreads(); out[t] += 1; __threadfence(); __syncthreads();
        if (t == 0) atomicExch(out + 64, b + 1);""",
        "deadlock: this thread spins on byte 256",
        [4] * 64,
        {"grid": 4},
    ),
    "lock that is never released": Bug(
        """while (atomicCAS(out + 1, 0, 1) != 0) {}  // here
        out[0] += 1; __threadfence(); «|atomicExch(out + 1, 0);»""",
        "deadlock",
        [128],
        {"grid": 2},
    ),
    "loop that forgets to advance": Bug(
        """for (int i = t; i < n; i += «n - 64|64») out[i] += in[i];  // here""",
        "endless loop",
        I,
    ),
    "loop that steps over its bound": Bug(
        """unsigned x = 0;
        #pragma unroll 1
        for (int i = 0; i != n + «1|2»; i += 2) x = x * x + in[t];  // here
        out[t] = x > 0;""",
        "endless loop",
        I > 0,
    ),
    "loop round a list with a cycle": Bug(
        """int i = t;
        while (i != 0) i = in[«i|i / 2»];  // here
        out[t] = i + 1;""",
        "endless loop",
        [1] * 64,
    ),
    "failed assertion": Bug(
        "assert(t < «40|64»); out[t] = t;  // here",
        "thread (40, 0, 0): assertion failed: t < 40",
        I,
    ),
    "trap": Bug("if (t == «5|n») __trap();  // here\n out[t] = t;", "thread (5, 0, 0)", I),
}


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_and_its_twin_runs(name):
    bug = BUGS[name]
    broken, mended = twins(PRELUDE + bug.body + "\n}")
    launch = {"block": 64} | bug.launch
    values = np.arange(64, dtype=np.int32)

    message = fault(broken, values, np.zeros(256, np.int32), 64, **launch)
    assert bug.words in message
    assert_blames(message, broken)

    out = np.zeros(256, np.int32)
    run(mended, values, out, 64, **launch)
    np.testing.assert_array_equal(out[: len(bug.expected)], bug.expected)


def test_an_error_shows_the_chain_of_inlined_calls():
    source = """__device__ int fetch(const int* p) {
      return __ldg(p);  // here
    }
    extern "C" __global__ void k(int* p) {
      *p = fetch(p + 1);  // there
    }"""
    message = fault(source, np.zeros(1, np.int32))
    assert_blames(message, source)
    assert "inlined into" in message


@pytest.mark.parametrize(
    ("assembly", "words"),
    [
        ('"suq.width.b32 %0, [%1];" : "=r"(x) : "l"(p)', "`suq.width.b32`"),
        ('"min.xorsign.abs.f32 %0, %1, %1;" : "=r"(x) : "r"(*p)', "modifier .xorsign"),
        ('"mov.u32 %0, %%envreg3;" : "=r"(x)', "register %envreg3"),
    ],
)
def test_what_the_simulator_lacks_is_named_with_its_line(assembly, words):
    source = (
        f'extern "C" __global__ void k(int* p) {{ int x;\nasm({assembly});  // here\n*p = x; }}'
    )
    message = fault(source, np.zeros(1, np.int32))
    assert words in message
    assert_blames(message, source)
