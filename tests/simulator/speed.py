"""Measure the simulator in CPU seconds, with every check on: python tests/simulator/speed.py

If Numba is installed, its CUDA simulator is timed too, on the naive kernel.
"""

import importlib.util
import os
import time

os.environ |= {"GEMMLAB_BACKEND": "sim", "OPENBLAS_NUM_THREADS": "1", "NUMBA_ENABLE_CUDASIM": "1"}

import numpy as np

import gemmlab as gl

DTYPES = {"f64": np.float64, "f16": np.float16, "bf16": gl.bfloat16, "int8": np.int8}


def cpu_seconds(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def operands(type_name, side, columns):
    rng, dtype = np.random.default_rng(0), DTYPES.get(type_name, np.float32)
    return [(10 * rng.standard_normal((side, n))).astype(dtype) for n in (side, columns)]


def time_stage(stage, type_name, side):
    """The first launch, which parses and decodes the PTX, and the best of three later ones."""
    a, b = operands(type_name, side, 1 if stage == "thin" else side)
    precision = type_name if type_name.startswith("tf32") else None
    gl.plan(a, b, stage=stage, precision=precision)  # compiles
    times = []
    for _ in range(4):
        seconds, d = cpu_seconds(lambda: gl.matmul(a, b, stage=stage, precision=precision))
        times.append(seconds)
    gl.check(d, a, b, precision=precision)
    return times[0], min(times[1:])


def time_numba(side):
    global cuda  # Numba's simulator swaps this global name for one that knows the thread
    from numba import cuda

    @cuda.jit
    def naive(a, b, d):
        row, column = cuda.grid(2)
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        d[row, column] = total

    a, b = operands("f32", side, side)
    d = np.empty_like(a)
    seconds, _ = cpu_seconds(lambda: naive[(side // 16, side // 16), (16, 16)](a, b, d))
    gl.check(d, a, b)
    return seconds


def main():
    print(f"{'stage':<10} {'type':<7} {'side':>4} {'first':>7} {'later':>7}")
    rows = [(name, kind, 128) for name, stage in gl.STAGES.items() for kind in stage.types]
    for stage, type_name, side in [*rows, ("naive", "f32", 512), ("naive", "f32", 64)]:
        first, later = time_stage(stage, type_name, side)
        print(f"{stage:<10} {type_name:<7} {side:>4} {first:7.3f} {later:7.3f}")
    if importlib.util.find_spec("numba"):
        seconds = time_numba(64)
        print(f"Numba's simulator at 64: {seconds:.2f}, or {seconds / later:.0f} times as long")


if __name__ == "__main__":
    main()
