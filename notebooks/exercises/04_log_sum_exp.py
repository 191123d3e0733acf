"""Probabilities too small for a float.

The chance of a long chain of events soon falls below the smallest f32, so such chances are stored
as logarithms. The product of two matrices of them is then

> D[i, j] = log(sum over k of exp(A[i, k] + B[k, j]))

Give the loop of `register_tiles.cuh` this arithmetic. The logarithms may be as low as −1000, where
`expf` gives 0, or −∞ for an event that cannot happen. You have `expf`, `logf`, `fmaxf`, `fminf` and
`log1pf(x)`, which is log(1 + x).
"""

import numpy as np

import gemmlab as gl

KERNEL = r"""
#include "params.cuh"
#include "register_tiles.cuh"
#include "scheduler.cuh"

struct Config : CallConfig {
  static constexpr int bm = BM, bn = BN, bk = BK, wm = WM, wn = WN, tm = TM, tn = TN, padding = 4;
};

__device__ float minus_infinity() { return __int_as_float(0xff800000); }

struct LogSumExp : MultiplyAdd<Config> {
  static constexpr int UNROLL = 2;  // a step is long, so do not write out all BK of them
#if STUB
  // Your code here: replace these two.
  __device__ static float zero() { return 0; }
  __device__ static float step(float acc, float a, float b) { return acc + a * b; }
#else
  __device__ static float zero() { return minus_infinity(); }
  __device__ static float step(float acc, float a, float b) {
    const float high = fmaxf(acc, a + b), low = fminf(acc, a + b);
    return low == minus_infinity() ? high : high + log1pf(expf(low - high));
  }
#endif
};

using Output = Epilogue<Config>;
using Kernel = RegisterTileGemm<Config, LogSumExp, Scheduler<Config>, Output>;

extern "C" __global__ void __launch_bounds__(Kernel::THREADS) gemm(const Params p) {
  Kernel::run(p);
}
EXPORT_GEMM(Config, Output, Kernel::THREADS, Kernel::SHARED_BYTES);
"""

HINTS = [
    "The accumulator holds the logarithm of the sum so far. An empty sum is 0: what is its "
    "logarithm?",
    "A step must give log(exp(acc) + exp(x)), where x = a + b. Take the larger of the two out of "
    "the bracket, and what is left is log(1 + exp(smaller − larger)).",
    "−∞ minus −∞ is NaN. If the smaller one is −∞, the answer is just the larger.",
]

EXPLANATION = """
The multiply is `a + b`, the add is log(exp(acc) + exp(x)), and the zero is −∞. Written as
`high + log1pf(expf(low - high))`, the add only ever takes the exponential of a number that is at
most 0. That cannot overflow, and when it underflows the term really was too small to matter.

Without the second term this is `max_plus`, which keeps only the likeliest route. With it, every
route counts.
"""

STUB_FAILS = "wrong"


def judge(trial, shapes=((35, 19, 11),)):
    tiles = {"BM": 32, "BN": 32, "BK": 4, "WM": 16, "WN": 32, "TM": 4, "TN": 4}
    stage = gl.STAGES["registers"].variant(file=trial.path, **tiles)
    for shape in shapes:
        judge_on(trial, stage, *gl.operands(*shape))


def judge_on(trial, stage, a, b):
    impossible = np.where(a < 0.5, -np.inf, a)
    impossible[0] = -np.inf
    cases = {"ordinary values": a, "very small chances": a - 1000, "impossible events": impossible}
    for label, logs in cases.items():
        d = trial.run(label, gl.matmul, logs, b, stage=stage)
        terms = logs[:, :, None].astype(np.float64) + b[None, :, :]
        trial.expect(d, np.logaddexp.reduce(terms, axis=1), tolerance=2e-3)
