"""NVIDIA's checkers find nothing on ragged shapes. Run as a script, this file is their subject."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from placing import (
    HOPPER_WAYS,
    dmma_with_its_largest_tile,
    fp8_operands,
    hopper_with_stream_k,
    multiply_on_hopper,
    precision_of,
    small,
)

import gemmlab as gl
from gemmlab import runtime
from gemmlab.operations.product import FP8
from gemmlab.operations.stages.registers import PADDED
from gemmlab.operations.stages.tiny import TINY

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]
GROUPS = ["naive,coalesced,tiled,dp4a,thin,semiring", "registers,wmma,dmma", "mma", "hopper"]
GROUPS += ["tiny", "batches", "fp8,conversion", "clusters", "lessons"]


def sanitize(tool, subject):
    command = [
        "compute-sanitizer",
        "--tool",
        tool,
        "--report-api-errors",
        "no",
        "--num-cuda-barriers",  # it cannot count those in dynamic shared memory by itself
        "4096",
        "--error-exitcode",
        "9",
    ]
    return subprocess.run(
        [*command, sys.executable, __file__, subject], capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("stages", GROUPS)
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_the_stages_are_clean(tool, stages):
    result = sanitize(tool, stages)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]
    assert "Correct" in result.stdout


def test_a_planted_overrun_is_found():
    assert "Invalid __global__" in sanitize("memcheck", "planted").stdout


def run_ragged(name):
    stage = gl.STAGES[name]
    for type in stage.types:
        options = {"precision": precision_of(type)}
        for shape, layout, split_k in ((135, 279, 83), "nn", 1), ((152, 72, 328), "tt", 2):
            a, b = gl.operands(*shape, type, layout)
            if type in FP8:  # with strips of scales along K, and then rows and columns of them
                blocks = ((1, 128), (128, 1)) if split_k == 1 else ((1, None), (None, 1))
                a, b, options = fp8_operands(shape, type, blocks, layout)
            if type in ("int8", *FP8):
                d = gl.matmul(a, b, stage=stage, split_k=split_k, **options)
            else:
                d = gl.matmul_reduce_k(a, b, stage=stage, split_k=split_k, **options)[0]
            print(gl.check(d, a, b, **options))
    # The tiling for large products, which small ones would not choose.
    type = stage.types[0]
    large = stage.variant(**stage.support[type].tilings[0])
    for shape, split_k in ((300, 520, 200), 1), ((300, 523, 200), 1), ((300, 523, 200), 2):
        a, b = gl.operands(*shape, type)
        print(gl.check(gl.matmul(a, b, stage=large, split_k=split_k), a, b))
    if name == "registers":
        a, b = gl.operands(301, 523, 203, type)
        print(gl.check(gl.matmul(a, b, stage=PADDED), a, b))


def run_more_tiles_than_sms(name):
    if name == "mma":
        stage = gl.STAGES["mma"].variant(BM=32, BN=32, WM=16, WN=16, BLOCKS_PER_SM=1, PERSISTENT=1)
        a, b = gl.operands(424, 392, 264, "f16")
    else:
        stage, (a, b) = dmma_with_its_largest_tile(), gl.operands(130, 8600, 520, "f64")
    print(gl.check(gl.matmul(a, b, stage=stage), a, b))


def run_tiny():
    for type in "bf16", "f32", "f64":
        for shape, batch, stage in (
            ((3, 5, 7), 777, None),
            ((37, 29, 43), 15, TINY),
            ((197, 197, 61), 2, TINY.variant(BM=160)),
            ((197, 136, 40), 2, TINY.variant(BM=160)),
        ):
            a, b = gl.operands(*shape, type, batch=batch)
            print(gl.check(gl.matmul(a, b, stage=stage), a, b))


def run_batches_and_groups():
    for stage in gl.STAGES.values():
        type, small_stage = stage.types[0], small(stage.name)
        if stage.takes_batches:
            a, b = gl.operands(135, 3 if stage.name == "thin" else 75, 83, type, batch=3)
            print(gl.check(gl.matmul(a, b, stage=small_stage), a, b))
        if "m" in stage.takes_groups:
            multiply_groups(*gl.operands(333, 136, 72, type, groups=4), small_stage)
    multiply_groups(
        *gl.operands(333, 264, 72, "bf16", groups=4), gl.STAGES["hopper"].variant(BM=128)
    )


def multiply_groups(a, b, stage, **scales):
    good, wild = [0, 131, 131, 300], [400, -7, 2**31 - 1, 5]
    # Ends that go backwards can give two groups the same rows, which the simulator calls a race.
    for ends in wild if gl.backend_name() == "gpu" else sorted(wild), good:
        d = gl.grouped_matmul(a, b, gl.to_gpu(np.int32(ends)), stage=stage, **scales)
    print(gl.check(d, a, b, ends=good, **scales))


def run_fp8():
    """With each of quantize's ways: one pass and two, along rows and down columns."""
    for stage, shape, blocks, layout in (
        ("hopper", (135, 279, 272), ((1, 128), (128, 128)), "nt"),
        ("hopper", (131, 137, 150), ((None, None), (None, 1)), "nn"),
        ("mma", (135, 136, 272), ((1, None), (128, 1)), "nn"),
    ):
        a, b, scales = fp8_operands(shape, "e4m3", blocks, layout)
        print(gl.check(gl.matmul(a, b, **scales, stage=stage), a, b, **scales))
    a, b, scales = fp8_operands((333, 136, 272), "e5m2", groups=4)
    for stage in "hopper", "mma":
        multiply_groups(a, b, stage, **scales)


def run_clusters():
    for way in HOPPER_WAYS:
        type, layout, order, tiling = way.values
        stage = gl.STAGES["hopper"].variant(**tiling)
        multiply_on_hopper((264, 104, 272), stage, type, layout, order)
    sms = runtime.get_backend().device.sm_count
    for type, k in ("bf16", 1096), ("e4m3", 2192):
        stage = hopper_with_stream_k(type, BM=64, BN=16, CLUSTER=1)
        assert multiply_on_hopper((37, 16 * sms + 8, k), stage, type)["STREAM_K"]
    stage = gl.STAGES["hopper"].variant(BM=64, BN=48, CLUSTER=1, CLUSTER_K=2, EARLY_START=1)
    assert multiply_on_hopper((37, 1000, 1096), stage, "bf16")["STREAMED"]


def run_fp8_by_conversion():
    """The way of GPUs before Ada, which a copy of the header gives to any."""
    with tempfile.TemporaryDirectory() as folder:
        for name in "mma.cu", "mma_fp8.cuh":
            Path(folder, name).write_text(runtime.read_source(name).replace("__ >= 890", "__ < 0"))
        stage = gl.STAGES["mma"].variant(Path(folder, "mma.cu"))
        a, b, scales = fp8_operands((135, 137, 272))
        assert "f32.e4m3" not in gl.plan(a, b, **scales, stage=stage).steps[0].kernel.module.ptx
        print(gl.check(gl.matmul(a, b, **scales, stage=stage), a, b, **scales))


def run_lessons():
    """The kernels of lessons 14 and 15."""

    def kernel(name, **defines):
        return gl.load(f"{name}.cu", defines).get_function("gemm")

    a, b = map(gl.to_gpu, gl.operands(5, 5, 5, batch=131))
    for name, grid, block in ("blocks", 131, (5, 5)), ("threads", 3, 64), ("flat", 3, 64):
        d = gl.empty(a.shape, np.float32)
        kernel(f"batch_{name}")(a, b, d, 131, grid=grid, block=block)
        print(gl.check(d, a, b))

    a, b, ends = map(gl.to_gpu, (*gl.operands(75, 64, 32, groups=3), np.int32([33, 33, 75])))
    for find, grid in ("by_index", (2, 3, 3)), ("by_walking", (2, 5)):
        d = gl.empty((75, 64), np.float32)
        kernel("grouped", FIND=find)(a, b, d, ends, 3, 64, 32, grid=grid, block=(8, 8))
        print(gl.check(d, a, b, ends=ends))

    a, b, scales = fp8_operands((131, 138, 144))
    maps = [gl.tensor_map(x, box=(128, 128), swizzle=128) for x in (a, b.T)]
    scales = {name: gl.to_gpu(np.asfortranarray(gl.to_host(x))) for name, x in scales.items()}
    for name, given in ("plain", {}), ("promoted", {}), ("scaled", scales):
        d = gl.empty((131, 138), gl.bfloat16)
        kernel(f"fp8_{name}")(*maps, d, 131, 138, 144, *given.values(), grid=(2, 2), block=256)
        print(gl.check(d, a, b, **given, precision="fast" if name == "plain" else None))


SUBJECTS = {
    "tiny": run_tiny,
    "batches": run_batches_and_groups,
    "fp8": run_fp8,
    "conversion": run_fp8_by_conversion,
    "clusters": run_clusters,
    "lessons": run_lessons,
}

if __name__ == "__main__":
    for name in sys.argv[1].split(","):
        if name == "planted":
            a, b = map(gl.to_gpu, gl.operands(35, 79, 19))
            kernel = gl.load("naive.cu").get_function("gemm")
            kernel(a, b, gl.empty((34, 79), np.float32), 35, 79, 19, grid=(3, 2), block=(32, 32))
        elif name in SUBJECTS:
            SUBJECTS[name]()
        elif name == "semiring":
            for type in ("f32", "int32"):
                a, b = gl.operands(135, 79, 83, type)
                print(gl.check(gl.semiring_matmul(a, b, "min_plus"), a, b, semiring="min_plus"))
        else:
            run_ragged(name)
        if name in ("mma", "dmma"):
            run_more_tiles_than_sms(name)
