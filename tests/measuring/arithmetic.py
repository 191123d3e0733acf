"""Awkward operands, and numpy models of the ways in which right kernels add them up."""

import numpy as np
import pytest

import gemmlab as gl
from gemmlab.simulator.instructions.matrix.arithmetic import multiply_add

KINDS = [
    "normal",
    "uniform",
    "constant",
    "scaled rows and columns",
    "scaled along K",
    "scaled against each other",
    "scaled at random",
    "offset",
    "one huge term",
    "huge terms that cancel",
    "rise and fall",
    "periodic signs",
    "few values",
    "sparse",
    "tiny",
]


def awkward(kind, shape, type, seed=0):
    """A and B of one kind. Sums stay finite in the type that they are added in."""
    (m, n, k), rng = shape, np.random.default_rng([seed, KINDS.index(kind)])
    dtype = gl.operands(0, 0, 0, type)[0].dtype
    decades = {"f16": 3, "int8": 1, "f64": 50}.get(type, 7)
    a, b = rng.standard_normal((m, k)), rng.standard_normal((k, n))

    def scales(*shape):
        return 10 ** rng.uniform(-decades, decades, shape)

    def constants():
        return np.full_like(a, rng.uniform(0.1, 2)), np.full_like(b, rng.uniform(0.1, 2))

    if kind == "uniform":
        a, b = rng.random(a.shape), rng.random(b.shape)
    elif kind == "constant":
        a, b = constants()
    elif kind == "scaled rows and columns":
        a, b = a * scales(m, 1), b * scales(1, n)
    elif kind == "scaled along K":
        along = np.sort(scales(k))[:: rng.choice([-1, 1])]
        a, b = abs(a) * along, abs(b) * along[:, None]
    elif kind == "scaled against each other":
        along = scales(k)
        a, b = a * along, b / along[:, None]
    elif kind == "scaled at random":
        a, b = a * scales(m, k), b * scales(k, n)
    elif kind == "offset":
        a, b = a + 10 ** rng.uniform(1, 4), b + rng.choice([0, 1000])
    elif "huge" in kind:
        a, b, huge = abs(a), abs(b), 10 ** rng.uniform(2, 4.5)
        a[:, k // 9], b[k // 9] = (-huge if "cancel" in kind else 0), huge
        a[:, 0], b[0] = huge, huge
    elif kind == "rise and fall":
        a, b = abs(a) * np.where(np.arange(k) < k // 2, 1, -1), abs(b)
    elif kind == "periodic signs":
        pattern = [[1, -1], [1, 2, -3], [1.1] * 32 + [-1] * 32, [1, 1.3, -0.6, -1.7]][seed % 4]
        a, b = constants()
        a *= np.resize(pattern, k)
    elif kind == "few values":
        a, b = rng.choice(rng.random(2), a.shape), rng.choice(rng.random(2), b.shape)
    elif kind == "sparse":
        a *= rng.random(a.shape) < 0.05
    elif kind == "tiny":
        a *= {"f16": 1e-6, "f64": 1e-310}.get(type, 1e-30)
    if type == "int8":
        a, b = ((40 * x).clip(-128, 127) for x in (a, b))
    return a.astype(dtype), b.astype(dtype)


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        gl.check(*args, **options)
    return caught.value


def to_tf32(x, carry=0):
    return ((x.view(np.uint32) + np.uint32(carry)) & np.uint32(0xFFFFE000)).view(np.float32)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def in_order(terms):
    """One running sum along the first axis. `np.sum` would add pairwise."""
    return terms.cumsum(axis=0)[-1]


def simt_sums(a, b, start=0, alpha=1):
    """By name, what kernels that round to nearest get for alpha·A·B + start."""
    dtype = np.float64 if a.dtype == np.float64 else np.float32
    left, right, alpha = a.T.astype(dtype)[:, :, None], b.astype(dtype)[:, None], dtype(alpha)
    terms, rng = left * right, np.random.default_rng(0)
    start = np.broadcast_to(start, terms.shape[1:]).astype(dtype)

    def cut(width):
        padded = np.pad(terms, ((0, -len(terms) % width), (0, 0), (0, 0)))
        return padded.reshape(-1, width, *terms.shape[1:])

    sums = {"forwards": in_order(terms), "backwards": in_order(terms[::-1])}
    sums["shuffled"] = in_order(rng.permutation(terms))
    for width in 2, 3, 32:
        sums[f"{width} lanes"] = in_order(in_order(cut(width)))
        sums[f"atomics of {width}"] = in_order(rng.permutation(in_order(cut(width).swapaxes(0, 1))))
    sums["alternate tiles"] = sum(in_order(np.concatenate(x)) for x in np.split(cut(64), 2, axis=1))
    sums["3 slices"] = in_order(in_order(cut(-(-len(terms) // 3)).swapaxes(0, 1)))
    sums = {name: alpha * total + start for name, total in sums.items()}
    return sums | {"C and alpha first": in_order(np.concatenate([[start], alpha * left * right]))}


def h100_sum(a, b, start=0):
    """The simulator's tensor core, which matches an H100's bit for bit."""
    total = np.broadcast_to(start, (1, len(a), b.shape[1])).astype(np.float32)
    step = 32 // a.itemsize
    for k in range(0, a.shape[1], step):
        total = multiply_add(a[None, :, k : k + step], b[None, k : k + step], total, False)
    return total[0]


def older_tensor_core(a, b, step=4):
    """As on a T4 or an A100: shorter groups, and one spare bit in place of two."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    total = np.zeros((len(a), b.shape[1]))

    def truncate(x, largest, bits):
        unit = np.ldexp(1.0, np.frexp(largest)[1] - bits)
        return np.trunc(x / unit) * unit

    for k in range(0, a.shape[1], step):
        terms = np.concatenate([a.T[k : k + step, :, None] * b[k : k + step, None], total[None]])
        total = truncate(terms, np.abs(terms).max(axis=0), 25).sum(axis=0)
        total = truncate(total, total, 24)
    return total.astype(np.float32)
