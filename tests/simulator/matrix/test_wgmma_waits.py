"""What a kernel may do while a wgmma runs: each bug beside its mended twin."""

import numpy as np
import pytest
from harness import fault, line_of, run

# Two warpgroups each add three products of ones (16 apiece); a ninth warp stands by.
KERNEL = """
#define PTX(text) asm volatile(text ::: "memory")
#define ACCUMULATORS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define WAIT(n) asm volatile("wgmma.wait_group.sync.aligned " #n ";" : ACCUMULATORS :: "memory")
#define WGMMA(a_text) asm volatile( \\
    "{.reg .pred p; setp.ne.b32 p, %6, 0;" \\
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, " a_text ";}" \\
    : ACCUMULATORS : "l"(descriptor), "r"(a), "r"(step + !OVERWRITE) : "memory")

extern "C" __global__ void k(float* out, unsigned ones, int steps) {
  __shared__ __align__(128) unsigned tiles[2][512];
  const int group = threadIdx.x / 128, t = threadIdx.x % 128;
  unsigned* tile = tiles[group % 2];
  for (int i = t; group < 2 && i < 512; i += 128) tile[i] = ones; // fill
  if (!NO_PROXY_FENCE) PTX("fence.proxy.async;");
  __syncthreads();
  if (threadIdx.x >= (THREE_WARPS ? 224 : 256)) return;

  unsigned long long descriptor = __cvta_generic_to_shared(tile) / 16 | 8 << 16 | 16ull << 32;
  if (BAD_STRIDE) descriptor += 16ull << 32;
  if (WARPS_DISAGREE) descriptor += t / 96;
  float d[4];
  if (!UNSET) d[0] = d[1] = d[2] = d[3] = 0;
  unsigned a = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    if (A_IN_REGISTERS) a = *(volatile unsigned*)tile; // load
    if (!NO_FENCE && !(ONE_FENCE && step)) PTX("wgmma.fence.sync.aligned;"); // fence
    if (A_IN_REGISTERS) WGMMA("{%5,%5,%5,%5}, %4, p, 1, 1, 0"); // register wgmma
    else WGMMA("%4, %4, p, 1, 1, 0, 0"); // wgmma
    if (!NO_COMMIT) PTX("wgmma.commit_group.sync.aligned;");
    if (WAIT_EACH_STEP) WAIT(0);
    else WAIT(1);
    if (RESCALE) d[0] *= steps / 3; // rescale
  }
  if (EARLY_REFILL) tile[t] = 0; // refill
  if (!NO_LAST_WAIT && !(ONE_GROUP_WAITS && group == 1)) WAIT(0);
  out[blockIdx.x * 256 + threadIdx.x] = d[0] + d[1] + d[2] + d[3]; // use
  asm volatile("bar.sync %0, 128;" :: "r"(group + 1) : "memory");
  tile[t] = 0;
}"""
SWITCHES = """NO_PROXY_FENCE THREE_WARPS BAD_STRIDE WARPS_DISAGREE A_IN_REGISTERS NO_FENCE NO_COMMIT
    WAIT_EACH_STEP EARLY_REFILL NO_LAST_WAIT ONE_GROUP_WAITS ONE_FENCE RESCALE UNSET OVERWRITE"""
ARGUMENTS = (0x3C003C00, 3)


def kernel_with(switches):
    values = ", ".join(f"{name} = {int(name in switches.split())}" for name in SWITCHES.split())
    return f"constexpr bool {values};{KERNEL}"


@pytest.mark.parametrize(
    "switches",
    [
        "",
        "A_IN_REGISTERS WAIT_EACH_STEP",
        "WAIT_EACH_STEP RESCALE",
        "WAIT_EACH_STEP ONE_FENCE",
        "UNSET OVERWRITE",
    ],
)
def test_a_kernel_that_waits_is_right(switches):
    out = np.zeros(512, np.float32)
    run(kernel_with(switches), out, *ARGUMENTS, grid=2, block=288)
    assert (out == 4 * 3 * 16).all()


@pytest.mark.parametrize(
    ("switches", "problem", "lines"),
    [
        ("NO_FENCE", "wgmma.fence must come before", ["wgmma"]),
        ("WAIT_EACH_STEP RESCALE ONE_FENCE", "missing wgmma.fence", ["wgmma", "rescale"]),
        ("WAIT_EACH_STEP A_IN_REGISTERS ONE_FENCE", "missing wgmma.fence", ["load"]),
        ("UNSET", "unset value", ["wgmma", "use"]),
        ("NO_PROXY_FENCE", "fence.proxy.async", ["fill", "wgmma"]),
        ("THREE_WARPS", "divergent wgmma", ["fence"]),
        ("BAD_STRIDE", "out of bounds", ["wgmma"]),
        ("WARPS_DISAGREE", "same wgmma descriptor", ["wgmma"]),
        ("EARLY_REFILL", "wait", ["refill", "wgmma"]),
        ("A_IN_REGISTERS", "overwrites A", ["load", "register wgmma"]),
        ("NO_LAST_WAIT", "reads an accumulator", ["use", "wgmma"]),
        ("NO_COMMIT", "reads an accumulator", ["use", "wgmma"]),
        ("ONE_GROUP_WAITS", "thread (128, 0, 0)", ["use", "wgmma"]),
    ],
)
def test_a_bug_is_reported_with_its_lines(switches, problem, lines):
    message = fault(kernel_with(switches), np.zeros(512, np.float32), *ARGUMENTS, grid=2, block=288)
    assert problem in message
    assert all(line_of(KERNEL, marker) in message for marker in lines), message
