"""The lessons' kernels, each launched as its lesson launches it, and checked.

A function takes the kernel's file, a shape, a seed and the macros to compile with.
"""

from dataclasses import replace

import numpy as np

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations.product import ceil_div


def on_device(shape, seed, type="f32", layout="nn"):
    a, b = map(gl.to_gpu, gl.operands(*shape, type, layout, seed))
    return a, b, gl.empty(shape[:2], np.int32 if type == "int8" else a.dtype)


def tiles(shape, side):
    return ceil_div(shape[1], side), ceil_div(shape[0], side)


def plain(side, block, type="f32", layout="nn", shared=0):
    """For `gemm(a, b, d, m, n, k)`, with one block for each square tile of D."""

    def launch(path, shape, seed, **defines):
        a, b, d = on_device(shape, seed, type, layout)
        kernel = gl.load(path, defines).get_function("gemm")
        kernel(a, b, d, *shape, grid=tiles(shape, side), block=block, shared=shared)
        gl.check(d, a, b)

    return launch


def mma_f64_once(path, shape, seed):
    a, b, d = on_device(shape, seed, "f64")
    c = gl.to_gpu(np.random.default_rng([seed, 1]).standard_normal(d.shape))
    gl.load(path).get_function("multiply_add")(a, b, c, d, grid=1, block=32)
    gl.check(d, a, b, c)


def row_sums(path, shape, seed):
    (m, n, _), (a, b, d) = shape, on_device(shape, seed, "f16")
    strips, sums = gl.empty((ceil_div(n, 64), m), np.float32), gl.empty(m, np.float32)
    gemm, add_strips = map(gl.load(path).get_function, ("gemm_with_row_sums", "add_strips"))
    gemm(a, b, d, strips, *shape, grid=np.prod(tiles(shape, 128)), block=128, shared=48 * 1024)
    add_strips(strips, sums, m, n, grid=ceil_div(m, 256), block=256)
    gl.check(d, a, b)
    gl.check(sums, a, b, epilogue=lambda x: x.sum(1))


def load_width(path, shape, seed, **defines):
    k_major = "B_K_MAJOR" in defines
    a, b, d = on_device(shape, seed, "int8", "nt" if k_major else "nn")
    kernel = gl.load(path, defines).get_function("gemm")
    kernel(a, b, d, *shape, shape[2 if k_major else 1], grid=tiles(shape, 128), block=256)
    gl.check(d, a, b)


def realign(path, shape, seed):
    (_, n, k), b = shape, gl.operands(*shape, "int8", seed=seed)[1]
    pad, transpose = map(gl.load(path).get_function, ("pad", "transpose"))
    ld = 16 * ceil_div(n, 16)
    padded, columns = gl.empty((k, ld), np.int8), gl.empty((n, k), np.int8)
    pad(gl.to_gpu(b), padded, n, ld, grid=(k, ceil_div(ld, 1024)), block=256)
    transpose(gl.to_gpu(b), columns, k, n, grid=(ceil_div(n, 32), ceil_div(k, 128)), block=(32, 8))
    assert np.array_equal(gl.to_host(padded), np.pad(b, ((0, 0), (0, ld - n))))
    assert np.array_equal(gl.to_host(columns), b.T)


def wgmma_plain(path, shape, seed):
    a, b, d = on_device(shape, seed, "f16", "nt")
    maps = gl.tensor_map(a, (128, 64), 128), gl.tensor_map(b, (64, 128), 128)
    gl.load(path).get_function("gemm")(*maps, d, *shape, grid=tiles(shape, 128), block=256)
    gl.check(d, a, b)


def library(stage):
    """For a stage of `gl.matmul`, whose file is beside the mutant, or is the mutant."""

    two_sms = replace(runtime.DEVICES["h100"], sm_count=2)  # so a block takes tile after tile

    @runtime.simulating(two_sms)
    def launch(path, shape, seed, type, layout="nn", sums=False, **settings):
        variant = gl.STAGES[stage].variant(path.with_name(f"{stage}.cu"), **settings)
        a, b = gl.operands(*shape, type, layout, seed)
        precision = {"precision": type} if type.startswith("tf32") else {}
        options = {"stage": variant, "split_k": 1, **precision}
        if sums:
            d, totals = gl.matmul_reduce_k(a, b, **options)
            gl.check_sums(totals, a, b, **precision)
        else:
            d = gl.matmul(a, b, **options)
        gl.check(d, a, b, **precision)

    return launch
