"""On a B200, record the probes and compare the simulator: `python record_b200.py b200.npz`."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import gemmlab as gl
from gemmlab import runtime

SHAPE = 32 // 8 << 17 | 128 // 16 << 24
F32, S32, SATURATE, NEGATE_A, E8M0 = 1 << 4, 2 << 4, 1 << 3, 1 << 13, 1 << 23


def types(a, b):
    return a << 7 | b << 10


@dataclass
class Probe:
    kernel: str
    product: int = 0  # the instruction descriptor, less its shape
    a: type = np.uint8  # any bytes will do for integers and e2m1
    b: type = np.uint8
    sums: type = np.float32
    scales: type = float8_e8m0fnu


PROBES = {
    "f16": Probe("f16", F32, np.float16, np.float16),
    "f16 sums": Probe("f16", 0, np.float16, np.float16, np.float16),
    "negated": Probe("f16", F32 | NEGATE_A, np.float16, np.float16),
    "old sums halved": Probe("halving", F32, np.float16, np.float16),
    "bf16": Probe("f16", F32 | types(1, 1), bfloat16, bfloat16),
    "tf32": Probe("tf32", F32 | types(2, 2), np.float32, np.float32),
    "u8 by s8": Probe("i8", S32 | types(0, 1), sums=np.int32),
    "saturating": Probe("i8", S32 | SATURATE | types(1, 1), sums=np.int32),
    "e4m3": Probe("fp8", F32, float8_e4m3fn, float8_e4m3fn),
    "e4m3 by e5m2": Probe("fp8", F32 | types(0, 1), float8_e4m3fn, float8_e5m2),
    "e4m3 with f16 sums": Probe("fp8", 0, float8_e4m3fn, float8_e4m3fn, np.float16),
    "mxfp8": Probe("mxfp8", E8M0, float8_e4m3fn, float8_e4m3fn),
    "mxfp4": Probe("mxfp4", E8M0 | types(1, 1)),
    "nvfp4": Probe("nvfp4", types(1, 1), scales=float8_e4m3fn),
    **{name: Probe(name) for name in ("copy_128", "copy_02_13", "copy_01_23")},
}


def draw(random, dtype, rows, nbytes):
    """Values of many sizes, so that lining them up for a sum loses bits."""
    shape = rows, nbytes // np.dtype(dtype).itemsize
    if dtype is np.uint8:
        return random.integers(0, 256, shape, dtype)
    if dtype is np.int32:  # near enough to either end to pass it
        return (2**31 - random.integers(-50_000, 50_000, shape)).astype(dtype)
    values = random.uniform(-2, 2, shape) * 2.0 ** random.integers(-8, 4, shape)
    return (abs(values) if finfo(dtype).nmant == 0 else values).astype("f4").astype(dtype)


def inputs_of(probe):
    """A, B, the scales and the cells."""
    random = np.random.default_rng(0)
    sums = draw(random, probe.sums, 128, 32 * np.dtype(probe.sums).itemsize)
    return (
        draw(random, probe.a, 128, 32),
        draw(random, probe.b, 32, 32),
        abs(draw(random, probe.scales, 64, 16)),
        sums.view(f"u{sums.itemsize}").astype("u4"),
    )


def run(probe, backend):
    """The cells afterwards, as the type of the sums."""
    kernel = gl.load(Path(__file__).with_name("probes.cu"), backend=backend).get_function(
        probe.kernel
    )
    *operands, cells = inputs_of(probe)
    args = *(gl.In(x.view("u1")) for x in operands), gl.InOut(cells.view("f4"))
    kernel(*args, SHAPE | probe.product, block=128)
    return cells.astype(f"u{np.dtype(probe.sums).itemsize}").view(probe.sums)


def record(path, backend):
    """Saves after each probe, so that a fault loses nothing. Returns those that differ."""
    results, differing = {}, []
    for name, probe in PROBES.items():
        results[name] = run(probe, backend)
        np.savez_compressed(path, device=backend.device.name, backend=backend.name, **results)
        simulated = run(probe, runtime.fallback_backend("b200"))
        bits = f"u{simulated.itemsize}"
        count = np.count_nonzero(results[name].view(bits) != simulated.view(bits))
        print(f"{name:20} {count} of {simulated.size} cells differ from the simulator's")
        differing += [name] * bool(count)
    return differing


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].endswith(".npz"):
        sys.exit(__doc__)
    here = runtime.get_backend()
    if here.name != "gpu" or here.device.capability != 100:
        sys.exit("These probes need a GPU of compute capability 10.0, such as a B200.")
    sys.exit(bool(record(sys.argv[1], here)))
